"""The report's account of training: the learning curve, each fold's windows, and the controllers' paths."""

import numpy as np
from numpy.typing import NDArray

from agent.evaluation.assessment import Assessment
from agent.evaluation.breakdown import Training
from agent.evaluation.statistics import bars_per_year
from agent.io import formats
from agent.isv.slots import SLOTS, Slot
from agent.report.axes import Axis
from agent.report.charts import THIRD, Band, Chart, Dots, Line, Series
from agent.report.page import Grid, Section, Table
from agent.report.tables import period
from agent.training.diagnostics import controller_curves

_OPEN_ROWS = 17
_MOST_FOLDS = 1000


def training_sections(assessment: Assessment, training: Training) -> list[Section]:
    trained = training.trained
    validation = trained.validation * bars_per_year(assessment.desk.time) ** 0.5
    x = Axis("steps a member", low=0, high=float(trained.validation_steps.max(initial=1)))
    curve = Chart(
        _spread(trained.validation_steps, validation, named=True),
        "Sharpe ratio on the validation windows",
        x,
        levels=[(0.0, "")],
        height=230,
    )
    sections = [
        Section(
            "Learning",
            "Each member's validation window picks the snapshot that it keeps. Being chosen flatters "
            "that score, so expect the test to be lower. The table gives the median of each fold's members.",
            [curve, _windows(assessment, training, validation)],
        )
    ]
    if trained.history is not None:
        steps, curves = trained.history.steps, controller_curves(trained.history)
        charts = [_path(SLOTS[name], steps, values) for name, values in curves.items()]
        text = (
            "Each output against training steps: the median member, and the range of all of them. Dashed "
            "lines are its bounds. One that rests on a bound has stopped regulating."
        )
        sections.append(Section("Controllers", text, [Grid(charts, 3)]))
    return sections


def _spread(steps: NDArray[np.int64], values: NDArray[np.floating], named: bool = False) -> list[Series]:
    """The median and range of [points, members] values, without members that had diverged."""
    known = np.isfinite(values)
    points = known.any(1)
    usable = np.where(known, values, np.nan)[points]
    if points.sum() < 2:
        return [Dots(usable.ravel(), steps[points].repeat(values.shape[1]), "Each member" * named)]
    return [
        Band(np.nanmax(usable, 1), steps[points], "All members" * named, "faint", np.nanmin(usable, 1)),
        Line(np.nanmedian(usable, 1), steps[points], "Median" * named),
    ]


def _path(slot: Slot, steps: NDArray[np.int64], values: NDArray[np.float32]) -> Chart:
    """Most outputs move by factors, so they stand on a log scale; a negative cap shows its magnitude."""
    bounds = f"({slot.low:,g} to {slot.high:,g})"
    sign = -1 if slot.high < 0 else 1
    log = not (sign * values <= 0).any()
    levels = [(sign * bound, "") for bound in (slot.low, slot.high) if bound or not log]
    x = Axis(low=0, high=float(steps.max(initial=1)))
    y = Axis(bounds, log=log, label=lambda size: formats.compact(sign * size))
    return Chart(_spread(steps, sign * values), slot.name, x, y, (), levels, THIRD, 140)


def _windows(assessment: Assessment, training: Training, validation: NDArray[np.floating]) -> Table:
    tested, folds, trained, seeds = (
        assessment.summary["folds"],
        training.folds,
        training.trained,
        len(training.members) // len(training.folds),
    )
    chosen = validation[
        np.searchsorted(trained.validation_steps, trained.best_step), np.arange(len(trained.dropped))
    ]
    rows = []
    for k in [*range(len(folds) - 1)[:_MOST_FOLDS], len(folds) - 1]:
        kept = k * seeds + np.flatnonzero(~trained.dropped[k * seeds : (k + 1) * seeds])
        step, score = (
            float(np.median(values[kept])) if len(kept) else None for values in (trained.best_step, chosen)
        )
        test = formats.number(tested[k]["sharpe"]) if k < len(tested) else "no test"
        name = str(k) if k < len(tested) else f"{k} (last)"
        spans = [period(*assessment.ends(window)) for window in (folds[k].train, folds[k].validation)]
        rows.append(
            [name, *spans, f"{len(kept)} of {seeds}", formats.count(step), formats.number(score), test]
        )
    headers = [
        "Fold",
        "Trained on",
        "Validated on",
        "Kept",
        "Snapshot step",
        "Validation Sharpe",
    ]
    folded = "Each fold's windows" if len(rows) > _OPEN_ROWS else ""
    return Table([*headers, "Test Sharpe"], rows, labels=3, folded=folded)
