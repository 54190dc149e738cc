"""Finds a run's other tries: the finished runs beside it that were tested on the same market's bars."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agent.config.config import default_steps
from agent.dataset.bars import Floats, Ints
from agent.dataset.dataset import Dataset
from agent.errors import IsvAgentError, SettingsError
from agent.evaluation.backtest_series import market_series
from agent.evaluation.series import BarSeries, period_sums
from agent.evaluation.tries import OtherTries, period_edges
from agent.io.folder import RECORD, SUMMARY, SUMMARY_FORMAT
from agent.io.progress import printable
from agent.io.storage import digest, read_arrays, read_json, write_arrays
from agent.io.tables import checked_bytes
from agent.io.threads import in_threads
from agent.study.record import Record, stored_fields
from agent.study.result import Result
from agent.study.source import OTHER_SIZE
from agent.study.stored_series import load_series

FILE, FORMAT = "tries.safetensors", 3  # kept only until the run is finished
MOSTLY = 0.6  # of each one's tested bars, and of their instruments together
SAME_INSTRUMENT, SAME_UNIVERSE = 0.95, 0.8  # the least correlation of the two markets' returns
# Steps are compared apart, and a side file by the values of its columns.
_NO_NEW_TRY = ("train.steps", "train.device", "train.tries", "wandb.", "data.end", "data.join", "tuned.")


class _Try(NamedTuple):
    """Its series are summed over the periods of the run that counts it.

    steps: its own, and None too if those are the default for its bars. first_run: see `first_run`.
    columns: NaN outside its own test.
    """

    name: str
    settings: Mapping[str, Any]
    steps: frozenset[int | None]
    symbols: frozenset[str]
    first_run: str
    retrained: bool
    columns: Floats
    excess: Floats
    timing: Floats


def list_tries(out: Path, record: Record, dataset: Dataset, judged: range) -> None:
    """Store the tries that the run in `out` will count, so that it counts the same ones if it is resumed."""
    judged = judged if len(judged) > 1 else range(len(dataset.time))[-2:]
    time, market, columns = market_series(dataset, judged)
    edges = np.append(dataset.time[judged.start], time)[period_edges(len(time))]
    own = BarSeries(time, *np.zeros((6, len(time))))._replace(market=market, columns=columns)
    stored = json.loads(json.dumps(record.content()))
    itself = _summed("", stored, dataset.symbols, own, edges)
    found = in_threads(lambda run: _related(run, own, edges, itself, stored), _candidates(out, record))
    tries = _distinct([itself, *filter(None, found)])[1:]
    sums = {
        name: np.reshape([getattr(one, name) for one in tries], (-1, len(edges) - 1)).T.astype(np.float32)
        for name in ("excess", "timing")
    }
    write_arrays(out / FILE, FORMAT, {"edges": edges, **sums}, {"names": [one.name for one in tries]})


def listed_tries(out: Path) -> OtherTries | None:
    """What `list_tries` stored, if it was called."""
    if not os.path.isfile(out / FILE):
        return None
    arrays, facts = read_arrays(out / FILE, FORMAT)
    return OtherTries(facts["names"], arrays["edges"], arrays["excess"], arrays["timing"])


def first_run(stored: Mapping[str, Any]) -> str:
    """From a run.json, a name for the run that it descends from by retraining, which may be itself."""
    return stored.get("previous", {}).get("first_run") or digest(stored["data"], stored["settings"])[:16]


def check_folder(where: str | None) -> None:
    if where not in (None, "auto") and not os.path.isdir(where or ""):
        raise SettingsError(f"train.tries must be a folder of runs, auto or none, but {where} is no folder.")


def _candidates(out: Path, record: Record) -> list[Path]:
    where = record.config.train.tries
    if where is None:
        return []
    parent = Path(os.path.abspath(out)).parent if where == "auto" else Path(where)
    return sorted((path.parent for path in parent.glob(f"*/{RECORD}")), reverse=True)  # later names first


def _related(run: Path, own: BarSeries, edges: Ints, itself: _Try, record: Mapping[str, Any]) -> _Try | None:
    """The run in that folder, if it is finished, whole, and was tested on mostly the same bars."""
    try:
        summary = read_json(run / SUMMARY, SUMMARY_FORMAT, beside=True)
        stored, result = stored_fields(run), Result(summary, run)
        checked_bytes(run, "equity")
        series = load_series(result)
        other = _summed(printable(run.name), stored, summary.get("instruments", ()), series, edges)
        same_data = stored["data"]["fingerprint"] == record["data"]["fingerprint"]
    except (IsvAgentError, KeyError, TypeError, ValueError, IndexError):
        return None
    if not _same_bars(own.time, series.time):
        return None
    if len(itself.symbols & other.symbols) < MOSTLY * len(itself.symbols | other.symbols):
        return None
    shared = np.isfinite(other.columns)
    ours, theirs = (period_sums(one, one.market, edges)[shared] for one in (own, series))
    needed = SAME_UNIVERSE if itself.symbols else SAME_INSTRUMENT
    return other if same_data or ours @ theirs > needed * np.sqrt((ours @ ours) * (theirs @ theirs)) else None


def _summed(
    name: str, stored: Mapping[str, Any], symbols: Sequence[str], series: BarSeries, edges: Ints
) -> _Try:
    """stored: its run.json. One instrument is known by its returns, since its name may be its file's."""
    columns, excess, timing = (
        period_sums(series, one, edges) for one in (series.columns, series.excess, series.timing)
    )
    columns[(edges[:-1] < series.time[0]) | (edges[1:] > series.time[-1])] = np.nan
    settings = {key: value for key, value in stored["settings"].items() if not key.startswith(_NO_NEW_TRY)}
    named = frozenset(symbols if len(symbols) > 1 else ())
    steps = stored["settings"]["train.steps"]
    steps = frozenset({steps, None if steps == default_steps(stored["data"]["bars"]) else steps})
    return _Try(
        name, settings, steps, named, first_run(stored), "previous" in stored, columns, excess, timing
    )


def _same_bars(one: Ints, other: Ints) -> bool:
    """Whether most of each lie in the span that both cover, and about as many of each, so are of one size."""
    first, last = max(one[0], other[0]), min(one[-1], other[-1])
    inside = [np.searchsorted(time, last, "right") - np.searchsorted(time, first) for time in (one, other)]
    return (
        inside[0] >= MOSTLY * len(one)
        and inside[1] >= MOSTLY * len(other)
        and max(inside) < OTHER_SIZE * min(inside)
    )


def _distinct(tries: Sequence[_Try]) -> list[_Try]:
    """The first of each set of runs that are one try."""
    kept: list[_Try] = []
    for one in tries:
        if not (_is_rerun(one, kept) or any(_is_retraining(one, other) for other in kept)):
            kept.append(one)
    return kept


def _is_rerun(one: _Try, others: Sequence[_Try]) -> bool:
    """Whether one of the others has its settings, and its columns' values. No setting holds an estimator."""
    alike = [
        other.columns
        for other in others
        if (other.settings, other.symbols) == (one.settings, one.symbols) and other.steps & one.steps
    ]
    if not alike or "estimator" in (one.settings.get("model.kind") or ()):
        return False
    rounding = 1e-5 * np.abs(np.nan_to_num(one.columns)).max()
    return not (np.abs(alike - one.columns) > rounding).any(1).all()


def _is_retraining(one: _Try, other: _Try) -> bool:
    """By then the columns may have been revised, the universe changed, and a release have added settings."""
    if (
        one.first_run != other.first_run
        or not (one.retrained or other.retrained)
        or not one.steps & other.steps
    ):
        return False
    shared = one.settings.keys() & other.settings.keys()
    return all(one.settings[key] == other.settings[key] for key in shared)
