"""A model's account over a file, judged only on the bars that came after all it has seen."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from agent.account.ensemble import Ensemble
from agent.backend import Backend
from agent.data.bars import Bars
from agent.data.features import prepare
from agent.errors import DataError
from agent.evaluation.assessment import Assessment, assess_accounts
from agent.evaluation.statistics import performance
from agent.io.folder import RUN_FILES, SUMMARY, SUMMARY_FORMAT, claim, refuse_overwrite
from agent.io.formats import plural
from agent.io.outputs import csv_bytes, plain
from agent.io.progress import Observer
from agent.io.storage import json_text, with_checksum, write_files
from agent.isv.slots import COST_SLOTS
from agent.live.predict import trade_all
from agent.live.suitability import in_sample, suited
from agent.report.results import report_html
from agent.study.model import Model
from agent.study.source import ZERO_COST


@dataclass(frozen=True, eq=False)
class Backtest:
    """What the folder's files hold."""

    summary: dict[str, Any]
    equity: pd.DataFrame
    trades: pd.DataFrame


def backtest(
    model: Model,
    bars: Bars,
    backend: Backend,
    observer: Observer,
    out: Path | None,
    name: str,
    market: Mapping[str, float] | None = None,
) -> Backtest:
    """Trade `predict`'s decisions, and write the results to `out` if it is given.

    `name` titles the report. `market` replaces some of the costs that the model was trained with.
    """
    if out is not None:
        refuse_overwrite(out, RUN_FILES)
    if len(bars) < 2:
        raise DataError("A backtest needs at least 2 bars, since an order fills on the bar after its own.")
    bars, model = suited(model, bars, observer.warn), _with_costs(model, market or {})
    assessment = _assess(model, bars, backend)
    _warn(model, assessment, observer)
    seen = in_sample(model, bars.time)
    summary = {
        "format": SUMMARY_FORMAT,
        **assessment.summary,
        "backend": backend.name,
        "in_sample_bars": int(seen.sum()),
        "all_bars": plain({"bars": len(bars), **performance(assessment.ensemble.track, bars.time)}),
        "warnings": list(observer.warnings),
    }
    trades = assessment.trades
    decided = np.searchsorted(bars.time, pd.DatetimeIndex(trades["entry_time"]).as_unit("ns").asi8) - 1
    result = Backtest(
        with_checksum(summary),
        assessment.equity.assign(in_sample=seen),
        trades.assign(in_sample=seen[decided]),
    )
    if out is not None:
        facts = {"Backend": backend.name, "Bars in sample": f"{seen.sum():,} of {len(bars):,}"}
        page = report_html(assessment, f"Backtest on {name}", observer.warnings, facts, model.config.flat())
        _write(result, page, out)
    return result


def _with_costs(model: Model, market: Mapping[str, float]) -> Model:
    config = model.config.updated({f"market.{name}": value for name, value in market.items()})
    isv = model.policies.isv.copy()
    for slot in COST_SLOTS:
        isv[:, slot.index] = asdict(config.market)[slot.name]
    return replace(model, policies=replace(model.policies, isv=isv), config=config)


def _assess(model: Model, bars: Bars, backend: Backend) -> Assessment:
    market = prepare(bars, model.built_in_features)
    accounts = dict(enumerate(trade_all(model.policies, market, backend)))
    ensemble = Ensemble([range(len(bars))], [accounts], close=False)
    last_seen = max(model.last_time, model.config.tuned.last_time or model.last_time)
    seen = "trained on" if last_seen == model.last_time else "tuned on"
    first_unseen = int(np.searchsorted(bars.time, last_seen, side="right"))
    return assess_accounts(bars, market, ensemble, model.policies.isv[0], first_unseen, seen)


def _warn(model: Model, assessment: Assessment, observer: Observer) -> None:
    time, costs = assessment.bars.time, model.config.market
    if seen := int(in_sample(model, time).sum()):
        observer.warn(
            f"The model trained or validated on {seen:,} of these {plural(len(time), 'bar')}. "
            "They are marked in_sample, and the verdict and the statistics leave them out."
        )
    if earlier := int((time < model.first_time).sum()):
        observer.warn(
            f"The verdict and the statistics leave out {plural(earlier, 'bar')} from before the model's "
            "training: it has learned from their future."
        )
    if costs.fee_bps == costs.slippage_bps == 0:
        observer.warn(ZERO_COST)


def _write(result: Backtest, page: str, out: Path) -> None:
    with claim(out):
        refuse_overwrite(out, RUN_FILES)  # another process may have come first
        tables = {"equity.csv": csv_bytes(result.equity), "trades.csv": csv_bytes(result.trades)}
        # The summary comes last, so that it marks a whole folder.
        write_files(out, {**tables, "report.html": page, SUMMARY: json_text(result.summary)})
