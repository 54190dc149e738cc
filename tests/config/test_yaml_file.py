import pytest
import yaml

from agent.config import resolve, sources
from agent.config.yaml_file import load_yaml
from agent.errors import SettingsError
from agent.tuning.space import Interval
from agent.tuning.sweep_file import read_sweep_file

LISTS = "[&a0 [1, 1], " + ", ".join(f"&a{k + 1} [*a{k}, *a{k}]" for k in range(40)) + "]"
MERGES = "[&a0 {x: 1}, " + ", ".join(f"&a{k + 1} {{<<: [*a{k}, *a{k}]}}" for k in range(40)) + "]"
TEXTS = f"[&a {'x' * 10_000}{', *a' * 100}]"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "a.yaml").write_text(text)
        return tmp_path / "a.yaml"

    return save


def test_a_value_means_the_same_in_a_config_and_in_a_sweep_file(saved):
    config = resolve(saved("train.seeds: 010\ndata.symbol: 21:00"))
    assert (config.train.seeds, config.data.symbol) == (10, "21:00")
    sweep = read_sweep_file(
        saved(
            "method: grid\nmetric: null\ncommand: [train, --train.folds, 010]\nparameters:\n"
            "  train.seeds: {value: 010}\n  data.symbol: {value: 21:00}\n"
            "  isv.cooldown_bars: {min: 07, max: 010, distribution: ~}"
        )
    )
    assert sweep.fixed == {"train.folds": 10, "train.seeds": 10, "data.symbol": "21:00"}
    assert sweep.parameters == {"isv.cooldown_bars": Interval(7, 10, integers=True)}


def test_aliases_and_merges_mean_what_they_do_in_pyyaml(saved):
    text = "a: &a {x: p, y: q}\nb: &b {y: r, z: s}\nc: {z: t, <<: [*a, *b]}\nd: *a\ne: {<<: *b}"
    assert load_yaml(saved(text), "file") == yaml.safe_load(text)


@pytest.mark.parametrize("read", [resolve, read_sweep_file])
@pytest.mark.parametrize(
    ("value", "message"),
    [
        (LISTS, "aliases stand for more than"),
        (MERGES, "aliases stand for more than"),
        (TEXTS, "aliases stand for more than"),
        ("&a [*a]", "inside the value"),
        ("{min: 1, min: 2}", "Line 2: parameters.isv.gamma.min is given twice"),
        ("{[a]: 1}", "expected a name"),
        ("{<<: 5}", "takes `key: value` lines"),
    ],
    ids=lambda value: value[:20],
)
def test_both_kinds_of_file_refuse_the_same(saved, read, value, message):
    with pytest.raises(SettingsError, match=message):
        read(saved(f"parameters:\n  isv.gamma: {value}"))


def test_a_config_of_any_format_up_to_ours_is_read(saved, monkeypatch):
    monkeypatch.setattr(sources, "FORMAT", 3)
    assert [resolve(saved(f"format: {k}\ntrain.seed: {k}")).train.seed for k in (1, 2, 3)] == [1, 2, 3]
    with pytest.raises(SettingsError, match="Upgrade"):
        resolve(saved("format: 4"))


def test_flat_at_is_a_time_and_not_a_number_in_base_sixty(saved):
    assert resolve(saved("account:\n  flat_at: 21:00")).account.flat_seconds == 21 * 3600
