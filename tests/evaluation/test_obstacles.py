from dataclasses import replace

import numpy as np
import pytest

from agent import constants as c
from agent.dataset.doubts import BLOCKS, Doubt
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
    summary = study(bars, config, folds=1, seeds=1, script=script).summary
    assert summary["evidence"]["t_net"] > 5 and summary["verdict"] == verdict
    assert summary["sentence"].startswith("Doubtful data") == (verdict == "no_edge")


@pytest.mark.parametrize(("timed", "verdict"), [("A", "no_edge"), ("AB", "edge")])
def test_timing_in_a_doubted_instrument_does_not_make_an_edge_of_the_others_rise(timed, verdict):
    instruments = [
        replace(gapped_bars(600, k, drift=0.01 * (k > 1)), symbol=symbol) for k, symbol in enumerate("ABCDE")
    ]
    rises = np.concatenate([np.append(bars.close[1:] > bars.open[1:], False) for bars in instruments])
    sides = np.where(rises | (np.arange(3000) >= 600 * len(timed)), c.LONG, c.SHORT)
    result = study(instruments, costing(0, cooldown_bars=0), 1, 1, script=lambda rows, _: sides[rows])
    assert result.summary["verdict"] == "edge"
    doubted = replace(result, doubts=[Doubt("smoothed", "It is smooth.", "", BLOCKS, "A")]).summary
    assert doubted["verdict"] == verdict
    assert ("cannot find an edge" in doubted["doubts"][0]["remedy"]) == (verdict == "no_edge")
    assert "cannot find an edge" not in doubted["sentence"]
