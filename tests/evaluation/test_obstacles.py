import numpy as np
import pytest

from agent import constants as c
from agent.data.synthetic.flaws import flawed
from tests.evaluation.scripted import costing, foresight, study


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
