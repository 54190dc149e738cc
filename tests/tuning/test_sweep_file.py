import math

import pytest
import yaml

from agent.errors import SettingsError
from agent.isv.slots import SLOTS
from agent.tuning.space import Choice, Interval
from agent.tuning.sweep_file import read_sweep_file
from tests.tuning.tiny import ROOT

READY = sorted((ROOT / "sweeps").glob("*.yaml"))
GAMMA = "parameters: {isv.gamma: {values: [0.8, 0.9]}}"


def read(tmp_path, text):
    (tmp_path / "sweep.yaml").write_text(text)
    return read_sweep_file(tmp_path / "sweep.yaml")


@pytest.mark.parametrize("path", READY, ids=lambda path: path.stem)
def test_a_ready_file_serves_both_drivers(path):
    sweep, written = read_sweep_file(path), yaml.safe_load(path.read_text())
    assert not sweep.warnings and not sweep.fixed
    assert all(key.startswith("isv.") for key in sweep.parameters)
    assert written["metric"] == {"name": "objective", "goal": "maximize"}
    assert "--train.trial=true" in written["command"] and written["command"][-1] == "${args}"
    for spec in written["parameters"].values():  # W&B refuses bounds that YAML reads as text
        assert all(isinstance(spec[end], int | float) for end in ("min", "max") if end in spec)


def test_the_ready_files_cover_the_owners_slots():
    swept = {SLOTS[key[4:]].index for path in READY for key in read_sweep_file(path).parameters}
    assert swept >= {
        *range(468, 478),
        426,
        427,
        428,
        SLOTS["cooldown_bars"].index,
        SLOTS["shaping_scale"].index,
    }


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("isv.critic_lr: {values: [1e-3, 0.01, 1.0e-2]}", Choice((0.001, 0.01))),
        ("train.steps: {values: [1e6, 500k]}", Choice((1_000_000, 500_000))),
        ("isv.allow_short: {values: [true, false]}", Choice((1, 0))),
        ("isv.cooldown_bars: {min: 0, max: 8}", Interval(0, 8, integers=True)),
        ("isv.critic_lr: {min: 0, max: 1e-2}", Interval(0, 0.01)),
        ("isv.critic_lr: {distribution: log_uniform_values, min: 1e-4, max: 1}", Interval(1e-4, 1, True)),
        ("isv.critic_lr: {distribution: log_uniform, min: -2, max: 0}", Interval(math.exp(-2), 1, True)),
        ("isv.critic_lr: {distribution: inv_log_uniform, min: 0, max: 2}", Interval(math.exp(-2), 1, True)),
        ("model.batch: {distribution: q_uniform, min: 64, max: 256, q: 64}", Interval(64, 256, step=64)),
    ],
)
def test_parameters_mean_what_they_do_in_wandb(tmp_path, entry, expected):
    assert list(read(tmp_path, f"method: random\nparameters: {{{entry}}}").parameters.values()) == [expected]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("isv.gama: {values: [0.8, 0.9]}", "Did you mean isv.gamma"),
        ("isv.ppo_clip: {values: [0.1, 0.2]}", "training writes it"),
        ("isv.gamma: {values: [0.8, 1.5]}", "between 0.1 and 0.999"),
        ("isv.gamma: {min: 0.5, max: 1.5}", "between 0.1 and 0.999"),
        ("isv.gamma: {min: 0.9, max: 0.5}", "must be below max"),
        ("isv.gamma: {min: 0.5, max: .nan}", "finite number"),
        ("isv.gamma: {distribution: q_uniform, min: 0.5, max: 0.99, q: 0.1}", "not 1"),
        ("isv.gamma: {distribution: q_uniform, min: 0.5, max: 0.9, q: 0}", "q must be above 0"),
        ("isv.gamma: {distribution: normal, mu: 0.9, sigma: 0.1}", "normal is not supported"),
        ("isv.gamma: {min: 0.5, max: 0.9, step: 0.1}", "`step` is not supported"),
        ("isv.gamma: {values: []}", "at least one"),
        ("isv.gamma: 0.9", "needs `value`"),
        ("isv.reward_pos_cap: {min: 0.0, max: 10.0}", "between 0.1 and 50"),
        ("isv.critic_lr: {distribution: log_uniform, min: 0.001, max: 0.1}", "natural logarithms"),
        ("isv.critic_lr: {distribution: log_uniform, min: 1, max: 9999}", "is refused"),
        ("isv.critic_lr: {distribution: log_uniform_values, min: 0, max: 0.1}", "above 0"),
        ("isv.cooldown_bars: {min: 1.0, max: 8.0}", "whole numbers"),
        ("model.hidden: {values: [32, 4096]}", "between 8 and 128"),
        ("train.steps: {values: [0, 1000]}", "at least 1"),
        ("market.fee_bps: {values: [1, 5]}", "costs are facts"),
        ("isv.slippage_bps: {min: 0.0, max: 5.0}", "costs are facts"),
        ("market.carry_short: {values: [0, 0.1]}", "costs are facts"),
        ("data.end: {values: [2020-01-01, 2021-01-01]}", "same last fifth"),
        ("data.symbol: {values: [A, B]}", "same last fifth"),
        ("train.test_share: {values: [0.2, 0.4]}", "same bars"),
        ("account.capital: {values: [1e4, 1e6]}", "costs are facts"),
        ("account.cash_rate: {values: [0, 0.05]}", "the same thing"),
        ("data.features: {min: 0, max: 3}", "not a number"),
        ("train.trial: {values: [true, false]}", "is refused"),
        ("isv: {parameters: {gamma: {value: 0.9}}}", "isv.NAME"),
        ("isv.gamma: {value: 0.9}, isv.gamma: {value: 0.8}", "given twice"),
    ],
)
def test_a_bad_parameter_is_refused(tmp_path, entry, message):
    with pytest.raises(SettingsError, match=message):
        read(tmp_path, f"method: random\nparameters: {{{entry}}}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a YAML mapping"),
        ("method: [", "Not valid YAML"),
        (GAMMA, "grid, random or bayes"),
        ("method: grid", "at least one setting"),
        (f"metod: grid\n{GAMMA}", "Did you mean `method`"),
        (f"method: grid\nmetric: {{name: loss}}\n{GAMMA}", "name: objective"),
        (f"method: grid\nmetric: {{name: objective, goal: minimize}}\n{GAMMA}", "goal: maximize"),
        ("method: grid\nparameters: {isv.gamma: {min: 0.5, max: 0.9}}", "A grid needs separate values"),
        (f"method: grid\ncommand: [train, --isv.gama=1]\n{GAMMA}", "Did you mean isv.gamma"),
        ("#" * 300_000, "at most"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    with pytest.raises(SettingsError, match=message):
        read(tmp_path, text)


def test_single_values_and_the_commands_flags_are_settings(tmp_path):
    sweep = read(
        tmp_path,
        "method: grid\nearly_terminate: {type: hyperband}\n"
        "command: [isv-agent, train, btc.csv, --out, o, --train.trial=true, --train.steps=1M, '${args}']\n"
        "parameters: {market.fee_bps: {value: 2}, isv.gamma: {values: [0.8, 0.9]}}",
    )
    assert sweep.fixed == {"train.steps": 1_000_000, "market.fee_bps": 2}
    assert list(sweep.parameters) == ["isv.gamma"]
    assert [text.split()[0] for text in sweep.warnings] == ["`btc.csv`", "early_terminate"]


def test_flags_and_values_override_each_other_in_the_order_of_the_command(tmp_path):
    sweep = read(
        tmp_path,
        "method: grid\n"
        "command: [train, --train.seeds=1, --train.folds=1, '${args}', --train.folds=3, --isv.gamma=0.5]\n"
        "parameters: {train.seeds: {value: 2}, train.folds: {value: 2}, isv.gamma: {values: [0.8, 0.9]}}",
    )
    assert sweep.fixed == {"train.seeds": 2, "train.folds": 3}
    (warning,) = sweep.warnings
    assert warning.startswith("isv.gamma is varied here, but under wandb agent")


@pytest.mark.slow
def test_environment_variables_are_filled_in_as_wandb_does(tmp_path, monkeypatch):
    utils = pytest.importorskip("wandb.sdk.launch.sweeps.utils")
    monkeypatch.setenv("FEE", "2")
    monkeypatch.delenv("ABSENT", raising=False)
    command = ["--market.fee_bps=${envvar:FEE}.${envvar:FEE}", "--data.symbol=${envvar:ABSENT}"]
    sweep = read(tmp_path, f"method: grid\ncommand: {command}\n{GAMMA}")
    assert [f"--{key}={value}" for key, value in sweep.fixed.items()] == utils.create_sweep_command(command)
    assert sweep.fixed["market.fee_bps"] == 2.2 and sweep.warnings[0].startswith("ABSENT is not set")


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (f"run_cap: 3\n{GAMMA}", "run_cap has no effect: --trials"),
        (f"controller: {{type: local}}\n{GAMMA}", "controller has no effect"),
        (f"metric: {{name: objective}}\n{GAMMA}", "W&B minimises it"),
        (
            "parameters: {isv.gamma: {distribution: q_uniform, min: 0.3, max: 0.75, q: 0.25}}",
            "from 0.25 to 0.75, where W&B's grid has 0.3 to 0.55",
        ),
    ],
)
def test_a_difference_from_wandb_is_said(tmp_path, text, warning):
    (said,) = read(tmp_path, f"method: grid\n{text}").warnings
    assert warning in said
