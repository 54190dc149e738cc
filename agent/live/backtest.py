"""A model's account over a file, judged only on the bars that came after all it has seen."""

from pathlib import Path

import numpy as np

from agent.errors import DataError
from agent.evaluation.assessment import Assessment, assess
from agent.evaluation.statistics import performance
from agent.io.folder import RECORD, RUN_FILES, SUMMARY, claim, occupants, refuse_overwrite
from agent.io.formats import plural
from agent.io.outputs import plain
from agent.io.progress import Observer
from agent.io.storage import write_text
from agent.live.monitor import backtest_since_training
from agent.live.new_bars import NewBars
from agent.live.suitability import in_sample
from agent.pipeline import run as run_stages
from agent.report.results import report_html
from agent.study.model import StoredModel
from agent.study.publish import csv_files, summary_of, write_results
from agent.study.result import Origin, Result
from agent.study.source import cost_warnings

BACKEND = "cpu"
MARKER = (
    ".backtest"  # the folder is a backtest's, so files in it without a summary are of one that was killed
)


def backtest(new: NewBars, observer: Observer, out: Path | None, run: Path | None = None) -> Result:
    """Trade `predict`'s decisions, and write the results to `out` if it is given."""
    if out is not None:
        _require_room(out)
    model, time = new.model, new.panel.time
    assessment, seen = assess_model(new), in_sample(model, time)
    terms = {symbol: model.execution.terms_of(symbol) for symbol in new.panel.symbols}
    for text in (*_left_out(model, assessment), *cost_warnings(new.source, terms)):
        observer.warn(text)
    live = run and backtest_since_training(run, assessment, observer.warn)
    summary = {
        **summary_of(assessment, new.source, observer.warnings),
        "backend": BACKEND,
        "in_sample_bars": int(seen.sum()),
        "all_bars": plain({"bars": len(time), **performance(assessment.backtest.curve, time)}),
    }
    if live:
        summary |= {"live": live, "notes": [live["sentence"], *summary["notes"]]}
    tables = assessment.tables()
    tables["equity"] = tables["equity"].assign(in_sample=seen)
    trades = tables["trades"]
    trades.insert(trades.columns.get_loc("symbol"), "in_sample", in_sample(model, assessment.book.decided))
    if out is not None:
        facts = {"Backend": BACKEND, "Bars in sample": f"{seen.sum():,} of {len(time):,}"}
        page = report_html(assessment, summary, f"Backtest on {new.source.name}", facts, model.config.flat())
        with claim(out):
            _require_room(out)  # another process may have come first
            write_text(out / MARKER, "")
            write_results(out, summary, csv_files(tables), page, model.config)
    return Result(summary, out, tables, Origin(run, new.source.path, model.config))


def _require_room(out: Path) -> None:
    if not occupants(out, [MARKER]) or occupants(out, [SUMMARY, RECORD]):
        refuse_overwrite(out, RUN_FILES)


def assess_model(new: NewBars) -> Assessment:
    model, time = new.model, new.panel.time
    if len(time) < 2:
        raise DataError("A backtest needs at least 2 bars, since an order fills on the bar after its own.")
    trust = model.config.data.trust
    last_seen = max(model.last_time, model.config.tuned.last_time or model.last_time)
    return assess(
        [run_stages(model.strategy, new.panel)[0].spec],
        doubts=new.doubts,
        inherited=[doubt for doubt in model.verdict.doubts if not {"all", doubt.kind} & {*trust}],
        verdict_from=int(np.searchsorted(time, last_seen, side="right")),
        seen="trained on" if last_seen == model.last_time else "tuned on",
    )


def _left_out(model: StoredModel, assessment: Assessment) -> list[str]:
    time, warnings = assessment.dataset.time, []
    if seen := int(in_sample(model, time).sum()):
        warnings.append(
            f"The model trained or validated on {seen:,} of these {plural(len(time), 'bar')}. "
            "They are marked in_sample, and the verdict and the statistics leave them out."
        )
    if earlier := int((time < model.first_time).sum()):
        warnings.append(
            f"The verdict and the statistics leave out {plural(earlier, 'bar')} from before the model's "
            "training: it has learned from their future."
        )
    return warnings
