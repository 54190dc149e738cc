"""An explanation's report: the cause first, then a picture for each kind of study."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from agent.config.model_kinds import TRAINED_KINDS
from agent.evaluation.findings import T_NEEDED
from agent.io import formats
from agent.io.formats import period
from agent.report.axes import Axis
from agent.report.charts import HALF, Band, Chart, Dots, Line, Ranking, Series
from agent.report.page import Grid, Page, Piece, Section, Table, Tile, with_symbol
from agent.report.sentences.conclusion import Conclusion
from agent.report.sentences.verdict import t_text

Summary = Mapping[str, Any]
Rows = Sequence[Mapping[str, Any]]  # of studies

_HEIGHT = 240


def report_html(summary: Summary, conclusion: Conclusion) -> str:
    judged = summary["judged"]
    span = period(judged["first_timestamp"], judged["last_timestamp"])
    bars = formats.plural(judged["bars"], "bar")
    parts = [_costs, _shuffles, _planted]
    parts += [_steps] * (not TRAINED_KINDS.isdisjoint(summary["run"]["kinds"]))
    parts += [_left_out] * bool(summary["families"]) + [_behaviour]
    return Page(
        title=with_symbol(summary["data"], summary["symbols"]),
        subtitle=f"Why the verdict was {summary['run']['verdict']}, on {bars} from {span}",
        verdict=summary["cause"],
        heading=conclusion.heading,
        sentence=conclusion.body,
        advice=summary["advice"],
        tiles=_tiles(summary),
        notes=[*summary["warnings"], *summary["notes"]],
        sections=[part(summary) for part in parts],
    ).html()


def _tiles(summary: Summary) -> list[Tile]:
    run, dearest, weakest = summary["run"], summary["tradable_up_to_bps"], summary["weakest_found"]
    retrained = formats.number(summary["retrained"]["sharpe"])
    return [
        Tile("The run's Sharpe ratio", formats.number(run["sharpe"]), f"{retrained} as retrained here"),
        Tile(
            "p-value",
            formats.number(summary["p_value"]),
            f"against {len(summary['shuffles'])} shuffled copies",
        ),
        Tile(
            "Highest cost with an edge",
            "none" if dearest is None else formats.basis_points(dearest),
            f"the run paid {formats.basis_points(run['cost_bps'])}",
        ),
        Tile(
            "Weakest planted edge found",
            "none" if weakest is None else f"{weakest:g}",
            "as a yearly Sharpe ratio",
        ),
    ]


def _costs(summary: Summary) -> Section:
    rows = summary["costs"]
    labels = [formats.basis_points(row["cost_bps"]) for row in rows]
    own = max(k for k, row in enumerate(rows) if row["cost_bps"] == summary["run"]["cost_bps"])
    cells = [
        [label, ", ".join(map(str, row["intervals"])), *_cells(row)]
        for label, row in zip(labels, rows, strict=True)
    ]
    return Section(
        "At what cost would it be tradable?",
        "The study, retrained at each cost of an order. Fees, slippage, spreads and carry shrink or grow "
        "together, and each level chooses how many bars lie between its decisions. Where costs vary, a level "
        "goes by their mean. The run's own is in bold.",
        [
            Grid(
                [
                    _ladder(rows, range(len(rows)), labels, "cost of an order"),
                    Table(["Cost", "Intervals", *_HEADERS], cells, labels=2, strong=[own]),
                ]
            )
        ],
    )


def _shuffles(summary: Summary) -> Section:
    real, copies = summary["retrained"]["sharpe"], [row["sharpe"] for row in summary["shuffles"]]
    ratios = np.array([*copies, real], float)  # the real bars go below their equals
    ranks = np.lexsort((-np.arange(len(ratios)), np.nan_to_num(ratios, nan=-np.inf))).argsort() + 1
    dots = [Dots(ratios[:-1], ranks[:-1], "Shuffled", "second"), Dots(ratios[-1:], ranks[-1:], "Real bars")]
    x = Axis("from the worst to the best", 0.5, len(ratios) + 0.5, ticks=[])
    rows = [
        ["Real bars' Sharpe ratio", formats.number(real)],
        ["Best copy's", formats.number(max((one for one in copies if one is not None), default=None))],
        ["Copies that did as well", f"{len(ratios) - ranks[-1]} of {len(copies)}"],
        ["Copies that showed an edge", f"{sum(row['edge'] for row in summary['shuffles'])} of {len(copies)}"],
        ["p-value", formats.number(summary["p_value"])],
    ]
    return Section(
        "Could it be luck?",
        "The same study on copies of the bars in which moves are mirrored at random. They keep their "
        "drift, their spells of volatility and their links to each other, and hold nothing to find. The "
        "p-value is the real bars' place among them, so it is at best 0.05.",
        [Grid([_chart(dots, x), Table((), rows, strong=[len(rows) - 1])])],
    )


def _planted(summary: Summary) -> Section:
    rows = summary["planted"]
    strengths = sorted({row["planted_sharpe"] for row in rows})
    cells = []
    for sharpe in strengths:
        own = [row for row in rows if row["planted_sharpe"] == sharpe]
        reached = np.median([-np.inf if row["sharpe"] is None else row["sharpe"] for row in own])
        cells.append(
            [f"{sharpe:g}", formats.number(reached), f"{sum(row['edge'] for row in own)} of {len(own)}"]
        )
    places = [strengths.index(row["planted_sharpe"]) for row in rows]
    x = _places([row[0] for row in cells], "planted Sharpe ratio")
    chart = _chart([Line(strengths, name="Planted", style="faint"), *_verdicts(rows, places)], x)
    return Section(
        "How strong must an edge be to be found here?",
        "The study on your bars with a trend planted in them, which fades over "
        f"{summary['planted_memory_bars']} bars. Its strength is the yearly Sharpe ratio, after your costs, "
        "of a rule that knows the trend. Each is planted in shuffled copies too, and counts as found if "
        "most tries find it.",
        [Grid([chart, Table(["Planted", "Reached (median)", "Found"], cells)])],
    )


def _steps(summary: Summary) -> Section:
    rows = summary["steps"]
    labels = [formats.count(row["steps"]) for row in rows]
    cells = [[label, *_cells(row)] for label, row in zip(labels, rows, strict=True)]
    tried = "" if len(rows) > 1 else " More were not tried."
    return Section(
        "Would more training help?",
        f"The run had {formats.count(summary['run']['steps'])} steps a member.{tried}",
        [
            Grid(
                [
                    _ladder(rows, range(len(rows)), labels, "steps a member"),
                    Table(["Steps", *_HEADERS], cells),
                ]
            )
        ],
    )


def _left_out(summary: Summary) -> Section:
    rows = [
        (label.format(name), own["gain"] or 0, f"{formats.number(own['gain'])} (t = {_t(own['t'])})")
        for label, gains in (("{} (yours)", summary["features"]), ("{}", summary["families"]))
        for name, own in sorted(gains.items(), key=lambda pair: -(pair[1]["gain"] or 0))
    ]
    return Section(
        "Which inputs help?",
        "The study, retrained without each of your columns and formulas, and each family of built-in "
        f"features. The t is of the difference on the same bars. Under {T_NEEDED:g} it may well be luck, and "
        "among many inputs one may pass that by luck too. Inputs that say the same cover for each other.",
        [Ranking(rows, "The Sharpe ratio that each adds")],
    )


def _behaviour(summary: Summary) -> Section:
    policy, holding = summary["policy"], summary["policy"]["holding"]
    pieces: list[Piece] = [_response(own) for own in policy["responses"]]
    if policy["leans_on"]:
        shares = [(own["feature"], own["share"], formats.percent(own["share"])) for own in policy["leans_on"]]
        pieces.append(Ranking(shares, "What the model leans on"))
        text = (
            "The run's own tested positions, where 1 is the largest that it took, against the two features "
            "that its model leans on most. Leaning is how far the model's forecast moves when that feature "
            "alone is shuffled."
        )
    else:
        text = "The run has no model, or one that heeds no feature."
    if holding["trades"]:
        lengths = [
            (
                f"{own['from']:,} to {own['to']:,}" if own["to"] > 1 else "1",
                own["trades"],
                f"{own['trades']:,}",
            )
            for own in holding["lengths"]
        ]
        pieces.append(Ranking(lengths, "Trades, by the bars that they lasted"))
        trades, median = (
            formats.plural(holding["trades"], "trade"),
            formats.plural(holding["median_bars"], "bar"),
        )
        text += f" It made {trades}, and the median one lasted {median}."
    else:
        text += " It made no trades on these bars."
    return Section("What does the model do?", text, [Grid(pieces)])


def _response(own: Mapping[str, Any]) -> Chart:
    band = Band(own["high"], own["values"], "Middle half", "faint", own["low"])
    series, title = [band, Line(own["position"], own["values"], "Mean")], f"Position against {own['feature']}"
    x, y = Axis(own["feature"][:40]), Axis(low=-1, high=1)
    return Chart(series, title, x, y, levels=[(0.0, "")], width=HALF, height=_HEIGHT)


_HEADERS = ("Sharpe", "t net", "t timing", "Edge")


def _cells(row: Mapping[str, Any]) -> list[str]:
    return [
        formats.number(row["sharpe"]),
        _t(row["t_net"]),
        _t(row["t_timing"]),
        "yes" if row["edge"] else "no",
    ]


def _t(t: float | None) -> str:
    return formats.MISSING if t is None else t_text(t)


def _ladder(rows: Rows, places: Sequence[int], labels: Sequence[str], title: str) -> Chart:
    line = Line(np.array([row["sharpe"] for row in rows], float), style="faint")
    return _chart([line, *_verdicts(rows, places)], _places(labels, title))


def _places(labels: Sequence[str], title: str) -> Axis:
    return Axis(title, -0.5, len(labels) - 0.5, ticks=list(enumerate(labels)))


def _verdicts(rows: Rows, places: Sequence[int]) -> list[Series]:
    ratios, edges = np.array([row["sharpe"] for row in rows], float), np.array([row["edge"] for row in rows])
    kinds = ((~edges, "No edge", "second"), (edges, "Edge", "gain"))
    return [Dots(ratios[own], np.array(places)[own], name, style) for own, name, style in kinds if own.any()]


def _chart(series: Sequence[Series], x: Axis) -> Chart:
    return Chart(series, "Sharpe ratio on the test bars", x, levels=[(0.0, "")], width=HALF, height=_HEIGHT)
