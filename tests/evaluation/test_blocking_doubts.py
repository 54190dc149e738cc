from dataclasses import replace

import numpy as np
import pytest

from agent import constants as c
from agent.dataset.doubts.doubt import BLOCKS, Doubt
from agent.evaluation.findings import Reason
from agent.report.summary import summarise
from benchmarks.markets.flaws import flawed
from tests.evaluation.scripted import costing, foresight, gapped_bars, study


@pytest.mark.parametrize(("hours", "verdict"), [(range(8, 16), "edge"), ((20, 21, 1), "no_edge")])
def test_a_profit_made_beside_a_wide_spread_is_no_edge(hours, verdict):
    """The spread is wide at the opens of 23:00 and 00:00. `hours` are those of the bars that decide."""
    bars = flawed("wide_spread", 6000, 0, bar_size="1h")
    knowing = foresight(bars)

    def script(rows, member):
        return np.where(np.isin(np.array(rows) % 24, hours), knowing(rows, member), c.FLAT)

    config = costing(0.1, {"data.trust": ""}, cooldown_bars=0)
    found = study(bars, config, folds=1, seeds=1, script=script).verdict
    assert found.evidence.t_net > 5 and found.outcome == verdict
    assert (found.reason is Reason.DOUBTFUL_DATA) == (verdict == "no_edge")


@pytest.mark.parametrize(("timed", "verdict"), [("A", "no_edge"), ("AB", "edge")])
def test_timing_in_a_doubted_instrument_does_not_make_an_edge_of_the_others_rise(timed, verdict):
    instruments = [
        replace(gapped_bars(600, k, drift=0.01 * (k > 1)), symbol=symbol) for k, symbol in enumerate("ABCDE")
    ]
    rises = np.concatenate([np.append(bars.close[1:] > bars.open[1:], False) for bars in instruments])
    sides = np.where(rises | (np.arange(3000) >= 600 * len(timed)), c.LONG, c.SHORT)
    result = study(instruments, costing(0, cooldown_bars=0), 1, 1, script=lambda rows, _: sides[rows])
    assert result.summary["verdict"] == "edge"
    doubted = summarise(replace(result, doubts=[Doubt("smoothed", "It is smooth.", "Redo it.", BLOCKS, "A")]))
    assert doubted["verdict"] == verdict
    assert doubted["doubts"][0]["remedy"].endswith("Redo it.") == (verdict == "no_edge")
    assert doubted["findings"]["blocking_doubt"] == ("smoothed" if verdict == "no_edge" else None)


def test_a_doubt_that_blocked_the_model_blocks_its_backtest_on_clean_bars():
    bars = gapped_bars(600, 1)
    result = study(bars, costing(1), 1, 1, script=foresight(bars))
    leak = Doubt("leak", "`tomorrow` knows the future.", "Shift it.", BLOCKS, "NOT_AMONG_THESE")
    summary = summarise(replace(result, inherited=[leak]))
    assert (result.verdict.outcome, summary["verdict"]) == ("edge", "no_edge")
    assert summary["findings"]["blocking_doubt"] == summary["doubts"][0]["kind"] == "leak"
