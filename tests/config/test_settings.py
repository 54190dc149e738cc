import datetime
import random
import re

import numpy as np
import pytest

from agent.config import Config, resolve, to_yaml
from agent.config.sources import split_flags
from agent.config.table import SETTINGS
from agent.errors import SettingsError
from agent.isv.slots import SETTING_SLOTS
from agent.study.plan import Plan
from tests.evaluation.scripted import data_of, gapped_bars
from tests.helpers import ROOT


@pytest.fixture
def from_yaml(tmp_path):
    def read(text, overrides=None):
        path = tmp_path / "settings.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return resolve(path, overrides)

    return read


def test_the_promised_defaults():
    config = resolve()
    assert (config.train.steps, config.train.folds, config.train.seeds) == (None, 4, 4)
    assert (config.train.test_share, config.train.trial) == (0.4, False)
    assert (config.market.fee_bps, config.market.slippage_bps) == (5, 1)


@pytest.mark.parametrize(
    ("key", "written", "expected"),
    [
        ("train.steps", "1000000.0", 1_000_000),
        ("train.steps", "1e6", 1_000_000),
        ("train.steps", "2.5M", 2_500_000),
        ("train.steps", "500k", 500_000),
        ("train.steps", "1_000", 1000),
        ("train.steps", np.int64(7), 7),
        ("train.steps", 2e5, 200_000),
        ("train.seed", "1e+16", 10**16),
        ("train.seed", "9007199254740993", 2**53 + 1),
        ("train.trial", "False", False),
        ("train.trial", "true", True),
        ("isv.critic_lr", "1e-05", 1e-5),
        ("account.allow_short", "false", 0),
        ("account.allow_short", False, 0),
        ("isv.cooldown_bars", "2.0", 2),
        ("isv.hold_reward_pos_cap", "0", 0.0),
        ("data.symbol", "null", None),
        ("data.symbol", "None", "None"),
        ("data.symbols", "NULL", ("NULL",)),
        ("data.sheet", "None", None),
        ("data.symbol", 7203, "7203"),
        ("data.start", datetime.date(2024, 1, 2), "2024-01-02"),
        ("data.features", "rsi, flow", ("rsi", "flow")),
        ("data.features", "['rsi', 'flow']", ("rsi", "flow")),
        ("data.features", ["a,b"], ("a,b",)),
        ("data.features", "[]", ()),
    ],
)
def test_values_are_cast(key, written, expected):
    value = resolve(None, {key: written}).flat()[key]
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("key", "written", "message"),
    [
        ("train.steps", "2.7", "whole number"),
        ("train.steps", "1e-05", "whole number"),
        ("train.steps", "1e999999999", "whole number"),
        ("train.steps", True, "whole number"),
        ("train.steps", "0", "at least 1"),
        ("train.test_share", "1", "between"),
        ("train.trial", "maybe", "true or false"),
        ("train.device", "tpu", "cuda:N"),
        ("market.fee_bps", "-1", "between 0 and 1000"),
        ("isv.gamma", "nan", "finite"),
        ("isv.gamma", "1e400", "finite"),
        ("isv.gamma", "1.5", "between"),
        ("isv.cooldown_bars", "2.5", "whole number"),
        ("isv.ppo_clip", "0.2", "training writes it"),
        ("model.hidden", "4096", "between"),
        ("wandb.mode", "on", "online, offline or disabled"),
        ("tuned.last_bar", "2024-13-01", "ISO 8601"),
    ],
)
def test_a_bad_value_is_refused_by_name(key, written, message):
    with pytest.raises(SettingsError, match=f"{re.escape(key)}.*{message}"):
        resolve(None, {key: written})


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("train.step", "train.steps"),
        ("trian.seeds", "train.seeds"),
        ("isv.gama", "isv.gamma"),
        ("train.gamma", "isv.gamma"),
        ("steps", "train.steps"),
        ("market.fee", "market.fee_bps"),
        ("account.leverage", "account.max_leverage"),
        ("train.flods", "train.folds"),
    ],
)
def test_a_misspelling_gets_a_suggestion(written, meant):
    with pytest.raises(SettingsError, match=f"Unknown setting {written}. Did you mean {meant}"):
        resolve(None, {written: "1"})


@pytest.mark.parametrize(
    "written",
    ["account.margin", "account.min_weight", "account.max_drawdown", "market.tax_bps", "data.source"],
)
def test_a_setting_that_is_only_somewhat_alike_is_not_suggested(written):
    with pytest.raises(SettingsError, match="--help-all"):
        resolve(None, {written: "1"})


def test_the_member_limit_counts_the_last_fold():
    assert resolve(None, {"train.folds": 255, "train.seeds": 256}).train.members == 65_536
    with pytest.raises(SettingsError, match="65,792 members; the limit is 65,536"):
        resolve(None, {"train.folds": 256, "train.seeds": 256})


def test_every_setting_slot_reaches_its_place_in_the_row():
    for name, slot in SETTING_SLOTS.items():
        value = slot.high if slot.default != slot.high else slot.low
        assert resolve(None, {f"isv.{name}": value}).isv_row()[slot.index] == np.float32(value), name


def test_a_cost_has_two_names_and_one_value(from_yaml):
    assert resolve(None, {"isv.fee_bps": 2}) == resolve(None, {"market": {"fee_bps": 2}})
    assert from_yaml("market: {fee_bps: 3}", {"isv.fee_bps": 2}).market.fee_bps == 2
    with pytest.raises(SettingsError, match="given twice"):
        resolve(None, {"isv.fee_bps": 2, "market.fee_bps": 3})


def test_flags_override_the_file_and_the_file_the_defaults(from_yaml):
    train = from_yaml("train: {steps: 1e6, seeds: 2}", {"train.seeds": "3"}).train
    assert (train.steps, train.seeds, train.folds) == (1_000_000, 3, 4)


def test_yaml_does_not_guess_types(from_yaml):
    config = from_yaml(
        "isv.critic_lr: 1e-5\ndata:\n  symbol: 0700\n  start: 2024-01-02\n  features: [NO, on]\nwandb:\n"
    )
    assert config.isv["critic_lr"] == 1e-5
    assert (config.data.symbol, config.data.start, config.data.features) == (
        "0700",
        "2024-01-02",
        ("NO", "on"),
    )


def test_resolved_settings_read_back_the_same(from_yaml):
    changed = {
        "isv.critic_lr": 1e-5,
        "data.features": ["a, b", "né"],
        "data.symbol": "0700",
        "data.day_first": False,
    }
    config = resolve(None, changed)
    assert from_yaml(to_yaml(config.flat())) == config
    assert set(config.flat()) == set(SETTINGS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  steps: 1\n  steps: 2", "train.steps is given twice"),
        ("format: 99", "format 99.*Upgrade"),
        ("- steps", "Line 1"),
        ("train: 5", "Line 1"),
        ("train:\n  steps: {value: 5}", "Line 2"),
        ("train: [", "Not valid YAML"),
        (b"\xff\x00\x01", "Not valid YAML"),
        ("train: &a {steps: *a}", "inside the value"),
        pytest.param("[" * 1000, "Not valid YAML", id="deep"),
        pytest.param("#" * 300_000, "at most", id="long"),
    ],
)
def test_a_bad_file_is_refused_with_its_name(from_yaml, text, message):
    with pytest.raises(SettingsError, match=rf"settings\.yaml: .*{message}"):
        from_yaml(text)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(SettingsError, match="No such file"):
        resolve(tmp_path / "absent.yaml")


def test_flags_may_stand_anywhere_and_take_either_form():
    line = "train --train.steps 5 --train.trial a.csv --isv.carry_long -0.1 --out=r.1 --data.symbol=a=b"
    rest, found = split_flags(line.split())
    assert rest == ["train", "a.csv", "--out=r.1"]
    assert found == {
        "train.steps": "5",
        "train.trial": "true",
        "isv.carry_long": "-0.1",
        "data.symbol": "a=b",
    }
    assert split_flags(["--train.seed=1", "--train.seed=2", "--", "--a.b"]) == (
        ["--", "--a.b"],
        {"train.seed": "2"},
    )
    with pytest.raises(SettingsError, match="needs a value"):
        split_flags(["--train.steps", "--out", "run"])


def test_random_text_is_taken_or_refused_but_never_crashes():
    rng, accepted = random.Random(0), 0
    pieces = [*"019.-+e_[],'kM \0٣", "nan", "inf", "None", "true", "9" * 400, "\udcff"]
    for key in rng.choices(list(SETTINGS), k=1500):
        try:
            Config.of({key: "".join(rng.choices(pieces, k=rng.randrange(4)))})
            accepted += 1
        except SettingsError:
            continue
    assert 0 < accepted < 1500


def test_a_members_seed_depends_only_on_the_seed_its_fold_and_its_number():
    def seeds(bars, **train):
        config = resolve(None, {"train": train})
        return np.array(
            [member.seed for member in Plan(data_of(gapped_bars(bars, 0), config)[0], config).members]
        ).reshape(-1, config.train.seeds)

    few, many = seeds(1000, folds=2, seeds=2), seeds(5000, folds=4, seeds=3, steps=9)
    assert (few == many[:3, :2]).all()
    assert len({*many.flat, *seeds(5000, folds=4, seeds=3, seed=1).flat}) == 30


def test_the_manual_lists_each_setting_with_its_default():
    page = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    tables = page.partition("\n## The settings")[2].partition("\n## ")[0]
    listed = dict(re.findall(r"^\| `(\w+\.\w+)` \|(.*?)\|", tables, re.MULTILINE))
    assert set(listed) == {key for key in SETTINGS if not key.startswith("isv.")}
    assert resolve(None, {key: default.strip() for key, default in listed.items()}) == resolve()
