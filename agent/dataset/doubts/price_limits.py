"""Daily limits on the price, found from moves that pile up at one largest size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agent.dataset.bars import Bars, Floats, Ints, Mask
from agent.dataset.doubts.doubt import MENDED, Action, Doubt, bar_names
from agent.dataset.fills import LIMIT_TOLERANCE, FillRule
from agent.dataset.phrases import plural

LATEST_BARS = 250_000
MIN_LOCKS = 8
LARGEST = 3  # of an instrument's moves each way. Not the very largest alone: a first day has no limit
NEAR = 1 - 7 * LIMIT_TOLERANCE  # of a limit: the smallest move that `_piles_up` counts
MOST_LIMITS = 3  # each way, in one universe: exchanges have boards with limits of their own
SMALLEST_SHARED = 0.02  # smaller moves pile up on coarse ticks too
COPIED_OPENS = 0.3  # of the bars after a lock, which open at that very price


def own_limit(bars: Bars) -> list[Doubt]:
    """One instrument's moves pile up at the largest size, and go on in the next bar."""
    start = max(len(bars) - LATEST_BARS, 0)
    moves = _moves(bars)
    if len(moves) < 10 * MIN_LOCKS:
        return []
    ends = np.sort(moves)[[LARGEST - 1, -LARGEST]].tolist()
    piles = {end: _at(moves[:-1], end) for end in ends if end and _piles_up(moves[:-1], end)}
    if not piles:
        return []
    rows = np.flatnonzero(np.any(list(piles.values()), axis=0))
    if not _goes_on(moves[rows], moves[rows + 1]):
        return []
    limits = tuple(float(np.median(moves[:-1][pile])) for pile in piles.values())
    sentence = (
        f"The price locks at a limit of {_in_words(limits)} in {plural(len(rows), 'bar')}, and then mostly "
        f"moves on: {bar_names(bars, start + rows + 1)}."
    )
    return [_doubt(sentence, limits, bars.open[start + rows + 2] == bars.close[start + rows + 1])]


def shared_limits(instruments: Sequence[Bars]) -> dict[str, Doubt]:
    """By symbol: the limits that instruments share, even for one that has seldom or never reached them."""
    instruments = [bars[-LATEST_BARS:].adjusted() for bars in instruments if len(bars) > 2]
    if len(instruments) < 2:
        return {}
    moves = np.concatenate([np.append(np.nan, _moves(bars)) for bars in instruments])
    later = np.append(moves[1:], np.nan)
    lengths = [len(bars) for bars in instruments]
    owner = np.repeat(np.arange(len(instruments)), lengths)
    time = np.concatenate([bars.time for bars in instruments])
    ends = [np.sort(own[1:]) for own in np.split(moves, np.cumsum(lengths)[:-1])]
    largest = np.concatenate([np.append(own[:LARGEST], own[-LARGEST:]) for own in ends])
    candidates = [*_commonest(largest[largest < 0]), *_commonest(largest[largest > 0])]
    large = np.flatnonzero(np.abs(moves) > NEAR * min(map(abs, candidates), default=np.inf))

    piles = {}  # the rows at each limit, in the instruments that keep to it
    for limit in candidates:
        near = large[moves[large] / limit > NEAR]
        near = near[_keeps_to(limit, moves[near], owner[near], len(instruments))[owner[near]]]
        rows = near[_at(moves[near], limit)]
        # One crash is many moves of one size too, but all at one time.
        if _piles_up(moves[near], limit) and len(np.unique(time[rows])) >= MIN_LOCKS:
            piles[float(np.median(moves[rows]))] = rows
    # Splits that the prices do not allow for pile up too, but only one way, and the price does not go on.
    piles = {
        limit: rows
        for limit, rows in piles.items()
        if _goes_on(moves[rows], later[rows])
        or (abs(limit) >= SMALLEST_SHARED and _at(np.array(list(piles)), -limit).any())
    }
    if not piles:
        return {}
    # A limit holds both ways, though the prices may have reached it only one way.
    limits = sorted([*piles, *(-limit for limit in piles if not _at(np.array(list(piles)), -limit).any())])
    keeps = np.array([_keeps_to(limit, moves[large], owner[large], len(instruments)) for limit in limits]).T
    rows = np.concatenate(list(piles.values()))
    rows = rows[~np.isnan(later[rows])]
    opening, close = (np.concatenate([getattr(b, name) for b in instruments]) for name in ("open", "close"))
    copied, locks = opening[rows + 1] == close[rows], plural(len(rows), "bar")
    doubts = {}
    for bars, kept in zip(instruments, keeps, strict=True):
        if own := tuple(np.array(limits)[kept].tolist()):
            sentence = f"It keeps to a limit of {_in_words(own)}, at which the instruments lock in {locks}."
            doubts[bars.symbol] = _doubt(sentence, own, copied)
    return doubts


def combined(own: list[Doubt], shared: Doubt | None) -> list[Doubt]:
    """One doubt with an instrument's own limits and those that it shares."""
    if not own or shared is None:
        return own or ([shared] if shared else [])
    known = np.array(shared.rule.limits)
    limits = sorted([*known.tolist(), *(one for one in own[0].rule.limits if not _at(known, one).any())])
    return [replace(own[0], rule=replace(own[0].rule, limits=tuple(limits)))]


def _doubt(sentence: str, limits: tuple[float, ...], copied_opens: Mask) -> Doubt:
    doubt = Doubt("limit_lock", sentence, "", MENDED, rule=FillRule(limits=limits))
    if copied_opens.sum() <= COPIED_OPENS * len(copied_opens):
        return doubt
    rule = FillRule("next_close", limits=limits)  # the next open is that same price
    return replace(doubt, rule=rule, fills=("next_close", "close"), action=Action.WAIT_AND_NEXT_CLOSE)


def _moves(bars: Bars) -> Floats:
    close = bars.close[-LATEST_BARS:]
    return close[1:] / close[:-1] - 1


def _at(moves: Floats, limit: float) -> Mask:
    return np.abs(moves / limit - 1) < LIMIT_TOLERANCE


def _piles_up(moves: Floats, limit: float) -> bool:
    """Whether many more moves are of this size than of one just below, in a window three times as wide."""
    count = np.count_nonzero(_at(moves, limit))
    below = np.count_nonzero(np.abs(moves / limit - 1 + 4 * LIMIT_TOLERANCE) < 3 * LIMIT_TOLERANCE)
    return bool(count >= MIN_LOCKS and count > below / 3 + 2 * below**0.5)


def _goes_on(moves: Floats, later: Floats) -> bool:
    return bool(np.nansum(np.sign(moves * later)) >= max(0.2 * len(moves), 2 * len(moves) ** 0.5))


def _keeps_to(limit: float, moves: Floats, owner: Ints, count: int) -> Mask:
    """[count]: whether an instrument seldom goes beyond the limit, as on a first day or after a halt."""
    beyond = np.bincount(owner[moves / limit > 1 + LIMIT_TOLERANCE], minlength=count)
    return beyond < LARGEST + np.bincount(owner[_at(moves, limit)], minlength=count)


def _commonest(moves: Floats) -> list[float]:
    """The sizes around which most of these moves, which are of one sign, lie."""
    sizes, found = np.sort(np.abs(moves)), list[float]()
    while len(sizes) >= MIN_LOCKS and len(found) < MOST_LIMITS:
        stops = np.searchsorted(sizes, sizes * (1 + LIMIT_TOLERANCE))
        first = int((stops - np.arange(len(sizes))).argmax())
        size = float(np.median(sizes[first : stops[first]]))
        found.append(size * float(np.sign(moves[0])))
        sizes = sizes[np.abs(sizes / size - 1) > 2 * LIMIT_TOLERANCE]
    return found


def _in_words(limits: Sequence[float]) -> str:
    return " and ".join(f"{limit:+.1%}" for limit in limits)
