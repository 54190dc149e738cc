"""The one test on the sealed bars. It is the study that `train --config best.yaml` runs, so the two agree."""

from typing import Any

import numpy as np

from agent.io.outputs import plain
from agent.report.summary import summarise
from agent.study.plan import Plan
from agent.study.seal import seen_count
from agent.tuning.groups import Bench
from agent.tuning.trials import Trial

CURVE_POINTS = 1000


def sealed_test(bench: Bench, trial: Trial) -> dict[str, Any]:
    """A run's `summary`, judged on the sealed bars alone, and thinned `curves` of its equity there.

    `bench` holds all the bars. The result is JSON data.
    """
    config, engine = bench.config.updated(trial.values), bench.engine(f"sealed-{trial.number:06d}")
    # A last fold that trains beside the others can change their last bits on a CPU.
    (outcome,) = engine.fit([Plan(bench.desk, config, with_model=not config.train.learn_to_end)])
    result = outcome.assess(engine.backend, bench.doubts, seen_count(len(bench.desk.universe)))
    judged = len(result.judged)
    rows = np.unique(np.linspace(0, judged - 1, min(CURVE_POINTS, judged)).astype(np.int64))
    curves = {
        "time": result.judged_time[rows],
        "agent": result.judged_part(result.backtest).equity[rows],
        "buy_and_hold": result.judged_part(result.baselines["buy_and_hold"]).equity[rows],
    }
    return {
        "summary": {"backend": outcome.effort.backend, **summarise(result, planted=bench.planted)},
        "curves": plain(curves),
    }
