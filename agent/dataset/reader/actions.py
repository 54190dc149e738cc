"""Dividend and split columns: the bar that each entry belongs to, and whether the prices allow for it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from agent.dataset.bars import Bars, Floats, Ints, Mask
from agent.dataset.phrases import plural
from agent.dataset.reader.dates import DAY
from agent.dataset.reader.numbers import to_floats
from agent.dataset.reader.table import Column, Log
from agent.errors import DataError

NOTHING = {"dividend": 0.0, "capital_gain": 0.0, "split": 1.0}  # each role's value on an ordinary bar
CLEAR = np.log(50)  # the log odds that settle whether prices fall
LARGE_SPLIT = np.log(1.4)
_LARGEST_SPLIT = 1e4
_RATIO = r"^(\d+(?:\.\d+)?) ?(?:[:/]|-?for-?) ?(\d+(?:\.\d+)?)$"
_TAILS = 4  # of Student's t, so that one day's news cannot settle it
_CENTS = 100  # or pence: the usual mistake in a dividend's unit
_DAY_SECONDS = 86_400


class AdjustmentOdds(NamedTuple):
    """Log odds that the price falls: by the dividends in each of `_placements`, and by the splits.

    factor: the same for the steps of a running adjustment factor.
    """

    dividends: float = 0.0
    dividends_later: float = 0.0
    dividends_earlier: float = 0.0
    splits: float = 0.0
    factor: float = 0.0


def previous_close(bars: Bars) -> Floats:
    return np.append(bars.open[0], bars.close[:-1])


def _opens_session(bars: Bars) -> Mask:
    """Intraday bars that follow a night."""
    spacing = np.diff(bars.time, prepend=bars.time[0])
    return spacing > (DAY // 3 if spacing[1:].min(initial=DAY) < DAY // 4 else np.inf)


def fall_odds(bars: Bars, fall: Floats) -> Floats:
    """For each bar, the log odds that the price, net of `bars.split`, falls into it by `fall`, a logarithm.

    The gap to the open shows it best. But an ex-date can lie anywhere within a bar of more than a day.
    """
    before = previous_close(bars) / (1.0 if bars.split is None else bars.split)
    gaps, moves = np.log(bars.open / before), np.log(bars.close / before)
    fall, opens_session = np.append(0.0, fall[1:]), _opens_session(bars)

    def odds(steps: Floats) -> Floats:
        scale = np.full(len(bars), 0.02)
        for alike in (opens_session, ~opens_session):
            usual = steps[1:][((fall == 0) & alike)[1:]]
            if len(usual) >= 5:
                scale[alike] = max(float(np.abs(usual).mean()), 1e-6)
        without, within = (np.log1p((x / scale) ** 2 / _TAILS) for x in (steps, steps + fall))
        return (_TAILS + 1) / 2 * (without - within)

    if 2 * np.count_nonzero(gaps) <= len(gaps):
        return odds(moves)
    return max(odds(gaps), odds(moves), key=np.sum) if bars.bar_seconds > 1.5 * _DAY_SECONDS else odds(gaps)


def _split_odds(bars: Bars, split: Floats) -> Floats:
    return fall_odds(replace(bars, split=None), np.log(split))


def _dividend_odds(bars: Bars, dividend: Floats) -> Floats:
    if bars.split is not None:  # only those that the price shows
        bars = replace(bars, split=np.where(_split_odds(bars, bars.split) > 0, bars.split, 1.0))
    return fall_odds(bars, -np.log1p(-np.minimum(dividend / previous_close(bars), 0.999)))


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
    """The bars with each payment and split that the columns hold, once, and as yet unjudged."""
    found = {}
    for role in (role for role in NOTHING if role in values):
        column = np.nan_to_num(values[role], nan=NOTHING[role])
        events = column != NOTHING[role]
        if role != "split" and 2 * events.sum() > len(column):
            log.warn(f"{labels[role]} is not 0 on most rows, so it is a rate, and is not applied.")
        elif events.any():
            repeats = np.append(False, np.diff(column) == 0) & events & (bars.bar_seconds <= _DAY_SECONDS)
            if repeats.any():
                where = _timestamp(bars, int(repeats.argmax()))
                log.warn(f"{labels[role]} repeats the row before, first at {where}. Each counts once.")
            found[role] = np.where(repeats, NOTHING[role], column)
    if "split" in found:
        bars = replace(bars, split=_placed_splits(bars, found.pop("split"), labels["split"], log))
    if len(found) == 2:
        dividend, gain = found["dividend"], found["capital_gain"]
        alone, both = (_dividend_odds(bars, paid)[gain > 0].sum() for paid in (dividend, dividend + gain))
        if (dividend >= gain).all() and alone > both:
            log.warn(f"{labels['dividend']} includes {labels['capital_gain']}, going by the price's falls.")
            del found["capital_gain"]
    if not found:
        return bars
    dividend = np.sum(list(found.values()), axis=0)
    rows = np.arange(len(bars))
    first = np.maximum.accumulate(rows * _opens_session(bars))
    if (
        _dividend_odds(bars, _moved(dividend, rows + 1)).sum() < 2 * CLEAR
    ):  # an ex-date begins with its session
        dividend = _moved(
            dividend, np.where((first > 0) & (bars.time - bars.time[first] < DAY * 2 // 3), first, rows)
        )
    return replace(bars, dividend=dividend)


def _placements(bars: Bars) -> list[Ints]:
    """The rows that each row's entry may belong to: its own, the next, and the one before."""
    rows = np.arange(len(bars))
    return [rows, rows + 1, np.maximum(rows - 1, 0)]


def _moved(amounts: Floats, rows: Ints) -> Floats:
    return np.bincount(rows, amounts, len(rows) + 1)[:-1].astype(np.float64)


def _placed_splits(bars: Bars, split: Floats, label: str, log: Log) -> Floats:
    """Each split on the row, and the way up, that the price clearly shows. Some write 0.5 for two for one."""
    sound = (split > 1 / _LARGEST_SPLIT) & (split < _LARGEST_SPLIT)
    sound &= np.abs(np.cumsum(np.log(np.where(sound, split, 1.0)))) < np.log(1e12)
    if not sound.all():
        row = int(sound.argmin())
        raise DataError(
            f"{split[row]:g} in {label} at {_timestamp(bars, row)} cannot be new units for each old one. "
            "Correct it, or set --data.adjusted=all if the prices allow for splits and dividends."
        )
    events, falls = np.flatnonzero(split != 1), np.log(split)
    choices = [(rows, sign) for rows in _placements(bars) for sign in (1, -1)]
    odds = np.array(
        [np.append(fall_odds(bars, sign * _moved(falls, rows)), 0)[rows[events]] for rows, sign in choices]
    )
    odds[0] = np.maximum(odds[0], 0) + np.where(np.abs(falls[events]) > LARGE_SPLIT, CLEAR, 2 * CLEAR)
    placed = np.ones(len(bars))
    for event, choice in zip(events.tolist(), odds.argmax(0), strict=True):
        rows, sign = choices[choice]
        placed[rows[event]] = split[event] ** sign
        if sign < 0:
            log.warn(f"{label} was read as old units for each new one, since the price moves that way.")
        if rows[event] != event:
            log.warn(
                f"The split of {_timestamp(bars, event)} was moved to {_timestamp(bars, rows[event])}, "
                "where the price shows it."
            )
    return placed


def evidence(bars: Bars, factor_steps: Floats | None = None) -> AdjustmentOdds:
    found = AdjustmentOdds()
    if bars.dividend is not None:
        found = AdjustmentOdds(
            *(_dividend_odds(bars, _moved(_plausible(bars), rows)).sum() for rows in _placements(bars))
        )
    if bars.split is not None:
        found = found._replace(splits=_split_odds(bars, bars.split).sum())
    if factor_steps is not None:
        found = found._replace(factor=fall_odds(replace(bars, split=None), factor_steps).sum())
    return found


def _plausible(bars: Bars) -> Floats:
    """The dividends that could be cash for each unit held."""
    assert bars.dividend is not None
    return np.where((bars.dividend > 0) & (bars.dividend < previous_close(bars)), bars.dividend, 0.0)


def settle(
    bars: Bars, setting: str, labels: dict[str, str], own: AdjustmentOdds, peers: AdjustmentOdds, log: Log
) -> tuple[Bars, str | None]:
    """The bars with only what their prices do not allow for, and `data.adjusted` as it was taken.

    peers: the evidence of all the instruments that were read together, for one that has too little itself.
    """
    if bars.dividend is None and bars.split is None:
        return bars, None
    placed = np.array((own if max(map(abs, own[:3])) > 2 * CLEAR else peers)[:3])
    if bars.dividend is not None and placed.max() > max(placed[0], 0) + 2 * CLEAR:
        best = int(placed.argmax())
        log.warn(
            f"The dividends were moved to {'the next' if best == 1 else 'the last'} bar, where prices fall."
        )
        bars = replace(bars, dividend=_moved(bars.dividend, _placements(bars)[best]))
        own, peers = (each._replace(dividends=each[best]) for each in (own, peers))
    taken, why = setting, "as set"
    if setting == "auto":
        taken, why = _judge(bars, labels, own, peers)
    _check_units(bars, labels.get("dividend") or labels.get("capital_gain", ""), setting, taken != "all")
    if setting == "auto" and bars.split is not None:  # a history may be adjusted for only some splits
        shown = _split_odds(bars, bars.split) > (-CLEAR if taken == "none" else CLEAR)
        kept = np.where(shown, bars.split, 1.0)
        bars = replace(bars, split=kept if (kept != 1).any() else None)
        taken = taken if bars.split is None else "none"
    dividend, split = bars.dividend if taken != "all" else None, bars.split if taken == "none" else None
    applied = [plural(int(np.count_nonzero(dividend)), "dividend")] if dividend is not None else []
    applied += [plural(int((split != 1).sum()), "split")] if split is not None else []
    if setting == "auto":
        what = " and ".join(applied) or "no dividend or split"
        log.warn(f"Applied {what}, taking --data.adjusted={taken}: {why}.")
    return replace(bars, dividend=dividend, split=split), taken


def _judge(bars: Bars, labels: dict[str, str], own: AdjustmentOdds, peers: AdjustmentOdds) -> tuple[str, str]:
    dividends, _, _, splits, _ = (a if abs(a) > CLEAR else b for a, b in zip(own, peers, strict=True))
    paying = "splits" if bars.split is not None and splits < 0 else "none"
    if bars.split is not None and splits > CLEAR:
        return "none", "the price moves with the splits"
    if bars.dividend is None and splits < -CLEAR:
        return "splits", "the price does not move with the splits"
    if bars.dividend is not None and dividends > CLEAR:
        return paying, "the price falls on the ex-dates"
    if bars.dividend is not None and dividends < -CLEAR:
        return "all", "the price does not fall on the ex-dates, so it allows for them already"
    yfinance = labels.get("dividend", "").startswith("Dividends") and "Stock Splits" in labels.get(
        "split", ""
    )
    if yfinance and bars.bar_seconds >= _DAY_SECONDS:  # it adjusts no intraday bars for dividends
        return "all", "an assumption, since the prices do not show it, and yfinance adjusts them by default"
    return paying, "an assumption, since the prices do not show whether they allow for these already"


def _check_units(bars: Bars, label: str, setting: str, applied: bool) -> None:
    """Refuses a dividend that cannot be cash in the price's own unit, or that the price shows not to be."""
    if bars.dividend is None or not (paid := bars.dividend != 0).any():
        return
    shares = bars.dividend / previous_close(bars)
    wrong = paid & (_plausible(bars) == 0) & applied
    if setting == "auto":
        as_written = _dividend_odds(bars, bars.dividend)
        for scale in (1 / _CENTS, _CENTS):
            rescaled = _dividend_odds(bars, scale * bars.dividend)
            if rescaled.sum() > max(as_written.sum(), 0) + 2 * CLEAR:
                odd = np.abs(np.log(np.abs(shares[paid] * scale) / np.median(np.abs(shares[paid]))))
                wrong[np.flatnonzero(paid)[odd.argmin()]] = True
            if applied:
                typical = np.abs(shares * scale) / np.median(np.abs(shares[paid]))
                wrong |= (typical > 0.25) & (typical < 4) & (rescaled > as_written + CLEAR)
        wrong |= applied & (shares > 0.2) & (as_written < -CLEAR)
    if wrong.any():
        row = int(wrong.argmax())
        raise DataError(
            f"The dividend of {bars.dividend[row]:g} at {_timestamp(bars, row)} ({label}) is "
            f"{shares[row]:.2%} of the price, which does not fall by that. Is it in another unit, such as "
            "pence for pounds? Correct it, or say with --data.adjusted what the prices allow for."
        )


def _timestamp(bars: Bars, row: int) -> str:
    return str(bars[row : row + 1].timestamps()[0])
