"""Writes a study's results. summary.json comes last, so a folder that has one is whole."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from agent.config import Config, to_yaml
from agent.dataset.doubts import Doubt
from agent.evaluation.advice import DataKind, advise
from agent.evaluation.assessment import Assessment
from agent.evaluation.best import best_sharpe
from agent.io import formats
from agent.io.folder import CONFIG, SUMMARY, SUMMARY_FORMAT
from agent.io.outputs import csv_bytes, plain
from agent.io.progress import Observer
from agent.io.storage import atomic, json_files, write_files, write_text
from agent.io.threads import in_threads, threads
from agent.report.results import report_html
from agent.report.summary import summarise
from agent.study.final_model import final_model
from agent.study.outcome import Outcome
from agent.study.record import Record
from agent.study.run_verdict import RunVerdict
from agent.study.seal import tuned_yaml, walk_forward_sharpe
from agent.study.source import Source
from agent.study.source_notes import source_notes
from agent.study.stored_series import save_series
from agent.study.tries import listed_tries
from agent.training.diagnostics import write_diagnostics
from agent.version import __version__


@dataclass(frozen=True, eq=False)
class Study:
    """A run that has passed every check. verdict_from: the first time index that no sweep tuned on."""

    out: Path
    source: Source
    record: Record
    doubts: list[Doubt]
    verdict_from: int

    @property
    def config(self) -> Config:
        return self.source.config


def publish(study: Study, outcome: Outcome, observer: Observer) -> dict[str, Any]:
    """Write every result file, and return the summary."""
    out, config = study.out, study.config
    if outcome.folds[-1].model is None:
        observer.warn("Every member of the last fold diverged, so this run has no model to predict with.")
    with threads() as pool:
        final = pool.submit(
            final_model, outcome, study.record.previous.get("model", ""), study.source.too_short
        )
        diagnosed = pool.submit(_write_diagnostics, out, outcome)
        assessment = replace(outcome.assess(study.doubts, study.verdict_from), other_tries=listed_tries(out))
        save_series(out, assessment.series)
        tables = pool.submit(lambda: csv_files(assessment.tables()))
        summary = _summary(study, assessment, outcome, observer.warnings)
        page = report_html(
            assessment, summary, study.source.name, _facts(summary), config.flat(), trains=True
        )
        if model := final.result():
            replace(model, verdict=RunVerdict.of(assessment.verdict, assessment.backtest.holdings)).save(out)
        diagnosed.result()
        contents = tables.result()
    if config.train.trial:
        write_text(out / "tuned.yaml", tuned_yaml(config, study.source.universe))
    write_results(out, summary, contents, page)
    return summary


def _write_diagnostics(out: Path, outcome: Outcome) -> None:
    if outcome.trained and outcome.trained.history:
        with atomic(out / "diag.jsonl") as partial:
            write_diagnostics(partial, outcome.trained.history)


def csv_files(tables: Mapping[str, pd.DataFrame]) -> dict[str, bytes]:
    return dict(zip(tables, in_threads(csv_bytes, tables.values()), strict=True))


def write_results(
    out: Path,
    summary: Mapping[str, Any],
    tables: Mapping[str, bytes],
    page: str,
    config: Config | None = None,
) -> None:
    """The files that a run and a backtest share. A run has written its `config` already."""
    files = {CONFIG: to_yaml(config.flat())} if config else {}
    write_files(out, {**files, "report.html": page, **json_files(SUMMARY, summary, **tables)})


def summary_of(
    assessment: Assessment, source: Source, warnings: Sequence[str], trains: bool = False
) -> dict[str, Any]:
    """The fields that a run's summary and a backtest's share: the results, and how the bars were read."""
    summary = assessment.summary
    instruments = {
        symbol: own | {"adjusted": source.adjusted_for.get(symbol)}
        for symbol, own in summary["instruments"].items()
    }
    data: DataKind = "built_in" if source.planted else "file" if source.path else "memory"
    advice = advise(summary, assessment.verdict, assessment.training, data, source.config.steps, trains)
    return {
        "format": SUMMARY_FORMAT,
        **summarise(assessment, advice, source_notes(source), planted=data == "built_in"),
        "model": ",".join(source.config.kinds),
        "instruments": instruments,
        "left_out": dict(source.left_out),
        "trusted": list(source.config.data.trust),
        "warnings": list(warnings),
    }


def _summary(study: Study, assessment: Assessment, outcome: Outcome, warnings: list[str]) -> dict[str, Any]:
    data = asdict(study.record.data)
    del data["path"], data["built_in"]  # a summary gets shared, and a path is private
    summary = {
        **summary_of(assessment, study.source, warnings, trains=True),
        "backend": outcome.effort.backend,
        "steps": outcome.effort.step,
        "steps_per_s": outcome.effort.steps_per_s,
        "resumed_from_step": outcome.effort.resumed_from_step,
        "data": data,
        "version": __version__,
    }
    summary["forecast"] = {**summary["forecast"], "calibration": outcome.calibration()}
    if previous := study.record.previous:
        summary |= {"previous": previous, "notes": [previous["sentence"], *summary["notes"]]}
    if best := _best_possible(study, assessment):
        summary["best_possible"] = best
    if study.config.train.trial:
        summary["objective"] = walk_forward_sharpe(assessment.backtest)
    return plain(summary)


def _best_possible(study: Study, assessment: Assessment) -> dict[str, float] | None:
    """The built-in market's best policy on the judged bars. It is best only at that market's own costs."""
    planted, test = study.source.planted, assessment.summary["test"]
    if planted is None or not assessment.judged:
        return None
    costs = vars(assessment.dataset.costs)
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
        "Model": summary["model"],
        "isv-agent": summary["version"],
    }
    if summary["steps"]:
        facts["Backend"] = summary["backend"]
        facts["Steps a member"] = formats.count(summary["steps"])
        facts["Steps a second"] = formats.count(summary["steps_per_s"])
    if summary["resumed_from_step"]:
        facts["Resumed from step"] = formats.count(summary["resumed_from_step"])
    if "best_possible" in summary:
        facts["Best Sharpe ratio at full size"] = formats.number(summary["best_possible"]["sharpe"])
    return facts
