"""Through the public functions: a signal that only a user's column holds is learned, and then used."""

import numpy as np
import pytest

import agent
from agent.evaluation.best import best_sharpe
from benchmarks.markets import column_market
from tests.dataset.frames import frame_of

TRAINED_ON, BARS = 40_000, 42_000
SETTINGS = {
    "train.steps": 200_000,
    "train.folds": 1,
    "train.seeds": 1,
    "train.device": "cpu",
    "model.kind": "policy",
}


@pytest.fixture(scope="module")
def market():
    return column_market(BARS, 0, strength=0.3)


@pytest.fixture(scope="module")
def frame(market):
    return frame_of(market.bars)


@pytest.fixture(scope="module")
def trained(market, frame, tmp_path_factory):
    # The planted column is stronger than any real one, so it would be taken for a leak.
    settings = SETTINGS | {"market": market.settings, "data.features": ["signal"], "data.trust": "leak"}
    return agent.train(frame[:TRAINED_ON], tmp_path_factory.mktemp("column"), settings=settings, quiet=True)


@pytest.mark.slow
def test_the_signal_is_learned(market, trained):
    assert trained.verdict == "edge"
    assert trained.summary["test"]["sharpe_per_bar"] > 0.75 * best_sharpe(market, range(24_000, TRAINED_ON))


@pytest.mark.slow
def test_the_model_keeps_its_edge_on_later_bars(frame, trained):
    with pytest.warns(UserWarning, match="trained or validated on 1,000 of these"):
        result = agent.backtest(trained, frame[TRAINED_ON - 1000 :])
    assert (result.verdict, result.summary["test"]["bars"]) == ("edge", BARS - TRAINED_ON)


@pytest.mark.slow
def test_its_profit_on_bars_that_it_saw_is_no_evidence(frame, trained):
    with pytest.warns(UserWarning, match="trained or validated on 2,000 of these 2,000"):
        summary = agent.backtest(trained, frame[1000:3000]).summary
    assert summary["all_bars"]["sharpe_per_bar"] > 0.1
    assert (summary["verdict"], summary["test"]["sharpe"]) == ("no_edge", None)


@pytest.mark.slow
def test_size_and_side_do_not_depend_on_the_length_of_the_history(frame, trained):
    long, short = (
        agent.predict(trained, frame[start:]).target_exposure[TRAINED_ON - BARS :].to_numpy()
        for start in (0, TRAINED_ON - 1500)
    )
    assert abs(short).mean() == pytest.approx(abs(long).mean(), rel=0.1) and abs(long).mean() > 0.1
    assert (np.sign(short) == np.sign(long)).mean() >= 0.95


@pytest.mark.slow
def test_the_column_is_required_again(frame, trained):
    for use in (agent.predict, agent.backtest, lambda run, data: agent.Predictor(run).warm_up(data)):
        with pytest.raises(agent.IsvAgentError, match="signal"):
            use(trained, frame.drop(columns="signal"))


@pytest.mark.slow
def test_the_predictor_follows_predict(frame, trained):
    recent = frame[-1200:]
    expected = agent.predict(trained, recent)[-50:]
    predictor = agent.Predictor(trained)
    predictor.warm_up(recent[:-50])
    decisions = [predictor.update(*bar[:6], {"signal": bar.signal}) for bar in recent[-50:].itertuples(False)]
    assert [decision.direction for decision in decisions] == expected["direction"].tolist()
    targets = [decision.target_exposure for decision in decisions]
    assert targets == pytest.approx(expected["target_exposure"].tolist(), abs=1e-12)


def test_a_leak_that_blocked_the_run_blocks_its_backtest_and_its_orders(frame, tmp_path):
    bars = frame[:2600].assign(signal=np.log(frame.close).diff().shift(-1))
    settings = {"train.folds": 1, "model.kind": "ridge", "data.features": ["signal"]}
    run = agent.train(bars[:2000], tmp_path, settings=settings, quiet=True)
    later = bars.assign(signal=bars.signal.mask(bars.index >= 2000, frame.signal * bars.signal.std()))[2000:]
    assert agent.backtest(run, later).summary["findings"]["blocking_doubt"] == "leak"
    with pytest.raises(agent.DataError, match=r"^blocked.*signal"):
        agent.orders(run, bars, 1e4, accept=["old_bars"])
