"""The report's account of training: the learning curve, each fold's windows, and the controllers' paths."""

import numpy as np
from numpy.typing import NDArray

from agent.data.folds import Fold
from agent.evaluation import formats
from agent.evaluation.assessment import Assessment, Training
from agent.evaluation.report.axes import Axis
from agent.evaluation.report.charts import THIRD, Band, Chart, Dots, Line, Series
from agent.evaluation.report.page import Grid, Section, Table
from agent.evaluation.report.tables import day
from agent.evaluation.statistics import bars_per_year
from agent.isv.slots import SLOTS, Slot
from agent.training.diagnostics import controller_curves

_LOG_SCALE_FROM = 20  # a slot's upper bound over its lower
_OPEN_ROWS = 17
_MOST_FOLDS = 1000


def training_sections(assessment: Assessment, training: Training) -> list[Section]:
    trained = training.trained
    validation = trained.validation * bars_per_year(assessment.bars.time) ** 0.5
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
            "Each member keeps the snapshot that did best on its validation window. Being chosen flatters "
            "that score, so expect the test to be lower.",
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
    low, high, title = slot.low, slot.high, ""
    if high < 0:
        values, low, high, title = -values, -slot.high, -slot.low, "magnitude"
    x = Axis(low=0, high=float(steps.max(initial=1)))
    y = Axis(title, log=low > 0 and high / low >= _LOG_SCALE_FROM)
    return Chart(_spread(steps, values), slot.name, x, y, (), [(low, ""), (high, "")], THIRD, 140)


def _windows(assessment: Assessment, training: Training, validation: NDArray[np.floating]) -> Table:
    tested, folds, trained, seeds = (
        assessment.summary["folds"],
        training.folds,
        training.trained,
        training.seeds,
    )
    best = np.where(np.isfinite(validation), validation, -np.inf).max(0, initial=-np.inf)
    rows = []
    for k in [*range(len(folds) - 1)[:_MOST_FOLDS], len(folds) - 1]:
        kept = k * seeds + np.flatnonzero(~trained.dropped[k * seeds : (k + 1) * seeds])
        step, score = (
            float(np.median(values[kept])) if len(kept) else None for values in (trained.best_step, best)
        )
        test = formats.number(tested[k]["sharpe"]) if k < len(tested) else "no test"
        name = str(k) if k < len(tested) else f"{k} (last)"
        spans = _spans(assessment, folds[k])
        rows.append(
            [name, *spans, f"{len(kept)} of {seeds}", formats.count(step), formats.number(score), test]
        )
    headers = [
        "Fold",
        "Trained on",
        "Validated to",
        "Members kept",
        "Median best step",
        "Median validation Sharpe",
    ]
    folded = "Each fold's windows" if len(rows) > _OPEN_ROWS else ""
    return Table([*headers, "Test Sharpe"], rows, labels=3, folded=folded)


def _spans(assessment: Assessment, fold: Fold) -> list[str]:
    first, last, validated = (
        day(assessment.stamp(bar)) for bar in (fold.train[0], fold.train[-1], fold.validation[-1])
    )
    return [f"{first} to {last}", validated]
