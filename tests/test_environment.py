"""The Gymnasium environment keeps Gymnasium's contract and the agent's ledger."""

import subprocess
import sys

import numpy as np
import pytest

from agent.dataset.folds import plan_folds
from agent.errors import SettingsError
from tests.dataset.frames import frame_of
from tests.live.models import gapped_bars

gymnasium = pytest.importorskip("gymnasium", reason="needs the gym extra")

from gymnasium.utils.env_checker import check_env  # noqa: E402

from agent.environment import TradingEnv  # noqa: E402

SETTINGS = {"train.folds": 2, "market.fee_bps": 2, "market.slippage_bps": 1, "data.features": ["signal"]}
SETTINGS["data.trust"] = "leak"  # the planted column is stronger than any real one
HOLD, FLAT, LONG, SHORT = 0, 1, 4, 7


@pytest.fixture(scope="module")
def bars():
    return gapped_bars()


@pytest.fixture(scope="module")
def frame(bars):
    return frame_of(bars)


def play(env, actions):
    observations, infos = [env.reset(seed=0)[0]], []
    for action in actions:
        observation, reward, terminated, truncated, info = env.step(action)
        observations.append(observation)
        infos.append(info | {"reward": reward, "terminated": terminated, "truncated": truncated})
        if terminated or truncated:
            break
    return np.array(observations), infos


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("part", ["train", "validation", "test"])
def test_the_checker_passes(frame, part):
    env = gymnasium.make("agent.environment:IsvAgent-v0", data=frame, settings=SETTINGS, part=part)
    check_env(env.unwrapped)


def test_a_test_episode_is_a_cash_account_over_the_folds_window(frame, bars):
    window = plan_folds(len(bars), 2, 0.4)[1].test
    actions = np.random.default_rng(0).integers(8, size=len(window))
    _, infos = play(TradingEnv(frame, SETTINGS, part="test", fold=1), actions)
    assert len(infos) == len(window) - 1
    assert [info["truncated"] for info in infos] == [False] * (len(infos) - 1) + [True]

    cash, units = 1.0, 0.0
    for t, action, info in zip(window, [*actions[: len(infos) - 1], FLAT], infos, strict=False):
        if action != HOLD:
            share = (0, 0.25, 0.5, 1, -0.25, -0.5, -1)[action - 1]
            bought = share * (cash + units * bars.close[t]) / bars.close[t] - units
            cash -= (bought + 3e-4 * abs(bought)) * bars.open[t + 1]
            units += bought
        assert info["equity"] == pytest.approx(cash + units * bars.close[t + 1], rel=1e-12)
    assert units == 0


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("fill", ["next_open", "next_close", "close"])
def test_orders_fill_by_the_rule_and_wait_for_a_trade(frame, bars, fill):
    idle, frame = [722, 723, 958, 959], frame.copy()  # the window is from 720 to 959
    frame.loc[idle, "volume"] = 0
    _, infos = play(
        TradingEnv(frame, SETTINGS | {"market.fill": fill}, part="test"), [HOLD, HOLD, LONG] + [HOLD] * 300
    )
    decided = 724 if fill == "close" else 723
    assert [720 + k for k, info in enumerate(infos) if info["waited"]] == list(range(722, decided))
    price = {"next_open": bars.open[724], "next_close": bars.close[724], "close": bars.close[724]}[fill]
    gain = (bars.close[730] - price - 3e-4 * price) / bars.close[decided]
    assert infos[730 - 721]["equity"] == pytest.approx(1 + gain, rel=1e-12)
    traded = [720 + k for k, info in enumerate(infos) if info["turnover"]]
    assert traded == [decided, 957 if fill == "close" else 956]  # the last chance to close


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_dividends_funding_and_the_spread_are_paid(frame, bars):
    flows = frame.assign(
        dividend=0.5 * (frame.index == 725), funding_share=1e-3 * (frame.index == 726), spread_share=4e-4
    )
    plain, paid = (
        play(TradingEnv(data, SETTINGS | {"data.adjusted": "none"}, part="test"), [LONG] * 8)[1]
        for data in (frame, flows)
    )
    extra = np.array([one["net"] - other["net"] for one, other in zip(paid, plain, strict=True)])
    expected = [-2e-4, 0, 0, 0, 0.5 / bars.close[724], -1e-3, 0, 0]
    np.testing.assert_allclose(extra, expected, atol=1e-5)  # each bar's small rebalancing pays the spread too


def test_it_is_flat_from_flat_at(frame, bars):
    _, infos = play(TradingEnv(frame, SETTINGS | {"account.flat_at": "21:00"}, part="test"), [LONG] * 200)
    late = frame.timestamp[720:920].dt.hour >= 21
    assert late.any() and [info["target_exposure"] == 0 for info in infos] == late.tolist()


def test_the_reward_is_the_net_return_in_volatilities(frame):
    _, infos = play(TradingEnv(frame, SETTINGS, part="test"), [LONG] + [HOLD] * 150)
    volatilities = [info["net"] / info["reward"] for info in infos]
    assert 0.6e-3 < min(volatilities) <= max(volatilities) < 2e-3  # the market's is 1.04e-3


def test_later_bars_change_no_observation(frame):
    changed = frame.copy()
    changed.loc[800:, ["open", "high", "low", "close", "signal"]] *= 1.1
    before, after = (play(TradingEnv(f, SETTINGS, part="test"), [LONG] * 100)[0] for f in (frame, changed))
    assert (before[:80] == after[:80]).all()  # the window starts at bar 720
    assert (before[80] != after[80]).any()


def test_training_episodes_start_at_random_within_the_training_window(frame, bars):
    env = TradingEnv(frame.assign(signal=np.arange(len(frame))), SETTINGS | {"isv.lane_bars": 50})
    assert len(play(env, [HOLD] * 999)[1]) == 50
    train = np.array(plan_folds(len(bars), 2, 0.4)[0].train)
    starts = np.array([env.reset()[0][-4] for _ in range(5000)]) * train.std() + train.mean()
    assert (starts.min().round(), starts.max().round()) == (train[0], train[-1] - 50)


def test_limits_apply(frame):
    env = TradingEnv(frame, SETTINGS | {"isv.allow_short": 0, "isv.max_exposure": 2}, part="test")
    observations, infos = play(env, [SHORT, LONG])
    assert [info["target_exposure"] for info in infos] == [0, 2]
    assert observations[-1, -3:].tolist() == [1, 1, 0]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_ruin_ends_the_episode(frame):
    soaring = frame.copy()
    soaring.loc[730:, ["open", "high", "low", "close"]] *= 3
    env = TradingEnv(soaring, SETTINGS, part="test")
    last = play(env, [SHORT] * 20)[1][-1]
    assert (last["terminated"], last["truncated"], last["equity"], last["net"]) == (True, False, 0, -1)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(HOLD)


def test_misuse_is_refused(frame):
    with pytest.raises(SettingsError, match="from 0 to 1"):
        TradingEnv(frame, SETTINGS, fold=2)
    with pytest.raises(SettingsError, match="part must be"):
        TradingEnv(frame, SETTINGS, part="all")
    env = TradingEnv(frame, SETTINGS)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(HOLD)
    env.reset()
    with pytest.raises(gymnasium.error.InvalidAction):
        env.step(-1)


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['gymnasium'] = None; import agent.environment"
    assert (
        'pip install "gymnasium>='
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def test_it_takes_a_render_mode(frame):
    env = gymnasium.make("IsvAgent-v0", data=frame, settings=SETTINGS, part="test", render_mode="ansi")
    env.reset()
    env.step(FLAT)
    assert env.render() == "bar 1, equity 1.000000"
    for mode in (None, "rgb_array"):  # Stable-Baselines3 asks for the second
        assert TradingEnv(frame, SETTINGS, render_mode=mode).render() is None
