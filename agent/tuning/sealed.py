"""The one test on the sealed bars. It is the study that `train --config best.yaml` runs, so the two agree."""

from typing import Any

import numpy as np

from agent.account.ensemble import rows_from
from agent.evaluation.assessment import assess
from agent.io.outputs import plain
from agent.study.plan import plan_members
from agent.study.seal import seen_count
from agent.tuning.groups import Bench
from agent.tuning.trials import Trial

CURVE_POINTS = 1000


def sealed_test(bench: Bench, trial: Trial) -> dict[str, Any]:
    """A run's `summary`, judged on the sealed bars alone, and thinned `curves` of its equity there.

    `bench` holds all the bars. The result is JSON data.
    """
    config, bars = bench.config.updated(trial.values), bench.bars
    members = plan_members(config, len(bars))
    (outcome,) = bench.engine(f"sealed-{trial.number:06d}").fit(bench.market, [members], config)
    trained, seen = outcome.trained, seen_count(len(bars))
    result = assess(bars, bench.market, members, trained, outcome.tracks, config.train.seeds, seen)
    judged, skipped = result.judged, result.judged.start - result.ensemble.span.start
    rows = np.unique(np.linspace(0, len(judged) - 1, min(CURVE_POINTS, len(judged))).astype(np.int64))
    curves = {
        "time": bars.time[judged.start + rows],
        "agent": rows_from(result.ensemble.track, skipped).equity[rows],
        "buy_and_hold": rows_from(result.rivals["buy_and_hold"], skipped).equity[rows],
    }
    return {"summary": {"backend": outcome.effort.backend, **result.summary}, "curves": plain(curves)}
