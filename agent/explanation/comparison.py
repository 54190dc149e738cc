"""`compare`: how several runs or backtests differ in their settings, and whether their results do."""

import math
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from agent.dataset.bars import iso_stamps
from agent.dataset.reader.table import listed
from agent.errors import RunError
from agent.evaluation.paired import holm, sharpe_difference
from agent.evaluation.statistics import CONFIDENCE, bars_per_year, drawdown, sharpe_per_bar
from agent.explanation import comparison_report as report
from agent.explanation.shared_bars import SharedBars, shared_bars
from agent.io import formats
from agent.io.folder import RECORD, RUN_FILES, SUMMARY, SUMMARY_FORMAT, claim, refuse_overwrite
from agent.io.outputs import csv_bytes, moments, plain
from agent.io.progress import printable
from agent.io.storage import json_files, write_files
from agent.ledger.curve import MOST_GROWTH
from agent.report.charts import STYLES, Picture
from agent.report.page import Table
from agent.report.printout import Printout
from agent.study.record import Record
from agent.study.result import Result, origin_of
from agent.version import __version__

MOST_RUNS = len(STYLES)
CURVES = "curves.csv"
_UNIMPORTANT = ("train.device", "wandb.")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printout):
    """summary and curves: what summary.json and curves.csv hold. folder: where they are, if anywhere."""

    summary: dict[str, Any]
    curves: pd.DataFrame
    folder: Path | None

    def plot(self) -> Picture:
        """The curves together. A notebook shows it, and its `save(path)` writes it as SVG."""
        return report.chart(self.curves).picture()

    def _tables(self) -> list[Table]:
        return report.tables_of(self.summary)

    def _chart(self) -> Markup:
        return Markup(self.plot().svg)


def compare_results(results: Sequence[Result], out: Path | None) -> Comparison:
    """Each result is tested against the first."""
    if not 2 <= len(results) <= MOST_RUNS:
        raise RunError(f"compare takes 2 to {MOST_RUNS} runs or backtests, not {len(results):,}.")
    named = dict(zip(_names(results), results, strict=True))
    shared = shared_bars(named)
    runs = [_run(name, result, shared) for name, result in named.items()]
    differences = _differences(runs, shared)
    first, last = iso_stamps(shared.time[[0, -1]], shared.utc).tolist()
    summary = {
        "format": SUMMARY_FORMAT,
        "sentence": _sentence(runs, differences, len(shared.time)),
        "notes": _notes(named, runs, len(shared.time)),
        "bars": len(shared.time),
        "first_timestamp": first,
        "last_timestamp": last,
        "runs": runs,
        "differences": differences,
        "settings": _differing({name: _settings(result) for name, result in named.items()}),
        "version": __version__,
    }
    curves = pd.DataFrame({"timestamp": moments(shared.time, shared.utc), **shared.equity})
    comparison = Comparison(plain(summary), curves, out)
    if out is not None:
        page = report.report_html(comparison.summary, curves)
        files: dict[str, bytes | str] = {CURVES: csv_bytes(curves), "report.html": page}
        refuse_overwrite(out, (*RUN_FILES, CURVES))
        with claim(out):
            refuse_overwrite(out, (*RUN_FILES, CURVES))  # another process may have come first
            write_files(out, {**files, **json_files(SUMMARY, comparison.summary)})
    return comparison


def _names(results: Sequence[Result]) -> list[str]:
    """The fewest last parts of their paths that tell the folders apart, and failing that, numbers."""
    paths = [result.folder.resolve().parts if result.folder else ("backtest",) for result in results]
    depth = next(n for n in range(1, 1000) if len({path[-n:] for path in paths}) == len(set(paths)))
    names = [printable("/".join(path[-depth:])) for path in paths]
    taken = Counter([*names, "timestamp"])
    return [f"{name} ({k})" if taken[name] > 1 else name for k, name in enumerate(names, 1)]


def _run(name: str, result: Result, shared: SharedBars) -> dict[str, Any]:
    """Its figures on the shared bars. Past `MOST_GROWTH`, equity no longer gives the returns."""
    equity, yearly = shared.equity[name], bars_per_year(shared.time)
    ruined, outgrown = not equity[-1], result.equity["equity"].max() >= MOST_GROWTH
    return {
        "name": name,
        "verdict": result.verdict,
        "ruined": ruined,
        "total_return": None if outgrown and not ruined else equity[-1] - 1,
        "sharpe": None if ruined or outgrown else sharpe_per_bar(shared.excess[name]) * math.sqrt(yearly),
        "max_drawdown": drawdown(equity).max() if equity[0] else 1.0,
    }


def _differences(runs: Sequence[Mapping[str, Any]], shared: SharedBars) -> list[dict[str, Any]]:
    """A row for each later run that, like the first, has a Sharpe ratio."""
    first, scale = runs[0], math.sqrt(bars_per_year(shared.time))
    names = [run["name"] for run in runs[1:] if None not in (run["sharpe"], first["sharpe"])]
    tests = [sharpe_difference(shared.excess[name], shared.excess[first["name"]]) for name in names]
    return [
        {
            "run": name,
            "against": first["name"],
            "sharpe": test.value * scale,
            "sharpe_low": test.low * scale,
            "sharpe_high": test.high * scale,
            "t": test.t,
            "p_value": p_value,
        }
        for name, test, p_value in zip(names, tests, holm([test.p_value for test in tests]), strict=True)
    ]


def _sentence(runs: Sequence[Mapping[str, Any]], differences: Sequence[Mapping[str, Any]], bars: int) -> str:
    if not differences:
        lacking = ", ".join(run["name"] for run in runs if run["sharpe"] is None)
        return f"No test: an account that was ruined, or outgrew any market, has no Sharpe ratio ({lacking})."
    sharpes = {run["name"]: formats.number(run["sharpe"]) for run in runs}
    clear = [row for row in differences if row["p_value"] <= 1 - CONFIDENCE]
    told = clear or [min(differences, key=lambda row: -abs(row["t"]))]
    each = " and ".join(
        f"{sharpes[row['run']]} for {row['run']} ({report.p_text(row['p_value'])})" for row in told
    )
    figures = (
        f"on the {bars:,} bars that they share, the Sharpe ratio is {each}, against "
        f"{sharpes[runs[0]['name']]} for {runs[0]['name']}"
    )
    if clear:
        return f"A clear difference: {figures}."
    rest = ", and so could the others' differences" if len(differences) > 1 else ""
    return f"No clear difference: {figures}; that could be chance{rest}."


def _notes(results: Mapping[str, Result], runs: Sequence[Mapping[str, Any]], bars: int) -> list[str]:
    notes = []
    for run, (name, result) in zip(runs, results.items(), strict=True):
        if run["sharpe"] is None:
            notes.append(
                f"{name} {'was ruined' if run['ruined'] else 'outgrew any market'}, so it is not tested."
            )
        if kinds := [doubt["kind"] for doubt in result.summary["doubts"]]:
            notes.append(f"The bars of {name} are in doubt ({', '.join(kinds)}): read its own report first.")
        if not result.summary["findings"]["bars_checked"]:
            notes.append(f"{name} was made by isv-agent 0.1.0, which looked for no flaws in its bars.")
        if (own := result.summary["test"]["bars"]) > bars:
            notes.append(f"{name} was judged on {own:,} bars, so its own report has other figures.")
        if origin_of(result).config is None:
            notes.append(f"Of the settings of {name}, only the costs are known.")
    return [
        *notes,
        "The test is of these accounts, not of their settings: another --train.seed alone can differ too. "
        "Choosing by it uses up these bars, so confirm the choice on later ones.",
    ]


def _settings(result: Result) -> dict[str, Any]:
    summary, config = result.summary, origin_of(result).config
    settings = config.flat() if config else {f"market.{key}": cost for key, cost in summary["costs"].items()}
    if settings.get("market.terms") and result.folder and (record := Record.read(result.folder / RECORD)):
        # The same file may have been edited between the runs.
        settings["market.terms"] += f" ({zlib.crc32(repr(sorted(record.terms.items())).encode()):08x})"
    if data := summary.get("data"):
        return {"data": f"{data['name']} ({data['fingerprint'][:8]})"} | plain(settings)
    symbols = summary.get("instruments")  # all that a backtest keeps of its data
    return ({"symbols": listed(symbols)} if symbols else {}) | plain(settings)


def _differing(settings: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """By setting, then by run. A run whose value is unknown is absent."""
    differing = {}
    for key in dict.fromkeys(key for own in settings.values() for key in own):
        values = {name: own[key] for name, own in settings.items() if key in own}
        first = next(iter(values.values()))
        if not key.startswith(_UNIMPORTANT) and any(value != first for value in values.values()):
            differing[key] = values
    return differing
