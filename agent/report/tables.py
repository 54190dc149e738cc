"""A summary's figures as tables of text, for the report, the terminal and notebooks."""

from collections.abc import Callable, Mapping
from typing import Any

from rich.cells import cell_len

from agent.evaluation.statistics import CONFIDENCE
from agent.io import formats
from agent.io.progress import printable
from agent.report.page import Table

Figures = dict[str, Any]

_NAMES = {
    "equal_risk_long": "Equal-risk long",
    "mlp": "MLP",
    "forecast": "Your forecast",
    "weights": "Your weights",
}
ABOUT = {
    "ridge": "Ridge is a linear model on the same features.",
    "policy": "Policy is the same agent trading its own discrete actions.",
    "equal_risk_long": "Equal-risk long holds every instrument.",
    "momentum": "Momentum follows each instrument's trend over about a year.",
    "mlp": "The MLP is a small neural network.",
}
_OPEN_ROWS = 16  # a longer table starts closed
_MOST_ROWS = 1000


def ruin_caution(summary: Mapping[str, Any]) -> str:
    """For the end of a paragraph on mean returns."""
    return " The account was ruined, which these averages hide." * summary["account"]["ruined"]


def baseline_name(key: str) -> str:
    return _NAMES.get(key, key.replace("_", " ").capitalize())


def model_name(summary: Mapping[str, Any]) -> str:
    """What the account that was judged is called beside its baselines."""
    return " + ".join(map(baseline_name, summary.get("model", "agent").split(",")))


def interval(figures: Figures) -> str:
    """An interval with no ends, or no width, is shown as missing."""
    if figures["sharpe_low"] == figures["sharpe_high"]:
        return formats.MISSING
    return f"{formats.number(figures['sharpe_low'])} to {formats.number(figures['sharpe_high'])}"


def interval_detail(figures: Figures) -> str:
    """For a tile, under the Sharpe ratio."""
    if interval(figures) == formats.MISSING:
        return "it never traded" if figures["time_in_market"] == 0 else "no interval"
    return f"{CONFIDENCE:.0%}: {interval(figures)}"


def _cell(key: str, show: Callable[[Any], str]) -> Callable[[Figures], str]:
    return lambda figures: show(figures[key])


_COLUMNS: dict[str, Callable[[Figures], str]] = {
    "Verdict": lambda figures: figures.get("verdict", formats.MISSING),
    "Return": _cell("total_return", formats.gain),
    "A year": _cell("annual_return", formats.gain),
    "Volatility": _cell("annual_volatility", formats.percent),
    "Sharpe": _cell("sharpe", formats.number),
    f"{CONFIDENCE:.0%} interval": interval,
    "Information ratio": _cell("information_ratio", formats.number),
    "Sortino": _cell("sortino", formats.number),
    "Drawdown": _cell("max_drawdown", formats.percent),
    "Turnover a year": _cell(
        "turnover", lambda turns: formats.number(turns, 0 if (turns or 0) >= 100 else 1)
    ),
    "In market": _cell("time_in_market", formats.percent),
    "Mean exposure": _cell("mean_exposure", formats.number),
    "Trades": _cell("trades", formats.count),
    "Won": lambda figures: formats.percent(figures["win_rate"] if figures["trades"] else None),
    "Bars a trade": _cell("mean_trade_bars", lambda bars: formats.number(bars, 0 if bars >= 100 else 1)),
}
_BRIEF = ("Return", "Sharpe", "Drawdown")
_BREAKDOWN = (*_BRIEF, "In market", "Mean exposure", "Trades", "Won")
_FIRST = ("Verdict", "Return", "Sharpe", f"{CONFIDENCE:.0%} interval", "Drawdown")  # as a phone shows them
_COMPARED = (
    *_FIRST,
    *(
        name
        for name in _COLUMNS
        if name not in (*_FIRST, "Mean exposure", "Bars a trade", "Information ratio")
    ),
)


def _cells(figures: Figures, columns: tuple[str, ...]) -> list[str]:
    return [_COLUMNS[name](figures) for name in columns]


def _relative(summary: Figures) -> tuple[str, ...]:
    return ("Information ratio",) if summary.get("benchmark") else ()


def comparison(summary: Figures, columns: tuple[str, ...] = _COMPARED) -> Table:
    """The model beside its baselines."""
    results = {model_name(summary): summary["test"] | {"verdict": summary["verdict"]}} | {
        baseline_name(name): figures for name, figures in summary["baselines"].items()
    }
    if relative := _relative(summary):  # in place of two others, or the table would outgrow the page
        rest = (name for name in columns[1:] if name not in ("Sortino", "In market"))
        columns = (columns[0], *relative, *rest)
    rows = [[name, *_cells(figures, columns)] for name, figures in results.items()]
    return Table(["", *columns], rows, labels=2, strong=[0])


def headline(summary: Figures) -> Table:
    """`comparison`, narrow enough for a terminal."""
    return comparison(summary, (*_FIRST, "Trades"))


def stress(summary: Figures) -> Table:
    results = {
        "As tested": summary["test"],
        "Before costs": summary["stress"]["before_costs"],
        "Double cost": summary["stress"]["double_cost"],
        "Orders one bar late": summary["stress"]["one_bar_late"],
    }
    columns = (*_BRIEF, *_relative(summary))
    rows = [[name, *_cells(figures, columns)] for name, figures in results.items()]
    return Table(["Terms", *columns], rows, strong=[0])


def limits(summary: Figures) -> Table:
    shares = summary["limits"]
    rows = [
        ["Kelly cap below the maximum", f"{formats.percent(shares['kelly_cap'])} of trades"],
        ["Kelly cap set by its warm-up", f"{formats.percent(shares['kelly_warm_up'])} of trades"],
        ["Cooldown forcing Hold", f"{formats.percent(shares['cooldown'])} of bars"],
        ["Stop closing a trade", formats.plural(shares["stops"], "time")],
    ]
    return Table(["Limit", "How often"], rows)


def by_fold(summary: Figures) -> Table:
    rows = [
        [
            _fold_name(fold),
            *_cells(fold, _BREAKDOWN),
            formats.period(fold["first_timestamp"], fold["last_timestamp"]),
        ]
        for fold in summary["folds"]
    ]
    return breakdown("By fold", ["Fold", *_BREAKDOWN, "Test bars"], rows, labels=1)


def _fold_name(fold: Figures) -> str:
    if fold["judged_bars"] == fold["bars"]:
        return str(fold["fold"])
    return f"{fold['fold']} ({'partly' if fold['judged_bars'] else 'not'} judged)"


def fold_label(fold: int, tested: int) -> str:
    """The fold after the tested ones gives the final model."""
    return str(fold) if fold < tested else f"{fold} (final model)"


def by_seed(summary: Figures) -> Table:
    columns = (*_BREAKDOWN, "Bars a trade")
    rows = [[str(seed["seed"]), *_cells(seed, columns)] for seed in summary["seeds"]]
    return breakdown("By seed", ["Seed", *columns], rows, labels=1)


def breakdown(
    title: str, headers: list[str], rows: list[list[str]], labels: int, open_rows: int = _OPEN_ROWS
) -> Table:
    """A table of any length. A long one starts closed, and a very long one is cut short."""
    if len(rows) <= open_rows:
        return Table(headers, rows, title, labels)
    shown = formats.plural(len(rows), "row")
    if len(rows) > _MOST_ROWS:
        shown = f"the first {_MOST_ROWS:,}; summary.json has all"
    return Table(headers, rows[:_MOST_ROWS], labels=labels, folded=f"{title} ({shown})")


def plain_text(table: Table) -> str:
    """For a terminal. No cell is cut short."""
    lines = [[printable(cell) for cell in row] for row in (table.headers, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(cell: str, column: int) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return cell + gap if column < table.labels else gap + cell

    head, *rows = ("   ".join(map(padded, line, range(len(line)))).rstrip() for line in lines)
    return "\n".join([head, "─" * (sum(widths) + 3 * (len(widths) - 1)), *rows])
