"""Reads the CSV tables of a run or a backtest, and refuses one that was cut short or altered."""

import io
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from agent.dataset.bars import NS_PER_YEAR, Floats
from agent.errors import RunError
from agent.io.folder import SUMMARY
from agent.io.storage import DamagedFileError, listed_checksums, reason, text_checksum

_TIME_COLUMNS = ("timestamp", "entry_time", "exit_time")
_COUNTS = ("fold", "seed", "bars")
_ROUNDING = 1e-9  # of a figure that is worked out again from the table


def read_table(folder: Path, name: str, summary: Mapping[str, Any]) -> pd.DataFrame:
    """The table `name` (equity, trades, positions or baselines) in the folder that `summary` came from.

    It is checked against its checksum. Where none is listed, it must give the summary's figures.
    """
    content, verified = checked_bytes(folder, name)
    with suppress(ValueError, KeyError, IndexError, TypeError):
        frame = _parse(content, summary)
        if verified or _agrees(name, frame, summary):
            return frame
    raise _damaged(folder / f"{name}.csv")


def checked_bytes(folder: Path, name: str) -> tuple[bytes, bool]:
    """A table's text, and whether it has a checksum. One that does not match is refused."""
    path = folder / f"{name}.csv"
    try:
        content, checksum = path.read_bytes(), listed_checksums(folder / SUMMARY).get(path.name)
    except OSError as error:
        raise RunError(f"Cannot read {path}: {reason(error)}.") from None
    if checksum not in (None, text_checksum(content)) or not content.endswith(b"\n"):
        raise _damaged(path)
    return content, checksum is not None


def _damaged(path: Path) -> DamagedFileError:
    return DamagedFileError(
        f"{path} is damaged: it was cut short or altered after {SUMMARY} was written. "
        "Restore it from a copy, or make the run again."
    )


def simple_returns(equity: Floats) -> Floats:
    """The return from each value to the next. It is 0 once the equity is 0."""
    before, after = equity[:-1], equity[1:]
    return np.divide(after, before, out=np.ones(len(after)), where=before > 0) - 1


def cash_returns(equity: pd.DataFrame, summary: Mapping[str, Any]) -> Floats:
    """What cash earned from each row of an equity table to the next: nothing where a fold starts afresh."""
    afresh = (np.diff(equity["fold"]) != 0) & (np.diff(equity["equity"]) == 0)
    years = np.diff(equity["timestamp"].array.asi8) / NS_PER_YEAR
    return summary.get("account", {}).get("cash_rate", 0.0) * years * ~afresh


def _parse(content: bytes, summary: Mapping[str, Any]) -> pd.DataFrame:
    frame = pd.read_csv(io.BytesIO(content), engine="pyarrow")  # this engine reads every digit back
    whole_floats = frame.select_dtypes("int64").columns.difference(_COUNTS)
    frame = frame.astype(dict.fromkeys(whole_floats, float))
    for column in frame.columns.intersection(_TIME_COLUMNS):
        frame[column] = pd.to_datetime(frame[column], format="ISO8601", cache=False).dt.as_unit("ns")
    if "symbol" in frame:  # as text, even NA or 0700, without the apostrophe that guards a spreadsheet
        symbols = pd.read_csv(io.BytesIO(content), usecols=["symbol"], dtype=str, na_filter=False)["symbol"]
        frame["symbol"] = symbols.astype("category").cat.rename_categories(
            lambda text: text if text in summary["instruments"] else text.removeprefix("'")
        )
    return frame


def _agrees(name: str, frame: pd.DataFrame, summary: Mapping[str, Any]) -> bool:
    """Whether the table has the rows and gives the figures that the summary states."""
    test = summary["test"]
    if name == "trades":
        return len(frame) >= (test["trades"] or 0)
    time = np.unique(frame["timestamp"].array.asi8) if name == "positions" else frame["timestamp"].array.asi8
    if len(time) != test["bars_left_out"] + test["bars"] or (np.diff(time) <= 0).any():
        return False
    if not test["bars"]:
        return True
    ends = [pd.Timestamp(test[end]).value for end in ("first_timestamp", "last_timestamp")]
    if [time[-test["bars"]], time[-1]] != ends:
        return False
    judged = frame.iloc[test["bars_left_out"] :]
    if name == "baselines":
        return all(_gives(judged[key].to_numpy(float), own) for key, own in summary["baselines"].items())
    return name == "positions" or _equity_agrees(judged, summary)


def _equity_agrees(judged: pd.DataFrame, summary: Mapping[str, Any]) -> bool:
    """The sum of the returns depends on every row, so it shows a change that the end points hide."""
    test, equity = summary["test"], judged["equity"].to_numpy(float)
    if not (_gives(equity, test) and _close(judged["target_exposure"][:-1].mean(), test["mean_exposure"])):
        return False
    if None in (test["sharpe"], test["total_return"]):
        return True
    time = judged["timestamp"].array.asi8
    excess = test["sharpe"] * test["annual_volatility"] * (time[-1] - time[0]) / NS_PER_YEAR
    return _close((simple_returns(equity) - cash_returns(judged, summary)).sum(), excess)


def _gives(equity: Floats, figures: Mapping[str, Any]) -> bool:
    """Whether an equity curve has this total return and drawdown. A ruined or overflowing one has none."""
    if not np.isfinite(equity).all():
        return False
    if figures["total_return"] is None or not equity[0]:
        return True
    drawdown = (1 - equity / np.maximum.accumulate(equity)).max()
    total = equity[-1] / equity[0] - 1
    return _close(total, figures["total_return"]) and _close(drawdown, figures["max_drawdown"])


def _close(found: float, stated: float) -> bool:
    return math.isclose(found, stated, rel_tol=_ROUNDING, abs_tol=_ROUNDING)
