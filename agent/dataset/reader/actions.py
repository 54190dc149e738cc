"""Dividends and splits in columns, and whether the prices already allow for them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from agent.dataset.bars import Bars, Floats
from agent.dataset.phrases import plural
from agent.dataset.reader.numbers import to_floats
from agent.dataset.reader.table import Column, Log, Table, matches
from agent.dataset.reader.words import words_of

NOTHING = {"dividend": 0.0, "capital_gain": 0.0, "split": 1.0}  # each role's value on an ordinary bar
_NAMES = {
    "dividend": "dividend dividends div divcash dividendamount cashdividend exdividend dividende dividendo",
    "capital_gain": "capitalgain capitalgains",
    "split": "split splits stocksplit stocksplits splitcoefficient splitfactor splitratio",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_RATIO = r"^(\d+(?:\.\d+)?) ?(?:[:/]|-?for-?) ?(\d+(?:\.\d+)?)$"
_CLEAR = np.log(50)  # the odds that settle whether prices fall
_TAILS = 4  # of Student's t, so that one day's news cannot settle it
_LARGE_SPLIT, _LARGEST_SPLIT = np.log(1.4), 1e4


class Evidence(NamedTuple):
    """Log odds that the price falls by the dividends, and by the splits."""

    dividends: float = 0.0
    splits: float = 0.0


def action_columns(table: Table, symbol: str | None) -> dict[str, Column]:
    """By role. Where each symbol has its own columns, those of `symbol`."""
    found: dict[str, Column] = {}
    own = set(words_of(symbol or ""))
    for column in table.columns:
        words = words_of(f"{column.name} {column.group}" if symbol else column.name)
        role = _ROLES.get("".join(word for word in words if word not in own))
        if role and own <= set(words) and matches(column.text().unique(), r"\d").any():
            found.setdefault(role, column)
    return found


def split_ratios(column: Column, numbers: Floats) -> Floats:
    """The column's `numbers`, with 2:1 as 2. Vendors write 0 or 1 where there is no split."""
    if column.is_text and np.isnan(numbers).any():
        new, old = (
            to_floats(replace(column, values=pc.replace_substring_regex(column.text(), _RATIO, part)), ".")
            for part in (r"\1", r"\2")
        )
        numbers = np.where(np.isnan(numbers), new / np.where(old > 0, old, np.nan), numbers)
    return np.where(numbers == 0, 1.0, numbers)


def with_actions(bars: Bars, values: dict[str, Floats], labels: dict[str, str], log: Log) -> Bars:
    """The bars with the columns that do hold payments and splits, as yet unjudged."""
    found = {}
    for role, nothing in NOTHING.items():
        if role not in values:
            continue
        column = np.nan_to_num(values[role], nan=nothing)
        events = column != nothing
        if role == "split":
            sound = (column > 1 / _LARGEST_SPLIT) & (column < _LARGEST_SPLIT)
            sound &= np.abs(np.cumsum(np.log(np.where(sound, column, 1.0)))) < np.log(1e12)
        else:
            sound = (column >= 0) & (column < np.append(bars.open[0], bars.close[:-1]))
        if 2 * events.sum() > len(column):
            kind = "a running factor" if role == "split" else "a rate"
            log.warn(f"{labels[role]} is not {nothing:g} on most rows, so it is {kind}, and is not applied.")
        elif not sound.all():
            row = int(sound.argmin())
            log.warn(
                f"{labels[role]} is not applied: {column[row]:g} at {bars[row : row + 1].stamps()[0]} cannot "
                f"be {'new units for each old one' if role == 'split' else 'cash for each unit held'}."
            )
        elif events.any():
            found[role] = column
    split = found.pop("split", None)
    if split is not None and _is_upside_down(bars, split):
        log.warn(f"{labels['split']} was read as old units for each new one, since the price moves that way.")
        split = 1 / split
    return replace(bars, dividend=np.sum(list(found.values()), axis=0) if found else None, split=split)


def _is_upside_down(bars: Bars, split: Floats) -> bool:
    """Some vendors write 0.5 or 1:2 for a split of two for one. Only the large ones can show it."""
    large = np.abs(np.log(split)) > _LARGE_SPLIT
    return bool(_odds(replace(bars, split=1 / split))[1][large].sum() > _CLEAR)


def _odds(bars: Bars) -> tuple[Floats, Floats]:
    """For each bar, the log odds that the step into it holds its dividend, and its split."""
    before = np.append(bars.open[0], bars.close[:-1])
    gaps = np.log(bars.open / before)
    steps = gaps if 2 * np.count_nonzero(gaps) > len(gaps) else np.log(bars.close / before)
    paid = np.zeros(len(bars)) if bars.dividend is None else -np.log1p(-bars.dividend / before)
    parted = np.zeros(len(bars)) if bars.split is None else np.log(bars.split)
    paid[0] = parted[0] = 0.0
    usual = steps[1:][(paid == 0)[1:] & (parted == 0)[1:]]
    scale = max(float(np.abs(usual).mean()), 1e-6) if len(usual) >= 5 else 0.02

    def gain(steps: Floats, fall: Floats) -> Floats:
        without, within = (np.log1p((x / scale) ** 2 / _TAILS) for x in (steps, steps + fall))
        return (_TAILS + 1) / 2 * (without - within)

    splits = gain(steps, parted)
    return gain(steps + parted * (splits > 0), paid), splits


def evidence(bars: Bars) -> Evidence:
    if bars.dividend is None and bars.split is None:
        return Evidence()
    return Evidence(*(float(odds.sum()) for odds in _odds(bars)))


def settle(
    bars: Bars, setting: str, labels: dict[str, str], peers: Evidence, log: Log
) -> tuple[Bars, str | None]:
    """The bars with only what their prices do not allow for, and `data.adjusted` as it was taken.

    peers: the evidence of all the instruments that were read together, for one that has too little itself.
    """
    if bars.dividend is None and bars.split is None:
        return bars, None
    taken, why = setting, "as set"
    if setting == "auto":
        # yfinance writes these names, and adjusts its prices unless it is told not to.
        yfinance = (labels.get("dividend", "")[:9], labels.get("split", "")[:12]) == (
            "Dividends",
            "Stock Splits",
        )
        taken, why = _judge(bars, peers, yfinance)
        if bars.split is not None:  # a history may be adjusted for some splits and not for others
            odds = _odds(bars)[1]
            kept = np.where(odds > (-_CLEAR if taken == "none" else _CLEAR), bars.split, 1.0)
            bars = replace(bars, split=kept if (kept != 1).any() else None)
            taken = taken if bars.split is None else "none"
    dividend, split = bars.dividend if taken != "all" else None, bars.split if taken == "none" else None
    applied = [plural(int(np.count_nonzero(dividend)), "dividend")] if dividend is not None else []
    applied += [plural(int((split != 1).sum()), "split")] if split is not None else []
    if setting == "auto":
        what = " and ".join(applied) or "no dividend or split"
        log.warn(f"Applied {what}, taking --data.adjusted={taken}: {why}.")
    return replace(bars, dividend=dividend, split=split), taken


def _judge(bars: Bars, peers: Evidence, yfinance: bool) -> tuple[str, str]:
    own = evidence(bars)
    dividends, splits = (a if abs(a) > _CLEAR else b for a, b in zip(own, peers, strict=True))
    paying = "splits" if bars.split is not None and splits < 0 else "none"
    if bars.split is not None and splits > _CLEAR:
        return "none", "the price moves with the splits"
    if bars.dividend is None and splits < -_CLEAR:
        return "splits", "the price does not move with the splits"
    if bars.dividend is not None and dividends > _CLEAR:
        return paying, "the price falls on the ex-dates"
    if bars.dividend is not None and dividends < -_CLEAR:
        return "all", "the price does not fall on the ex-dates, so it allows for them already"
    if yfinance:
        return "all", "an assumption, since the prices do not show it, and yfinance adjusts them by default"
    return paying, "an assumption, since the prices do not show whether they allow for these already"
