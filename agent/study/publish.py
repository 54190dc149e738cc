"""Writes a study's results. summary.json comes last, so a folder that has one is whole."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from agent.core.members import Trained
from agent.data.features import Market
from agent.evaluation.assessment import Assessment, assess
from agent.evaluation.best import best_sharpe
from agent.io import formats
from agent.io.folder import SUMMARY, SUMMARY_FORMAT
from agent.io.outputs import csv_bytes, plain
from agent.io.progress import Observer
from agent.io.storage import atomic, write_json, write_text
from agent.report.results import report_html
from agent.study.fit import Outcome
from agent.study.model import Model
from agent.study.seal import tuned_yaml, walk_forward_sharpe
from agent.training.diagnostics import write_diagnostics
from agent.version import __version__

if TYPE_CHECKING:
    from agent.study.run import Study


def publish(study: "Study", market: Market, outcome: Outcome, observer: Observer) -> dict[str, Any]:
    """Write every result file, and return the summary."""
    out, config, bars, trained = study.out, study.config, study.source.bars, outcome.trained
    _save_model(study, trained, observer)
    assessment = assess(
        bars, market, study.members, trained, outcome.tracks, config.train.seeds, study.verdict_from
    )
    summary = _summary(study, assessment, outcome, observer.warnings)
    for name, frame in (("equity.csv", assessment.equity), ("trades.csv", assessment.trades)):
        with atomic(out / name) as partial:
            partial.write_bytes(csv_bytes(frame))
    with atomic(out / "diag.jsonl") as partial:
        assert trained.history is not None
        write_diagnostics(partial, trained.history)
    page = report_html(assessment, study.source.name, observer.warnings, _facts(summary), config.flat())
    write_text(out / "report.html", page)
    if config.train.trial:
        write_text(out / "tuned.yaml", tuned_yaml(config, bars))
    write_json(out / SUMMARY, summary)
    return summary


def _save_model(study: "Study", trained: Trained, observer: Observer) -> None:
    bars = study.source.bars
    sound = [
        k for k, member in enumerate(study.members) if not (member.windows[0].test or trained.dropped[k])
    ]
    if not sound:
        observer.warn("Every member of the last fold diverged, so this run has no model to predict with.")
        return
    model = Model(
        policies=trained.policies.take(sound),
        features=(*study.record.features, *bars.extra),
        bar_seconds=bars.bar_seconds,
        first_time=int(bars.time[0]),
        last_time=int(bars.time[-1]),
        utc=bool(bars.utc),
        config=study.config,
    )
    model.save(study.out)


def _summary(study: "Study", assessment: Assessment, outcome: Outcome, warnings: list[str]) -> dict[str, Any]:
    data = asdict(study.record.data)
    del data["path"], data["built_in"]  # a summary gets shared, and a path is private
    summary = {
        "format": SUMMARY_FORMAT,
        **assessment.summary,
        "backend": outcome.effort.backend,
        "steps": outcome.effort.step,
        "steps_per_s": outcome.effort.steps_per_s,
        "resumed_from_step": outcome.effort.resumed_from_step,
        "data": data,
        "warnings": warnings,
        "version": __version__,
    }
    if best := _best_possible(study, assessment):
        summary["best_possible"] = best
    if study.config.train.trial:
        summary["objective"] = walk_forward_sharpe(assessment.ensemble, study.source.bars)
    return plain(summary)


def _best_possible(study: "Study", assessment: Assessment) -> dict[str, float] | None:
    """The built-in market's best policy on the judged bars. It is best only at that market's own costs."""
    planted, test = study.source.planted, assessment.summary["test"]
    if planted is None or not assessment.judged:
        return None
    costs = study.config.market.costs
    if not np.allclose(list(costs.values()), [planted.settings.get(name, 0) for name in costs]):
        return None
    best = best_sharpe(planted, assessment.judged)
    return {
        "sharpe": best * math.sqrt(test["bars_per_year"]),
        "sharpe_per_bar": best,
        "share_reached": (test["sharpe_per_bar"] or 0.0) / best if best > 0 else math.nan,
    }


def _facts(summary: dict[str, Any]) -> dict[str, str]:
    facts = {
        "Data": f"{summary['data']['name']}, {formats.plural(summary['data']['bars'], 'bar')}",
        "Fingerprint": summary["data"]["fingerprint"],
        "Backend": summary["backend"],
        "Steps a member": formats.count(summary["steps"]),
        "Steps a second": formats.count(summary["steps_per_s"]),
        "isv-agent": summary["version"],
    }
    if summary["resumed_from_step"]:
        facts["Resumed from step"] = formats.count(summary["resumed_from_step"])
    if "best_possible" in summary:
        facts["Best possible Sharpe ratio"] = formats.number(summary["best_possible"]["sharpe"])
    return facts
