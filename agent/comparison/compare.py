"""`compare` from end to end: its summary, its sentences and its files."""

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from agent.comparison import report
from agent.comparison.ranking import rank
from agent.comparison.shared_bars import shared_bars
from agent.config import Config
from agent.dataset.bars import iso_timestamps
from agent.dataset.reader.table import listed
from agent.errors import RunError
from agent.evaluation.findings import P_NEEDED
from agent.io import formats
from agent.io.folder import RECORD, RUN_FILES, SUMMARY, SUMMARY_FORMAT, claim, refuse_overwrite
from agent.io.outputs import as_datetimes, csv_bytes, plain
from agent.io.progress import printable
from agent.io.storage import json_files, write_files
from agent.report.charts import Picture
from agent.report.page import Table
from agent.report.printout import Printout
from agent.report.sentences.conclusion import Conclusion
from agent.study.record import Record
from agent.study.result import Result, origin_of
from agent.version import __version__

CURVES = "curves.csv"
NAMED = 8  # runs in a sentence
_UNIMPORTANT = ("train.device", "train.tries", "wandb.")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printout):
    """summary and curves: what summary.json and curves.csv hold. folder: where they are, if anywhere."""

    summary: dict[str, Any]
    curves: pd.DataFrame
    folder: Path | None

    def plot(self) -> Picture:
        """The curves of the best runs. A notebook shows it, and its `save(path)` writes it as SVG."""
        return report.chart(self.summary, self.curves).picture()

    def _tables(self) -> list[Table]:
        return report.tables_of(self.summary)

    def _chart(self) -> Markup:
        return Markup(self.plot().svg)


def compare_results(results: Sequence[Result], out: Path | None) -> Comparison:
    if len(results) < 2:
        raise RunError(f"compare takes 2 or more runs or backtests, not {len(results)}.")
    named = dict(zip(_names(results), results, strict=True))
    shared, configs = shared_bars(named), {name: origin_of(one).config for name, one in named.items()}
    first, last = iso_timestamps(shared.time[[0, -1]], shared.utc).tolist()
    figures = {"bars": len(shared.time), "first_timestamp": first, "last_timestamp": last}
    figures = plain(figures | rank(named, shared))
    conclusion = _conclusion(figures)
    summary = {
        "format": SUMMARY_FORMAT,
        "sentence": str(conclusion),
        "notes": _notes(figures, named, configs),
        **figures,
        "settings": _differing({name: _settings(one, configs[name]) for name, one in named.items()}),
        "version": __version__,
    }
    curves = pd.DataFrame({"timestamp": as_datetimes(shared.time, shared.utc), **shared.equity})
    comparison = Comparison(plain(summary), curves, out)
    if out is not None:
        page = report.report_html(comparison.summary, conclusion, curves)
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


def _conclusion(figures: Mapping[str, Any]) -> Conclusion:
    """Of two runs, whether they differ. Of more, whether the best has an edge."""
    runs, bars = (
        {run["name"]: run for run in figures["runs"]},
        f"the {figures['bars']:,} bars that they share",
    )
    if figures["best"] is None or (len(runs) == 2 and not figures["differences"]):
        lacking = listed((name for name, run in runs.items() if run["sharpe"] is None), NAMED)
        why = "an account that was ruined, or outgrew any market, has no Sharpe ratio"
        return Conclusion("No test", f"{why} ({lacking}).")
    best = runs[figures["best"]]
    net, timing = (formats.p_value(best[name]) for name in ("p_value", "timing_p_value"))
    tests = f"{net} for net returns, {timing} for timing"
    if max(best["p_value"], best["timing_p_value"]) > P_NEEDED:
        luck = f"the best of {len(runs):,} tries could reach that by luck ({tests})"
    else:
        but = f", but its own verdict is {best['verdict']}" * (not best["edge"])
        luck = f"the best of {len(runs):,} tries would seldom reach that by luck ({tests}){but}"
    result = f"{best['name']} has the highest Sharpe ratio, {formats.number(best['sharpe'])}"
    if len(runs) > 2:
        return Conclusion(
            "The best has an edge" if best["edge"] else "The best shows no edge",
            f"on {bars}, {result}; {luck}.",
        )
    (row,), (other,) = figures["differences"], (run for run in runs.values() if run is not best)
    clear = row["p_value"] <= P_NEEDED
    return Conclusion(
        "A clear difference" if clear else "No clear difference",
        f"on {bars}, {result}, against {formats.number(other['sharpe'])} for {other['name']} "
        f"({formats.p_value(row['p_value'])}); {luck}.",
    )


def _notes(
    figures: Mapping[str, Any], results: Mapping[str, Result], configs: Mapping[str, Config | None]
) -> list[str]:
    runs, summaries = figures["runs"], {name: result.summary for name, result in results.items()}
    affected = {
        "These cannot be told from the best": [
            run["name"] for run in runs if len(runs) > 2 and run["could_be_best"] and run["rank"] > 1
        ],
        "These were ruined, or outgrew any market, and have no rank": [
            run["name"] for run in runs if run["sharpe"] is None
        ],
        "The bars of these are in doubt, so read their own reports first": [
            name for name, summary in summaries.items() if summary["doubts"]
        ],
        "These were made by isv-agent 0.1.0, which looked for no flaws in the bars": [
            name for name, summary in summaries.items() if not summary["findings"]["bars_checked"]
        ],
        "These were judged on more bars, so their own reports have other figures": [
            name for name, summary in summaries.items() if summary["test"]["bars"] > figures["bars"]
        ],
        "Of the settings of these, only the costs are known": [name for name in results if not configs[name]],
    }
    notes = [f"{text}: {listed(names, NAMED)}." for text, names in affected.items() if names]
    if (overfitting := figures["overfitting_probability"]) is not None and len(runs) > 2:
        notes.append(
            f"The best on half of the bars is below the median on the other half {overfitting:.0%} of the "
            "time. With nothing to choose between them it would be about 50%."
        )
    return [
        *notes,
        "The test is of these accounts, not of their settings: another --train.seed alone can differ too. "
        "Choosing by it uses up these bars, so confirm the choice on later ones.",
    ]


def _settings(result: Result, config: Config | None) -> dict[str, Any]:
    summary = result.summary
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
