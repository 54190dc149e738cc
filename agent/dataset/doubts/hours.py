"""One side of a spread that widens at some hour: the bid dips and returns, though the market stood still."""

import numpy as np

from agent.dataset.bars import Floats, Ints, Mask
from agent.dataset.doubts.doubt import MENDED, Doubt, filled_late
from agent.dataset.doubts.sample import PriceSample
from agent.dataset.fills import MINUTES, FillRule, minute_of_day

SURE, LIKELY = 5.0, 2.5  # t. The lower serves beside a sure hour, since summer time moves the hour by one
TAKEN_BACK = 0.08  # the least correlation of gap and body: in a long file, anything is significant
ALL_DAY = 0.25  # the same, where every hour has it
ONE_SIDED = 0.25  # the mean gap, in its standard deviations
UNDONE = 0.3  # the same, of one move and the next
LONGEST_DIP = 4  # hours
DEEP, SHALLOW = 0.25, 0.1  # in mean moves: the larger and the smaller of a dip's two steps
ADVICE = "Bars of the midpoint between bid and ask have no such dip."


def wide_spread(sample: PriceSample, closes_only: bool) -> list[Doubt]:
    minute = minute_of_day(sample.bars.time[sample.rows])
    if minute.min() == minute.max() and sample.gap @ sample.body >= -TAKEN_BACK * _spread(sample):
        return []  # daily bars, with no sign of it: the tables by minute take most of the time
    used = np.bincount(minute, minlength=MINUTES) > 0
    opens, closes = np.zeros((2, MINUTES), bool)
    signs = []
    if not closes_only and sample.gap.any():
        hours, t, everywhere = _gaps_taken_back(sample, minute)
        opens = np.repeat(hours, 60)
        if everywhere:
            sentence = (
                f"Bars take back their opening gap, at whatever time they open (t = {t:.1f} "
                f"{sample.where(0)}). The opens look like one side of a wide spread."
            )
            return [filled_late("wide_spread", sentence, ADVICE)]
        if hours.any():
            signs.append(f"Bars at {_times(sample, opens, used)} take back their opening gap (t = {t:.1f}).")
    if used.sum() > 2:
        gap, body = (np.zeros(len(sample)), sample.move) if closes_only else (sample.gap, sample.body)
        dip_opens, closes = _daily_dips(gap, body, minute)
        false_closes, false_opens = _closes_taken_back(sample, minute)
        dip_opens, closes = dip_opens | false_opens, closes | false_closes
        opens = opens | dip_opens
        if (dips := dip_opens | closes).any():
            signs.append(f"Day after day, bars at {_times(sample, dips, used)} step away and back.")
    if not signs:
        return []
    rule = FillRule(
        wide_opens=tuple(np.flatnonzero(opens).tolist()), wide_closes=tuple(np.flatnonzero(closes).tolist())
    )
    sentence = " ".join([*signs, "That looks like one side of a spread that widens then."])
    return [Doubt("wide_spread", sentence, ADVICE, MENDED, rule=rule)]


def _spread(sample: PriceSample) -> float:
    return float(np.linalg.norm(sample.gap) * np.linalg.norm(sample.body))


def _gaps_taken_back(sample: PriceSample, minute: Ints) -> tuple[Mask, float, bool]:
    """[24] hours in which they are more than in the others, the lowest t, and whether they are all day.

    A little noise in every open is taken back too, but no order gains from it unless it has a side.
    """
    product = sample.gap * sample.body
    by_minute: Floats = np.array(
        [np.bincount(minute, x, MINUTES) for x in (product, product**2, sample.gap**2, sample.body**2)]
    )
    by_hour = by_minute.reshape(4, 24, 60).sum(2)
    spread = np.sqrt(by_hour[2] * by_hour[3])
    usual = min(float(np.median(by_hour[0, spread > 0] / spread[spread > 0])), 0.0) if spread.any() else 0.0
    hourly, minutely = _reversal(by_hour, usual), _reversal(by_minute, usual).reshape(24, 60)
    hours, lowest = _marked(hourly[:, None]) | _marked(minutely), min(hourly.min(), minutely.min())
    rest = float(_reversal(by_hour[:, ~hours].sum(1), 0.0))
    one_sided = abs(sample.gap.mean()) > ONE_SIDED * sample.gap.std()
    everywhere = rest < -SURE and (usual < -ALL_DAY or (usual < -TAKEN_BACK and one_sided))
    return hours, rest if everywhere else float(lowest), bool(everywhere)


def _marked(t: Floats) -> Mask:
    """The hours of a [24, times] t that have a time which is sure, or likely and an hour from a sure one."""
    sure = t < -SURE
    beside = np.roll(sure, 1, 0) | np.roll(sure, -1, 0)
    likely = np.sqrt(LIKELY**2 + 2 * np.log(beside.sum(1, keepdims=True).clip(1)))  # more tries, more luck
    return np.asarray((sure | (beside & (t < -likely))).any(1))


def _reversal(sums: Floats, usual: float) -> Floats:
    """The t of a correlation beyond the `usual` one, or 0 if it is too slight."""
    product, square, gap, body = sums
    beyond = product - usual * np.sqrt(gap * body)
    return np.where(beyond < -TAKEN_BACK * np.sqrt(gap * body), beyond / np.sqrt(square + 1e-12), 0.0)


def _daily_dips(gap: Floats, body: Floats, minute: Ints) -> tuple[Mask, Mask]:
    """[minutes] each: those whose opens, and whose closes, lie between a daily step and the step back."""
    count = np.bincount(minute, minlength=MINUTES)
    slots = np.flatnonzero(count)
    # Half-steps in the order of the day: each slot's gap leads to its open, and its body to its close.
    total, square = (
        np.stack([np.bincount(minute, x**power, MINUTES)[slots] for x in (gap, body)], 1).ravel()
        for power in (1, 2)
    )
    days, at = np.repeat(count[slots], 2), np.repeat(slots, 2)
    mean = total / days
    t = mean / np.sqrt(np.maximum(square / days - mean**2, 0.01) / days) * (days >= 20)
    steps = np.flatnonzero((np.abs(t) > SURE - 1.5) & (np.abs(mean) > SHALLOW))
    apart = (1.5 if len(slots) <= 48 else 2) * SURE  # finer bars have many more pairs to try
    marked = np.zeros((MINUTES, 2), bool)
    for step in steps[np.abs(mean[steps]) > DEEP].tolist():
        fits = (mean[steps] / mean[step] < -0.25) & (np.abs(t[steps] - t[step]) > apart)
        ways = [
            (away + np.arange((back - away) % len(at) + 1)) % len(at)
            for other in steps[fits].tolist()
            for away, back in ((step, other), (other, step))
            if (at[back] - at[away]) % MINUTES <= 60 * LONGEST_DIP
        ]
        if ways := [way for way in ways if abs(mean[way].sum()) < 0.5 * abs(mean[step])]:
            between = min(ways, key=len)[:-1]
            marked[at[between], between % 2] = True
    return marked[:, 0], marked[:, 1]


def _closes_taken_back(sample: PriceSample, minute: Ints) -> tuple[Mask, Mask]:
    """[minutes] each: those whose move the next bar undoes, unlike the rest; and those of that next bar."""
    move, body = sample.move[:-1], sample.body[1:]
    product = move * body
    together, square, moves, bodies = (
        np.bincount(minute[:-1], values, MINUTES) for values in (product, product**2, move**2, body**2)
    )
    spread = np.sqrt(moves * bodies) + 1e-12
    beyond = together - min(together.sum() / spread.sum(), 0.0) * spread
    closes = (beyond < -UNDONE * spread) & (beyond < -(SURE - 0.5) * np.sqrt(square))
    return closes, np.bincount(minute[1:], closes[minute[:-1]], MINUTES) > 0


def _times(sample: PriceSample, marks: Mask, used: Mask) -> str:
    """Such as `00:00 and 21:00 to 22:55 UTC`."""
    clock = [f"{minute // 60:02}:{minute % 60:02}" for minute in np.flatnonzero(used).tolist()]
    edges = np.flatnonzero(np.diff(marks[used], prepend=False, append=False)).reshape(-1, 2).tolist()
    runs = [
        clock[start] if stop == start + 1 else f"{clock[start]} to {clock[stop - 1]}" for start, stop in edges
    ]
    return " and ".join(runs) + (" UTC" if sample.bars.utc else "")
