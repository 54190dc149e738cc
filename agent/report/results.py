"""The report of an assessment: the verdict first, then the evidence for it."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

from agent.constants import BASIS_POINT
from agent.evaluation.assessment import Assessment
from agent.evaluation.findings import T_NEEDED, Command
from agent.evaluation.statistics import whole_bars_per_year
from agent.io import formats
from agent.ledger.curve import compounded
from agent.report import curves, tables
from agent.report.account import account_section
from agent.report.axes import Axis, bar_axis
from agent.report.charts import Chart, Line, Region, growth_axis
from agent.report.forecast import forecast_section
from agent.report.horizons import horizon_section
from agent.report.instruments import MAP_COLUMNS, exposure_map, instrument_section, left_out_section
from agent.report.monitoring import live_sections
from agent.report.page import Grid, Page, Piece, Section, Table, Tile, with_symbol
from agent.report.portfolio import portfolio_sections
from agent.report.sentences.advice import command_line
from agent.report.sentences.verdict import conclusion, t_text
from agent.report.training import training_sections

_FILLS = {"next_open": "the next open", "next_close": "the next close", "close": "the deciding close"}
_FILES = ("train.tries", "data.join", "data.members", "market.terms", "market.fx", "account.benchmark")
_NO_TEST = (
    "The final model, which predict and orders use, has no test of its own. These results come from "
    "the folds' models, which were trained in the same way on fewer bars."
)


def report_html(
    assessment: Assessment,
    summary: dict[str, Any],
    title: str,
    facts: Mapping[str, object] | None = None,
    settings: Mapping[str, object] | None = None,
    trains: bool = False,
) -> str:
    """The whole page. `title` names the data; `facts` and `settings` are listed at the end as they are.

    trains: it is a run, and not a backtest.
    """
    span, training = assessment.backtest.span, assessment.training
    notes = [*summary["warnings"], *summary["notes"], fill_note(summary), *_carry_note(summary)]
    equity, *sections = _result_sections(assessment, summary)
    sections += training_sections(assessment, training) if training else []
    subtitle = f"{formats.plural(len(span), 'bar')} from {formats.period(*assessment.ends(span))}"
    if trains:
        notes.append(_NO_TEST)
        subtitle = f"Walk-forward test on {subtitle}, in {formats.plural(len(summary['folds']), 'fold')}"
    if summary["seeds"]:
        subtitle += f", with {formats.plural(len(summary['seeds']), 'seed')}"
    (heading, body), advice = conclusion(assessment), summary["findings"]["advice"]
    return Page(
        title=with_symbol(title, list(summary["instruments"])),
        subtitle=subtitle,
        verdict=summary["verdict"],
        heading=heading,
        sentence=body,
        tiles=tiles(summary),
        opening=[equity, *live_sections(summary)],
        notes=notes,
        sections=sections + _run_section(facts or {}, settings or {}),
        doubts=summary["doubts"],
        blocking=summary["findings"]["blocking_doubt"],
        advice=advice["text"] if advice else "",
        command=command_line(Command(**advice["command"])) if advice else "",
    ).html()


def fill_note(summary: Mapping[str, Any]) -> str:
    fills = Counter(one["fill"] for one in summary["instruments"].values())
    if len(fills) == 1:
        return f"Orders fill at {_FILLS[summary['fill']]} (market.fill={summary['fill']})."
    each = (
        f"at {_FILLS[fill]} in {formats.plural(count, 'instrument')}" for fill, count in fills.most_common()
    )
    return f"Orders fill {', and '.join(each)}."


def _carry_note(summary: Mapping[str, Any]) -> list[str]:
    long, short = (100 * summary["costs"][name] for name in ("carry_long", "carry_short"))
    return [f"Carry costs {long:g}% a year long and {short:g}% short."] if long or short else []


def tiles(summary: dict[str, Any]) -> list[Tile]:
    test, evidence, account = summary["test"], summary["evidence"], summary["account"]
    if not test["bars"]:
        return []
    needed, ruined = f"an edge needs {T_NEEDED:g}", "it was ruined" * account["ruined"]
    yearly = (
        "too large to state"
        if test["total_return"] is None
        else f"{formats.gain(test['annual_return'])} a year"
    )
    paid = "it never traded"
    if test["turnover"]:  # spreads and each instrument's own terms are in this, and not in `costs`
        rate = (account["fees"] + account["spread"] + account["impact"]) / test["turnover"]
        paid = f"it paid {formats.basis_points(rate / BASIS_POINT)}"
    ratio = Tile("Sharpe ratio", formats.number(test["sharpe"]), ruined or tables.interval_detail(test))
    returns = "t of excess returns" if summary["benchmark"] else "t of net returns"
    if summary["benchmark"]:
        excess = f"{formats.gain(summary['benchmark']['excess_return'])} a year in excess"
        ratio = Tile("Information ratio", formats.number(test["information_ratio"]), ruined or excess)
    return [
        ratio,
        Tile("Total return", formats.gain(test["total_return"]), ruined or yearly),
        Tile("Worst drawdown", formats.percent(test["max_drawdown"]), "from a peak"),
        Tile(returns, t_text(evidence["t_net"]), "ruin is never an edge" if ruined else needed),
        Tile("t of timing", t_text(evidence["t_timing"]), "ruin is never an edge" if ruined else needed),
        Tile("Break-even cost", formats.basis_points(summary["stress"]["break_even_cost_bps"]), paid),
    ]


def _result_sections(assessment: Assessment, summary: dict[str, Any]) -> list[Section]:
    curve, dataset = assessment.backtest.curve, assessment.dataset
    x, regions = bar_axis(assessment.backtest.time), _regions(assessment)
    unlabelled = [Region(region.start, region.end, "", region.style) for region in regions]
    others = {name: baseline.curve.equity for name, baseline in assessment.baselines.items()}
    others |= {"benchmark": compounded(curve.benchmark)} if summary["benchmark"] else {}
    equity = [
        curves.equity_chart(curve.equity, others, x, regions, tables.model_name(summary)),
        curves.drawdown_chart(curve.equity, x, unlabelled),
    ]
    sections = [Section("Against the baselines", "", equity), _positions(assessment, summary, x, unlabelled)]
    if summary["forecast"]["rank_ic"] is not None:
        sections.insert(1, forecast_section(summary, assessment.skill.rank_ic_terms, x, unlabelled))
    if assessment.judged:
        yearly = whole_bars_per_year(assessment.judged_part(assessment.backtest), assessment.judged_time)
        sections += [*_statistics(summary, yearly), account_section(summary, curve, x, unlabelled)]
        sections += portfolio_sections(summary, assessment.backtest, x, unlabelled)
        sections += [instrument_section(summary)] if len(dataset.symbols) > 1 else []
        sections += (
            [horizon_section(summary, dataset.execution.bar_seconds)] if summary.get("intervals") else []
        )
    sections += [left_out_section(summary["left_out"])] if summary.get("left_out") else []
    return sections + _consistency(summary)


def _positions(assessment: Assessment, summary: dict[str, Any], x: Axis, regions: list[Region]) -> Section:
    target = assessment.backtest.holdings.target
    text = "What the account held. A level band is a position that was taken once and kept."
    pieces: list[Piece] = [curves.exposure_chart(target, x, regions)]
    if len(assessment.dataset.symbols) > 1:
        pieces.append(exposure_map(summary["instruments"], curves.averaged(target, MAP_COLUMNS)[0].T, x))
    else:
        close = assessment.dataset.bars.close[assessment.backtest.rows[:, 0]]
        pieces.insert(
            0, Chart([Line(close, style="second")], "Close", x, growth_axis(close), regions, height=200)
        )
    return Section("Positions", text, pieces)


def _regions(assessment: Assessment) -> list[Region]:
    windows, first = [spec.window.span for spec in assessment.backtest.specs], assessment.backtest.span.start
    regions = [
        Region(window.start - first, window.stop - first, f"fold {k}", "shaded" if k % 2 else "plain")
        for k, window in enumerate(windows if len(windows) > 1 else ())
    ]
    return regions + curves.unjudged(assessment.judged.start - first, f"{assessment.seen}: not judged")


def _statistics(summary: dict[str, Any], bars_a_year: float) -> list[Section]:
    """Closes that are hours apart count as one bar here, as they do in the ratios."""
    left_out = summary["test"]["bars_left_out"]
    text = [
        "All on the same bars, net of the same costs, and annualised by "
        f"{formats.count(bars_a_year)} bars a year.",
        *(tables.ABOUT[name] for name in summary["baselines"] if name in tables.ABOUT),
        *([f"The first {formats.plural(left_out, 'bar')} of the charts are left out."] if left_out else []),
    ]
    stress = Section("Stress", "The same decisions on other terms.", [Grid([tables.stress(summary)])])
    if any(summary["limits"][name] for name in ("kelly_cap", "cooldown", "stops")):
        stress = Section(
            "Stress and limits",
            "The same decisions on other terms, and how often a limit overruled them.",
            [Grid([tables.stress(summary), tables.limits(summary)])],
        )
    return [Section("Statistics", " ".join(text), [tables.comparison(summary)]), stress]


def _consistency(summary: dict[str, Any]) -> list[Section]:
    by_fold = [tables.by_fold(summary)] if len(summary["folds"]) > 1 else []
    by_seed = [tables.by_seed(summary)] if summary["test"]["bars"] and summary["seeds"] else []
    text = "An edge should not rest on one period."
    if by_seed:
        text += (
            " Nor on one seed, whose figures are those of an account that follows it alone. Seeds share one "
            "market, so their agreement shows that training is stable, not that the edge is real."
        )
    return [Section("Consistency", text, [*by_fold, *by_seed])] if by_fold or by_seed else []


def _run_section(facts: Mapping[str, object], settings: Mapping[str, object]) -> list[Section]:
    pieces = [
        Table((), [[name, _shown(name, value)] for name, value in values.items()], labels=2, folded=caption)
        for values, caption in ((facts, ""), (settings, "Settings"))
        if values
    ]
    return [Section("The run", "", pieces)] if pieces else []


def _shown(name: str, value: Any) -> str:
    """A report gets shared and a path is private, so a file goes by its name."""
    if name in _FILES and value:
        value = [os.path.basename(path) for path in ([value] if isinstance(value, str) else value)]
    return formats.setting(value)
