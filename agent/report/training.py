"""The report's account of training: the learning curve, each fold's windows, and the controllers' paths."""

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import NS_PER_YEAR
from agent.evaluation.assessment import Assessment
from agent.evaluation.breakdown import Training
from agent.io import formats
from agent.isv.slots import SLOTS, Slot
from agent.report.axes import Axis
from agent.report.charts import THIRD, Band, Chart, Dots, Line, Series
from agent.report.page import Grid, Section, Table
from agent.report.tables import fold_label
from agent.training.diagnostics import controller_curves

_OPEN_ROWS = 17
_MOST_FOLDS = 1000


def training_sections(assessment: Assessment, training: Training) -> list[Section]:
    trained, dataset = training.trained, assessment.dataset
    spans = (dataset.bars.time[dataset.starts[1:] - 1] - dataset.bars.time[dataset.starts[:-1]]) / NS_PER_YEAR
    bars_a_year = (dataset.counts - 1)[spans > 0] / spans[spans > 0]
    validation = trained.validation * np.median(bars_a_year) ** 0.5
    x = Axis("steps a member", low=0, high=float(trained.validation_steps.max(initial=1)))
    curve = Chart(
        _spread(trained.validation_steps, validation[:, training.validating], named=True),
        f"{'An instrument' if len(bars_a_year) > 1 else 'A seed'}'s Sharpe ratio on the validation windows",
        x,
        levels=[(0.0, "")],
        height=230,
    )
    text = (
        "Each member's validation window picks the snapshot that it keeps. Being chosen flatters that "
        "score, so expect the test to be lower. The table gives the median of each fold's members."
    )
    if len(training.validating) < len(training.members):
        text += (
            " The model trains up to the last bar, so no bars are left to validate it on: it takes its "
            "snapshots' steps and its weights from the tested folds."
        )
    sections = [Section("Learning", text, [curve, _windows(assessment, training, validation)])]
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
    tested, folds, trained = assessment.summary["folds"], training.folds, training.trained
    fold_of = np.array([member.role.fold for member in training.members])
    chosen = validation[np.searchsorted(trained.validation_steps, trained.best_step), np.arange(len(fold_of))]
    validated, rows = set(fold_of[training.validating].tolist()), []
    for k in [*range(len(folds) - 1)[:_MOST_FOLDS], len(folds) - 1]:
        kept = (fold_of == k) & ~trained.dropped
        step, score = (
            float(np.median(values[kept])) if kept.any() else None for values in (trained.best_step, chosen)
        )
        rows.append(
            [
                fold_label(k, len(tested)),
                f"{kept.sum()} of {np.sum(fold_of == k)}",
                formats.count(step),
                formats.number(score if k in validated else None),
                formats.number(tested[k]["sharpe"]) if k < len(tested) else "no test",
                formats.period(*assessment.ends(folds[k].train)),
                formats.period(*assessment.ends(folds[k].validation)) if k in validated else formats.MISSING,
            ]
        )
    headers = ["Fold", "Kept", "Snapshot step", "Validation Sharpe", "Test Sharpe"]
    headers += ["Trained on", "Validated on"]
    return Table(headers, rows, folded="Each fold's windows" if len(rows) > _OPEN_ROWS else "")
