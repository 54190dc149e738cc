"""The report's view of a portfolio: what each instrument and group earned, and what was held when."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from agent.dataset.bars import Floats
from agent.io import formats
from agent.io.progress import printable
from agent.report import tables
from agent.report.axes import Axis
from agent.report.charts import HALF, Chart, Heatmap, Line, Ranking
from agent.report.page import Grid, Piece, Section, Table

Instruments = Mapping[str, Mapping[str, Any]]

MAP_COLUMNS, _MAP_ROWS = 160, 80
_NAMED_ROWS = 40  # of a map that cannot show every instrument
_EACH_END = 8  # of a ranking


def instrument_section(summary: Mapping[str, Any]) -> Section:
    instruments = summary["instruments"]
    gains = {symbol: one["gain"] or 0.0 for symbol, one in instruments.items()}
    groups: dict[str, float] = {}
    for symbol, one in instruments.items():
        group = one["group"] or "No group"
        groups[group] = groups.get(group, 0.0) + gains[symbol]
    by_group: list[Piece] = [_ranking(groups, "Gain by group")] if len(groups) > 1 else []
    charts: list[Piece] = [
        _ranking(gains, "Gain by instrument"),
        Grid([_concentration(list(gains.values())), *by_group], 1),
    ]
    text = (
        "An instrument's gain is its part of the account's net return in a year, interest aside. "
        f"{sum(gain > 0 for gain in gains.values()):,} of the {len(gains):,} gained. If the sum leaps "
        "with the first few and then stays level, those few carry the result."
    )
    return Section(
        "The instruments", text + tables.ruin_caution(summary), [Grid(charts), _table(instruments)]
    )


def left_out_section(left_out: Mapping[str, str]) -> Section:
    rows = [[printable(symbol), why] for symbol, why in left_out.items()]
    text = "Neither the model nor the baselines traded these."
    return Section("Left out", text, [tables.breakdown("Instruments left out", ["Symbol", "Why"], rows, 2)])


def exposure_map(instruments: Instruments, exposure: Floats, x: Axis) -> Heatmap:
    """exposure: [instruments, columns]. Each row has its own scale, as calm instruments are held larger.

    Those that were never held share the last row, with any for which there is no room.
    """
    symbols, facts = list(instruments), list(instruments.values())
    order, detail = np.flatnonzero(exposure.any(1)).tolist(), "each row is shaded against its own largest"
    if len(order) > _MAP_ROWS:
        order = sorted(order, key=lambda k: -abs(facts[k]["gain"] or 0.0))[:_NAMED_ROWS]
        detail = f"the {len(order)} with the largest gain or loss; {detail}"
    order.sort(key=lambda k: (facts[k]["group"] or "", k))
    rows, labels = exposure[order], [printable(symbols[k]) for k in order]
    if rest := len(symbols) - len(order):
        rows = np.vstack((rows, np.delete(exposure, order, 0).sum(0)))
        labels.append(formats.plural(rest, "other"))
    largest = np.abs(rows).max(1, keepdims=True)
    shares = np.divide(rows, largest, out=np.zeros_like(rows), where=largest > 0)
    return Heatmap(shares, labels, "Exposure by instrument", x, ("Long", "Short"), detail)


def _ranking(gains: Mapping[str, float], title: str) -> Ranking:
    ranked = sorted(gains.items(), key=lambda pair: -pair[1])
    if len(ranked) > 2 * _EACH_END + 1:
        middle = [gain for _, gain in ranked[_EACH_END:-_EACH_END]]
        ranked[_EACH_END:-_EACH_END] = [(f"Mean of {len(middle):,} others", float(np.mean(middle)))]
    return Ranking([(printable(name), gain, formats.gain(gain)) for name, gain in ranked], title)


def _concentration(gains: list[float]) -> Chart:
    sums = np.cumsum([0.0, *sorted(gains, reverse=True)])
    x = Axis("instruments, from the best", 0, len(gains), label=lambda n: f"{n:,.0f}" * (n == round(n)))
    y = Axis(label=lambda share: f"{100 * share:z.4g}%")
    return Chart([Line(sums)], "Gain, summed", x, y, levels=[(sums[-1], "")], width=HALF, height=220)


def _table(instruments: Instruments) -> Table:
    fills = Counter(one["fill"] for one in instruments.values())
    columns = {
        "Group": lambda one: printable(one["group"] or ""),
        "Fill": lambda one: one["fill"] if len(fills) > 1 else "",
        "Doubts": lambda one: ", ".join(one["doubts"]),
    }
    labels = {name: cell for name, cell in columns.items() if any(map(cell, instruments.values()))}
    rows = [
        [
            *(printable(symbol), *(cell(one) for cell in labels.values())),
            *(formats.gain(one["gain"]), formats.number(one["sharpe"]), formats.number(one["mean_size"], 3)),
            *(formats.count(one["trades"]), formats.count(one["tested_bars"])),
            *(one["first_timestamp"][:10], one["last_timestamp"][:10]),
        ]
        for symbol, one in sorted(instruments.items(), key=lambda pair: -(pair[1]["gain"] or 0.0))
    ]
    headers = [
        "Symbol",
        *labels,
        "Gain",
        "Sharpe",
        "Mean size",
        "Trades",
        "Tested bars",
        "First bar",
        "Last bar",
    ]
    return tables.breakdown("Each instrument", headers, rows, 1 + len(labels))
