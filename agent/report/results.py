"""The report of an assessment: the verdict first, then the evidence for it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from agent.data.bars import Floats
from agent.evaluation.assessment import Assessment
from agent.evaluation.statistics import CONFIDENCE, drawdown
from agent.evaluation.verdict import T_NEEDED, t_text
from agent.io import formats
from agent.report import tables
from agent.report.axes import Axis, bar_axis
from agent.report.charts import Band, Chart, Line, Region
from agent.report.page import Grid, Page, Section, Table, Tile
from agent.report.training import training_sections

_RIVAL_STYLES = {"buy_and_hold": "second", "ridge": "third"}
_LOG_SCALE_FROM = 4.0  # the highest value over the first
_POSITION_COLUMNS = 460
_NO_TEST = (
    "The last fold, whose model is the one that predict uses, has no test: it learned from the latest "
    "bars. These results come from the earlier folds' models, which were trained in the same way."
)


def report_html(
    assessment: Assessment,
    summary: dict[str, Any],
    title: str,
    facts: Mapping[str, object] | None = None,
    settings: Mapping[str, object] | None = None,
) -> str:
    """The whole page. `title` names the data; `facts` and `settings` are listed at the end as they are."""
    span, doubts = assessment.portfolio.span, summary["doubts"]
    notes = [
        *(f"{one['sentence']} {one['remedy']}" for one in doubts),
        *summary["warnings"],
        *summary["notes"],
    ]
    sections = [*chart_sections(assessment), *table_sections(summary)]
    if assessment.training is not None:
        notes += [] if assessment.training.folds[-1].test else [_NO_TEST]
        sections += training_sections(assessment, assessment.training)
    sections += _run_section(facts or {}, settings or {})
    seeds = formats.plural(len(summary["seeds"]), "seed")
    subtitle = f"{formats.plural(len(span), 'bar')} from {tables.period(*assessment.ends(span))}, {seeds}"
    if assessment.training is not None:
        subtitle = f"Walk-forward test on {subtitle} in {formats.plural(len(summary['folds']), 'fold')}"
    return Page(
        title, subtitle, summary["verdict"], summary["sentence"], tiles(summary), notes, sections
    ).html()


def tiles(summary: dict[str, Any]) -> list[Tile]:
    test, evidence, costs = summary["test"], summary["evidence"], summary["costs"]
    if not test["bars"]:
        return []
    paid = formats.basis_points(costs["fee_bps"] + costs["slippage_bps"])
    needed = f"an edge needs {T_NEEDED:g}"
    return [
        Tile("Sharpe ratio", formats.number(test["sharpe"]), f"{CONFIDENCE:.0%}: {tables.interval(test)}"),
        Tile(
            "Total return",
            formats.gain(test["total_return"]),
            f"{formats.gain(test['annual_return'])} a year",
        ),
        Tile("Worst drawdown", formats.percent(test["max_drawdown"]), "from the highest close"),
        Tile("t of net returns", t_text(evidence["t_net"]), needed),
        Tile("t of timing", t_text(evidence["t_timing"]), needed),
        Tile(
            "Break-even cost",
            formats.basis_points(summary["stress"]["break_even_cost_bps"]),
            f"{paid} assumed",
        ),
    ]


def chart_sections(assessment: Assessment) -> list[Section]:
    """Equity and drawdown, then positions under the price."""
    track = assessment.portfolio.curve
    close = np.concatenate([one.stretch.column("close")[:, 0] for one in assessment.periods])
    x, regions = bar_axis(assessment.portfolio.time), _regions(assessment)
    unlabelled = [Region(region.start, region.end, "", region.style) for region in regions]
    rivals = [
        Line(rival.curve.equity, name=tables.NAMES[name], style=_RIVAL_STYLES.get(name, "faint"))
        for name, rival in assessment.rivals.items()
    ]
    curves = [*reversed(rivals), Line(track.equity, name="Agent")]
    y = _price_axis(np.concatenate([curve.heights() for curve in curves]))
    equity = Chart(curves, "Equity", x, y, regions, [(1.0, "")], height=320)
    losses = Band(-drawdown(track.equity), style="loss")
    depth = Axis(high=0, label=lambda share: f"{100 * share:z.4g}%")
    fall = Chart([losses], "The agent's drawdown", x, depth, unlabelled, height=130)
    price = Chart([Line(close, style="second")], "Close", x, _price_axis(close), regions, height=210)
    return [
        Section("Against the baselines", "", [equity, fall]),
        Section(
            "Positions",
            "The seeds' exposures, weighted by their equity. A flat line at one level is an agent that "
            "bought or sold once and sat.",
            [price, _positions(track.target, x, unlabelled)],
        ),
    ]


def _price_axis(values: Floats) -> Axis:
    """Logarithmic once a linear scale would flatten the start."""
    return Axis("log scale", log=True) if values.max() > _LOG_SCALE_FROM * values[0] else Axis()


def _regions(assessment: Assessment) -> list[Region]:
    windows, first = [one.stretch.window for one in assessment.periods], assessment.portfolio.span.start
    regions = [
        Region(window.start - first, window.stop - first, f"fold {k}", "shaded" if k % 2 else "plain")
        for k, window in enumerate(windows if len(windows) > 1 else ())
    ]
    if assessment.judged.start > first:
        regions.append(
            Region(0, assessment.judged.start - first, f"{assessment.seen}: not judged", "excluded")
        )
    return regions


def _positions(target: Floats, x: Axis, regions: list[Region]) -> Chart:
    """Long and short exposure, each averaged over the bars that share a column of the chart."""
    starts = np.unique(np.linspace(0, len(target), _POSITION_COLUMNS, endpoint=False).astype(np.intp))
    widths = np.diff(starts, append=len(target))
    edges = np.column_stack((starts, starts + 0.999 * widths)).ravel()
    sides = (("Short", "loss", np.minimum(target, 0)), ("Long", "gain", np.maximum(target, 0)))
    bands = [
        Band(np.repeat(np.add.reduceat(side, starts) / widths, 2), edges, name, style)
        for name, style, side in sides
    ]
    averaged = f", each side averaged over about {widths.mean():,.0f} bars" if widths.mean() > 1.5 else ""
    return Chart(bands, "Target exposure", x, Axis(f"position over equity{averaged}"), regions, height=170)


def table_sections(summary: dict[str, Any]) -> list[Section]:
    """The statistics, the stress figures, and the results by fold and by seed."""
    left_out = summary["test"]["bars_left_out"]
    scope = f" The first {formats.plural(left_out, 'bar')} of the charts are left out." if left_out else ""
    ridge = " Ridge is a linear model on the agent's features."
    judged = [
        Section(
            "Statistics",
            "All on the same bars and ledger, net of costs, and annualised by "
            f"{formats.count(summary['test']['bars_per_year'])} bars a year. The agent's trades are those "
            "of all its seeds."
            f"{ridge if 'ridge' in summary['baselines'] else ''}{scope}",
            [tables.comparison(summary)],
        ),
        Section(
            "Stress and limits",
            "The same decisions on worse terms, and how often the account's limits overruled the agent.",
            [Grid([tables.stress(summary), tables.limits(summary)])],
        ),
    ]
    by_fold = [tables.by_fold(summary)] if len(summary["folds"]) > 1 else []
    by_seed = [tables.by_seed(summary)] if summary["test"]["bars"] and summary["seeds"] else []
    spread = Section(
        "Consistency",
        "An edge should not rest on one stretch of bars or one seed. Seeds share one market, so their "
        "agreement shows that training is stable, not that the edge is real.",
        [*by_fold, *by_seed],
    )
    return [*(judged if summary["test"]["bars"] else []), *([spread] if spread.pieces else [])]


def _run_section(facts: Mapping[str, object], settings: Mapping[str, object]) -> list[Section]:
    pieces = [
        Table((), [[name, str(value)] for name, value in values.items()], labels=2, folded=caption)
        for values, caption in ((facts, ""), (settings, "Settings"))
        if values
    ]
    return [Section("The run", "", pieces)] if pieces else []
