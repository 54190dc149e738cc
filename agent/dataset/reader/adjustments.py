"""The price as traded and the total return, from whatever columns state them.

A second series of closes, or a factor, gives `Bars.price` where the four prices are adjusted. Where they
are as traded, they stay so, and every statement becomes an event on one bar: what a factor, a return or a
previous close adds to the price's own move is a `split`, and the gap at a roll is a `dividend`, since the
number of contracts does not change. Events need no anchor, so a later start changes no price.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from agent.dataset.bars import NS_PER_SECOND, PRICES, Bars, Floats, Mask
from agent.dataset.phrases import plural
from agent.dataset.reader import actions
from agent.dataset.reader.actions import CLEAR, LARGE_SPLIT, AdjustmentOdds, previous_close
from agent.dataset.reader.cells import KNOWN
from agent.dataset.reader.dates import DAY
from agent.dataset.reader.extras import carry_both_ways
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.rows import Rows
from agent.dataset.reader.screening import PRICE_RANGE
from agent.dataset.reader.table import Log
from agent.errors import DataError

_SMALLEST = 2e-4  # a smaller share of the price is rounding
_NOISE = 6  # and so is this many times the median difference
_AGREES = 0.25  # a column describes these prices if it differs from them by this share of a usual move
_ORDINARY = 6  # median moves


@dataclass(frozen=True, eq=False)
class Stated:
    """One instrument's bars, and what its columns say about them, before any of it is judged.

    complete: the bars hold the whole total return already. exact: events come from more than the dividend
    and split columns. scaled: by an adjusted close. factor: a running adjustment factor.
    """

    bars: Bars
    complete: bool = False
    exact: bool = False
    scaled: bool = False
    factor: Floats | None = None
    evidence: AdjustmentOdds = AdjustmentOdds()  # noqa: RUF009


def read_stated(bars: Bars, rows: Rows, options: ReadOptions, log: Log) -> Stated:
    """`bars` hold the prices as written."""
    values, labels = dict(rows.values), dict(rows.labels)
    if np.any(values.get(KNOWN, 0.0) == 1):  # written by `load`
        return Stated(_as_loaded(bars, rows, log), complete=True, exact=True)
    stated = _from_two_series(bars, rows, log)
    if stated.complete:
        return stated
    factor = None
    for role in (role for role in ("split", "scale", "factor") if role in values):
        column = values.pop(role)
        if not _marks_events(column):
            factor = _running_factor(stated.bars, column, labels[role], role != "factor", log)
        elif role == "split" or "split" not in values:
            values["split"], labels["split"] = column, labels[role]
    if options.adjusted != "all":
        stated = replace(stated, bars=actions.with_actions(stated.bars, values, labels, log))
    steps = None if factor is None else _factor_steps(stated.bars, factor)
    return replace(stated, factor=factor, evidence=actions.evidence(stated.bars, steps))


def settle(
    stated: Stated, rows: Rows, options: ReadOptions, peers: AdjustmentOdds, log: Log
) -> tuple[Stated, str | None]:
    """The bars with all that their prices do not allow for, and `data.adjusted` as it was taken."""
    setting, labels = options.adjusted, rows.labels
    if stated.complete:
        return stated, "none" if stated.exact else "all"
    bars, taken = actions.settle(stated.bars, setting, labels, stated.evidence, peers, log)
    implied: dict[str, Floats | None] = {}
    if stated.factor is not None:
        label = labels.get("factor") or labels.get("scale") or labels["split"]
        odds = stated.evidence.factor if abs(stated.evidence.factor) > CLEAR else peers.factor
        adjusted = odds < 0 if abs(odds) > CLEAR else "scale" in labels
        if not (setting == "none" or (setting != "all" and not adjusted)):
            if bars.price is None and options.price_column != "0" and {"scale", "factor"} & {*labels}:
                bars = _with_price(bars, _unscaled(bars, stated.factor, label, setting, log))
        else:
            implied[label] = _factor_steps(bars, stated.factor)
    if setting == "all":
        return replace(stated, bars=bars), "all"
    for role, read in (("previous_close", _by_previous_close), ("return", _by_return)):
        if role in rows.values and len(bars) > 3:
            implied[labels[role]] = _events(bars, read(bars, rows.values[role]), labels[role], options, log)
    judged = bars
    for label, events in implied.items():
        bars = bars if events is None else _with_events(bars, events, label, log)
    bars = _with_rolls(bars, rows, log)
    exact = bars is not judged
    return replace(stated, bars=_in_new_units(bars), exact=exact), taken or ("none" if exact else None)


def _as_loaded(bars: Bars, rows: Rows, log: Log) -> Bars:
    """The bars with their dividends, splits and traded closes as they stand."""
    dividend, split, traded = (
        np.where(np.isnan(column := rows.values.get(role, np.nan) + 0 * bars.close), nothing, column)
        for role, nothing in (("dividend", 0.0), ("split", 1.0), ("traded_close", bars.close))
    )
    sound = (split > 0) & (split + dividend / bars.close > 0) & (dividend < PRICE_RANGE[1])
    if not sound.all() or np.abs(np.cumsum(np.log(split + dividend / bars.close))).max() > np.log(1e12):
        raise DataError(f"{log.where(rows.origins[sound.argmin()])}: the dividend or split is impossible.")
    bars = _with_price(bars, traded)
    return replace(
        bars, dividend=dividend if dividend.any() else None, split=split if (split != 1).any() else None
    )


def _with_price(bars: Bars, traded: Floats) -> Bars:
    return replace(bars, price=None if np.allclose(traded, bars.close, rtol=1e-12, atol=0) else traded)


def _with_prices(bars: Bars, scale: Any = 1.0, shift: Any = 0.0) -> Bars:
    prices: dict[str, Any] = {p: np.clip(getattr(bars, p) * scale + shift, *PRICE_RANGE) for p in PRICES}
    if not bars.has_open:
        prices["open"] = np.append(prices["close"][0], prices["close"][:-1])
        for name, extreme in (("high", np.maximum), ("low", np.minimum)):
            if np.array_equal(getattr(bars, name), extreme(bars.open, bars.close)):
                prices[name] = extreme(prices["open"], prices["close"])
    return replace(bars, **prices)


def _from_two_series(bars: Bars, rows: Rows, log: Log) -> Stated:
    """An adjusted close beside the prices, or the close as traded, or both."""
    values, labels = rows.values, rows.labels
    known = [r for r in ("adjusted_close", "traded_close") if not np.isnan(values.get(r, np.nan)).all()]
    adjusted, traded = (values[r] if r in known else bars.close for r in ("adjusted_close", "traded_close"))
    missing = np.isnan(adjusted - traded)
    if not known or missing.all() or (adjusted == traded)[~missing].all():
        return Stated(bars)
    label, note = labels[known[0]], ""
    if missing.any():
        note = f" It is missing in {plural(int(missing.sum()), 'bar')}, where the neighbouring ratio stands."
    if _differ_by_amounts(adjusted[~missing], traded[~missing]):
        difference = carry_both_ways(adjusted - traded)
        bars = _with_prices(
            bars, shift=0.0 if "traded_close" not in known else carry_both_ways(traded - bars.close)
        )
        gaps = np.diff(difference, prepend=difference[0])
        gaps[np.abs(gaps) <= _NOISE * np.median(np.abs(gaps)) + 1e-9 * bars.close] = 0
        if (impossible := (gaps + bars.close <= 0) | (bars.close <= PRICE_RANGE[0])).any():
            raise DataError(
                f"{label} implies a loss of the whole price at {bars.timestamps()[impossible][0]}."
            )
        log.warn(
            f"The series is back-adjusted by differences, going by {label}. Its changes are earned on the "
            f"contract's own price, over {plural(int(np.count_nonzero(gaps)), 'roll')}.{note}"
        )
        return Stated(replace(bars, dividend=gaps if gaps.any() else None), complete=True, exact=True)
    if (bad := (np.minimum(bars.low, bars.close) <= 0) | (adjusted <= 0)).any():
        raise DataError(
            f"{log.where(rows.origins[bad.argmax()])}: the adjusted price is zero or negative, and yet its "
            f"changes are not those of the price as traded ({label}). Correct the row."
        )
    traded = np.where(np.isnan(traded), bars.close * carry_both_ways(traded / bars.close), traded)
    factor = carry_both_ways(adjusted / bars.close)
    if (factor == 1).all():
        return Stated(_with_price(bars, traded))
    log.warn(f"Prices are scaled by {label}, so returns allow for splits and dividends.{note}")
    return Stated(_with_price(_with_prices(bars, factor), traded), complete=True, scaled=True)


def _differ_by_amounts(adjusted: Floats, traded: Floats) -> bool:
    """Whether it is their difference that stays the same from bar to bar, rather than their ratio."""
    by_amount = np.abs(np.diff(adjusted - traded))
    by_ratio = np.abs(np.diff(adjusted / traded)) * traded[1:]
    least = 1e-9 * traded[1:]
    amounts, ratios = (5 * by_amount + least < by_ratio).sum(), (5 * by_ratio + least < by_amount).sum()
    return bool(amounts > 3 * ratios and 2 * amounts > (by_amount + by_ratio > least).sum())


def _marks_events(column: Floats) -> bool:
    """Whether a ratio is given on single days and is otherwise 1, rather than running on."""
    given = np.nan_to_num(column, nan=1.0) != 1
    ends = np.count_nonzero(given[:-1] & ~given[1:])
    single = given.sum() <= 2 * ends + given[-1] or (not given[0] and not given[-1])
    return bool(single and 2 * given.sum() <= len(given) + 1 and not given.all())


def _running_factor(bars: Bars, column: Floats, label: str, vague: bool, log: Log) -> Floats | None:
    """The column, if it can be an adjustment factor. vague: its name could mean something else."""
    if np.isnan(column).all():
        return None
    factor = carry_both_ways(column)
    if (factor > 1e-15).all() and (factor < 1e15).all():
        steps, moves = (np.abs(np.diff(np.log(each))) for each in (factor, bars.close))
        if len(steps) < 5 or np.median(steps) <= _AGREES * np.median(moves):
            return factor
    problem = f"{label} cannot be an adjustment factor, which is positive and changes only now and then"
    if not vague:
        raise DataError(f"{problem}. Correct or rename it.")
    log.warn(f"{problem}. It is not applied.")
    return None


def _factor_steps(bars: Bars, factor: Floats) -> Floats:
    """Log new units for each old one. Some factors multiply the price, and some divide it."""
    steps = _beyond_rounding(bars, np.diff(np.log(factor), prepend=np.log(factor[0])))
    plain = replace(bars, split=None)
    up, down = (actions.fall_odds(plain, sign * steps).sum() for sign in (1, -1))
    if max(up, down) > CLEAR:
        return steps if up > down else -steps
    return steps if np.sign(steps).sum() >= 0 else -steps  # most actions add to a holder's units


def _unscaled(bars: Bars, factor: Floats, label: str, setting: str, log: Log) -> Floats:
    """The closes as traded, of prices that were multiplied by `factor`, or by it over its last value."""
    signs = np.sign(_beyond_rounding(bars, np.diff(np.log(factor), prepend=np.log(factor[0]))))
    if setting == "auto" and min((signs > 0).sum(), (signs < 0).sum()) > 2 + 0.25 * np.count_nonzero(signs):
        raise DataError(
            f"{label} steps up and down, and the price does not move with it. If the prices are multiplied "
            "by it, set --data.adjusted=all. If it is no adjustment factor, set --data.price_column=0."
        )
    plain, rebased = bars.close / factor, bars.close / factor * factor[-1]
    off_cents = [np.abs(100 * each - np.round(100 * each)).mean() for each in (plain, rebased)]
    log.warn(f"The prices were taken to be adjusted by {label}, which gives the price as traded.")
    return rebased if off_cents[1] < 0.5 * off_cents[0] and signs.any() else plain


def _beyond_rounding(bars: Bars, events: Floats) -> Floats:
    """`events`, which are logarithms, with 0 for each that the rounding of a ratio or a price explains."""
    size, known = np.abs(events), ~np.isnan(events)
    real = size > max(_NOISE * np.median(size[known]), _SMALLEST)
    real &= size * bars.close > _NOISE * np.median((size * bars.close)[known])
    return np.where(real, events, 0.0)


def _log_moves(bars: Bars) -> Floats:
    return np.append(np.nan, np.diff(np.log(bars.close)))


def _by_previous_close(bars: Bars, stated: Floats) -> Floats:
    """The log return of each bar."""
    return np.log(bars.close / np.where(stated > 0, stated, np.nan))


def _by_return(bars: Bars, stated: Floats) -> Floats:
    """The log return of each bar, from a column in whichever unit fits the price best."""
    moves = _log_moves(bars)
    with np.errstate(all="ignore"):
        level = np.log(stated)
        forms = [
            np.log1p(stated),
            np.log1p(stated / 100),
            stated,
            stated / 100,
            level,
            np.diff(level, prepend=np.nan),
        ]
        cap = np.nanmean(np.abs(moves))
        best = min(forms, key=lambda form: np.fmin(np.abs(form - moves), cap).sum())
    # A filled-in 0, a clipped return and a return from the open say nothing about the close before.
    extreme = [stated == reduce(stated) for reduce in (np.fmin.reduce, np.fmax.reduce)]
    unusable = np.any([rows & (rows.sum() > 1) for rows in extreme], axis=0) | ~(np.abs(best) < 10)
    unusable |= (stated == 0) & (np.abs(moves) < LARGE_SPLIT)
    gaps = np.abs(np.log(bars.open / previous_close(bars))) > _SMALLEST
    if gaps.any() and (np.abs(best - np.log(bars.close / bars.open))[gaps] < _SMALLEST / 2).mean() > 0.9:
        unusable |= True
    return np.where(unusable, np.nan, best)


def _events(bars: Bars, returns: Floats, label: str, options: ReadOptions, log: Log) -> Floats | None:
    """What stated log returns add to the price's own moves; None if they are not these prices' returns."""
    moves = _log_moves(bars)
    extra = returns - moves
    telling = ~np.isnan(extra) & (moves != 0)
    if telling.sum() < 3:
        return None
    usual, drift = np.median(np.abs(moves[telling])), np.median(extra[telling])
    if np.median(np.abs(extra[telling] - drift)) > _AGREES * usual or abs(drift) > usual:
        if label not in options.columns:
            log.warn(f"{label} does not follow the change from one close to the next, so it is not applied.")
        return None
    if drift > _SMALLEST and (extra[telling] > -_SMALLEST).mean() > 0.95:  # most bars have a payment
        return np.nan_to_num(extra)
    events = _beyond_rounding(bars, np.where(telling | (np.abs(extra) > _SMALLEST), extra, np.nan))
    # Where rows are missing, the column refers to a close that the file lacks, and the move was real.
    missed = _missed_bars(bars)
    doubtful: Mask = (events != 0) & (missed > 0) & (np.abs(events) < _ORDINARY * usual * np.sqrt(missed))
    if 4 * (events[doubtful] < 0).sum() >= doubtful.sum():
        events[doubtful] = 0
    elif not events[~doubtful].any():  # the column may be a plain copy of the closes
        events[np.abs(events) < LARGE_SPLIT] = 0
    return events


def _missed_bars(bars: Bars) -> Floats:
    """How many bars longer the time before each bar is than is usual on its day of the week."""
    spacing, weekday = np.diff(bars.time, prepend=bars.time[0]), bars.time // DAY % 7
    usual = np.zeros(len(bars))
    for day in np.unique(weekday):
        usual[weekday == day] = np.median(spacing[weekday == day])
    return np.maximum(np.round((spacing - usual) / (bars.bar_seconds * NS_PER_SECOND)), 0)


def _with_events(bars: Bars, events: Floats, label: str, log: Log) -> Bars:
    """The bars with those of `events`, log new units for each old one, that they do not hold already."""
    split = np.ones(len(bars)) if bars.split is None else bars.split
    paid = 0.0 if bars.dividend is None else bars.dividend / bars.close
    new = (events != 0) & (np.abs(events - np.log(split + paid)) > 0.1 * np.abs(events))
    if not new.any():
        return bars
    split = np.where(new, np.maximum(np.exp(events) - paid, 1e-9), split)
    if np.abs(np.cumsum(np.log(split))).max() > np.log(1e12):
        raise DataError(f"{label} implies splits beyond all range. Correct it, or set --data.adjusted=all.")
    log.warn(
        f"Applied {plural(int(new.sum()), 'adjustment')} by {label}, first at {bars[new].timestamps()[0]}, "
        "so returns allow for splits and dividends. --data.adjusted=all says that the prices do already."
    )
    return replace(bars, split=split)


def _with_rolls(bars: Bars, rows: Rows, log: Log) -> Bars:
    """Where the contract changes, the gap to the new one's open, or its stated last close, is not earned."""
    contract = rows.values.get("contract")
    if contract is None:
        if len(rows.symbol_names) == 1:
            return bars
        contract = np.where(np.array([*map(bool, rows.symbol_names)])[rows.symbols], rows.symbols, np.nan)
    rolls = np.append(False, np.abs(np.diff(carry_both_ways(contract))) > 0)
    if not rolls.any() or bars.price is not None:
        return bars
    if 2 * rolls.sum() > len(rolls) and bars.bar_seconds * NS_PER_SECOND <= DAY:
        log.warn(f"{rows.labels.get('contract', 'The symbol')} changes on most rows, so it marks no rolls.")
        return bars
    before, split = previous_close(bars), np.ones(len(bars)) if bars.split is None else bars.split
    opening = np.where(bars.has_open & (bars.open != before), bars.open, bars.close)
    gaps = np.where(rolls, before - np.where(split != 1, before / split, opening), 0.0)
    gaps = np.maximum(gaps, -0.99 * bars.close) + (0.0 if bars.dividend is None else bars.dividend)
    split = np.where(rolls, 1.0, split)
    log.warn(
        f"The contract changes {plural(int(rolls.sum()), 'time')}, and the gap at each roll is not earned. "
        "Rolls are not charged for. If the prices are back-adjusted already, set --data.adjusted=all."
    )
    return replace(bars, dividend=gaps if gaps.any() else None, split=split if (split != 1).any() else None)


def _in_new_units(bars: Bars) -> Bars:
    """A bar of a week may open before its split. All its prices are then put in the units after it."""
    if bars.split is None or not bars.has_open:
        return bars
    large, prices = np.abs(np.log(bars.split)) > LARGE_SPLIT, dict[str, Any]()
    for name in ("open", "high", "low"):
        written = getattr(bars, name)
        distance = np.log(written / bars.close)
        old = large & (np.abs(distance - np.log(bars.split)) < np.abs(distance) / 2)
        prices[name] = np.where(old, written / bars.split, written)
    return replace(bars, **prices)
