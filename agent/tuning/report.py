"""A sweep's report: the verdict on the sealed bars, then the trials and which settings mattered."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from agent.io import formats
from agent.report import tables
from agent.report.axes import Axis, bar_axis
from agent.report.charts import THIRD, Chart, Dots, Line, Ranking, Series
from agent.report.page import Grid, Page, Piece, Section, Table, Tile, with_symbol
from agent.report.sentences.verdict import t_text
from agent.tuning.space import Interval, Parameter
from agent.tuning.summary import CONFIDENT, setting_text, which_trial

Summary = Mapping[str, Any]

TOP_ROWS, MOST_ROWS = 10, 2000
LABEL, MOST_LABELS = 10, 4  # characters in a label of a chart of choices, and how many fit


def report_html(
    summary: Summary,
    trials: pd.DataFrame,
    parameters: Mapping[str, Parameter],
    sealed: Mapping[int, Mapping[str, Any]],
) -> str:
    """trials: what trials.csv holds. sealed: `sealed_task`'s results by trial number."""
    data = summary["data"]
    subtitle = (
        f"A {summary['method']} sweep of {formats.plural(summary['trials'], 'trial')} on the bars up to "
        f"{formats.period(data['last_bar_tuned_on'])}, with the last {data['sealed_bars']:,} sealed"
    )
    sections = [_sealed(summary, sealed), _trials(summary, trials)]
    if parameters:
        sections.append(_settings(summary, trials, parameters))
    winner = sealed[summary["winner"]["trial"]]
    heading, body = winner["conclusion"]
    return Page(
        title=with_symbol(data["name"], list(winner["summary"]["instruments"])),
        subtitle=subtitle,
        verdict=summary["verdict"],
        heading=heading,
        sentence=f"{body} {which_trial(summary, summary['trials'])}",
        tiles=_tiles(summary),
        notes=[*summary["warnings"], *summary["notes"]],
        opening=sections[:1],
        sections=sections[1:],
        blocking=winner["summary"].get("findings", {}).get("blocking_doubt"),
        doubts=summary["doubts"],
    ).html()


def _tiles(summary: Summary) -> list[Tile]:
    winner, defaults = summary["winner"], summary["defaults"]
    ours, theirs = winner["sealed"]["test"], defaults["sealed"]["test"]
    return [
        Tile("Winner, sealed Sharpe", formats.number(ours["sharpe"]), tables.interval_detail(ours)),
        Tile("Defaults, sealed Sharpe", formats.number(theirs["sharpe"]), tables.interval_detail(theirs)),
        Tile(
            "Winner's objective",
            formats.number(winner["objective"]),
            f"defaults: {formats.number(defaults['objective'])}",
        ),
        Tile("Best by luck", formats.number(summary["best_by_luck"]), "if no trial had skill"),
        Tile("Deflated Sharpe", formats.number(summary["deflated_sharpe"]), f"convincing from {CONFIDENT:g}"),
    ]


def _sealed(summary: Summary, sealed: Mapping[int, Mapping[str, Any]]) -> Section:
    winner, defaults = summary["winner"], summary["defaults"]
    curves = sealed[winner["trial"]]["curves"]
    shown = {f"Winner (trial {winner['trial']})": winner} if winner["trial"] else {}
    rows = [_sealed_row(name, entry["sealed"]) for name, entry in (shown | {"Defaults": defaults}).items()]
    headers = ["", "Verdict", "Return", "Sharpe", "Drawdown", "Trades", "t of net returns", "t of timing"]
    pieces: list[Piece] = [Table(headers, rows, labels=2, strong=[0])]
    if curves["time"]:
        lines = [
            Line(curves["buy_and_hold"], name="Buy and hold", style="second"),
            Line(sealed[0]["curves"]["agent"], name="Defaults", style="third" if shown else "main"),
            *(Line(curves["agent"], name=name) for name in shown),
        ]
        pieces.insert(0, Chart(lines, "Equity", bar_axis(np.array(curves["time"])), levels=[(1.0, "")]))
    text = "No trial saw these bars. The winner and the defaults met them after the choice was made."
    return Section("The sealed bars", text, pieces)


def _sealed_row(name: str, result: Summary) -> list[str]:
    test, evidence = result["test"], result["evidence"]
    return [
        *(name, result["verdict"], formats.gain(test["total_return"]), formats.number(test["sharpe"])),
        *(formats.percent(test["max_drawdown"]), formats.count(test["trades"])),
        *(t_text(evidence["t_net"]), t_text(evidence["t_timing"])),
    ]


def _trials(summary: Summary, trials: pd.DataFrame) -> Section:
    leader = Line(trials["objective"].cummax().ffill(), trials["trial"], "Best so far", "second")
    whole = Axis("trial", label=lambda number: f"{number:,.0f}" if number == round(number) else "")
    levels = [(summary["best_by_luck"], "best by luck")]
    chart = Chart([leader, *_dots(summary, trials, "trial", named=True)], "Objective", whole, levels=levels)
    ranked = trials.sort_values("objective", ascending=False, kind="stable")
    headers = ["Trial", "Objective", "In market", *summary["winner"]["settings"]]
    rows = [_trial_row(summary, row) for row in ranked[:MOST_ROWS].to_dict("records")]
    pieces: list[Piece] = [chart, Table(headers, rows[:TOP_ROWS], "The best trials", strong=[0])]
    if len(rows) > TOP_ROWS:
        caption = "All trials" if len(trials) <= MOST_ROWS else f"The best {MOST_ROWS:,}; trials.csv has all"
        pieces.append(Table(headers, rows, folded=caption))
    failed = trials[trials["state"] == "failed"][:MOST_ROWS]
    if len(failed):
        reasons = [[str(number), why] for number, why in zip(failed["trial"], failed["error"], strict=True)]
        pieces.append(Table(["Trial", "Why"], reasons, labels=2, folded="Failed trials"))
    text = (
        "A trial's objective is its walk-forward Sharpe ratio before the sealed bars. The best of many is "
        "flattered by luck, so it is no forecast. An agent that stays in cash scores 0."
    )
    return Section("The trials", text, pieces)


def _trial_row(summary: Summary, row: Mapping[str, Any]) -> list[str]:
    return [
        str(row["trial"]) if row["trial"] else "0 (defaults)",
        formats.number(row["objective"]),
        formats.percent(row["time_in_market"]),
        *(setting_text(row[key]) for key in summary["winner"]["settings"]),
    ]


def _dots(summary: Summary, trials: pd.DataFrame, x: str, named: bool = False) -> list[Series]:
    kinds = (
        ("Trials", "faint", trials),
        ("Winner", "main", trials[trials["trial"] == summary["winner"]["trial"]]),
        ("Defaults", "third", trials[:1]),
    )
    return [Dots(rows["objective"], rows[x], name if named else "", style) for name, style, rows in kinds]


def _setting_chart(summary: Summary, trials: pd.DataFrame, key: str, parameter: Parameter) -> Chart:
    if pd.api.types.is_numeric_dtype(trials[key]):
        x = Axis(log=isinstance(parameter, Interval) and parameter.log and bool((trials[key] > 0).all()))
    else:
        places, values = pd.factorize(trials[key])
        ticks = [(k, setting_text(value)[:LABEL]) for k, value in enumerate(values)]
        x = Axis("", -0.5, len(ticks) - 0.5, ticks=ticks[:: -(-len(ticks) // MOST_LABELS)])
        trials = trials.assign(**{key: places})
    return Chart(_dots(summary, trials, key), key, x, width=THIRD, height=180)


def _settings(summary: Summary, trials: pd.DataFrame, parameters: Mapping[str, Parameter]) -> Section:
    effects: Sequence[Mapping[str, Any]] = summary["importance"]
    bars = [
        (
            row["setting"],
            row["share"],
            f"{row['share']:.0%}, {'mattered' if row['mattered'] else 'could be chance'}",
        )
        for row in effects
    ]
    charts = [_setting_chart(summary, trials, row["setting"], parameters[row["setting"]]) for row in effects]
    text = (
        "A bar is the share of the differences in rank between trials that only this setting explains. "
        "Settings that matter only in combination do not show."
    )
    ranking = Ranking(bars, "Share explained")
    return Section("Which settings mattered", text, [ranking, Grid(charts, 3)])
