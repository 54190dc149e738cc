"""Prices whose next move echoes the last one: a bounce between bid and ask, an average, a smoothing.

An echo that ends after one bar is mended by filling at the next close. One that lasts is not. Honest momentum
and reversion differ from both: they are faint beside the noise, so they fade slowly from lag 1 on.
"""

import numpy as np

from agent.dataset.bars import Floats
from agent.dataset.doubts.doubt import BLOCKS, Doubt, filled_late
from agent.dataset.doubts.sample import PriceSample

# How far the correlation at lag 1 must pass that at lag 2: where opens copy the close before, where they all
# but do (coins, which reach 0.13 on daily bars), and where they are prices of their own.
STEP_COPIED, STEP_NEAR, STEP_OWN = 0.08, 0.15, 0.25
COPIED_SHARE, NEAR_SHARE, NEAR_GAP = 0.7, 0.4, 0.05
PART_MARGIN = 0.1  # more, in the shortest spans: quiet months of real five-minute bars reach 0.11
LASTING, LASTING_OWN, LASTING_ALONE = 0.05, 0.15, 0.3  # at lag 2: after a step, with true opens, with no step
LASTING_LIGHT = 0.02
DEEP = 0.14  # at lag 1: more than any honest market has
EVERY_PRICE, DELAYED = 0.12, 0.15
GAP_AND_BODY = 0.3
EVERY_PRICE_LIGHT = 0.07
STALE_SHARE, STALE_TELLS = 0.01, 0.25  # of the bars; a stale price has a correlation of about 0.6
# The side of a bar's longer wick, with a later move. Real markets are within 0.04. Rounded to coarse ticks,
# they reach 0.45 with the next bar, and next to nothing with the one after.
WICK_AND_LATER, WICK_AND_NEXT, FEW_TICKS = 0.08, 0.3, 3
MIDPOINTS = "Bars of the midpoint between bid and ask have no bounce."
RAW_PRICES = "Export the prices as they traded, with no average or indicator applied."


def echo_doubts(sample: PriceSample, at_close: bool) -> list[Doubt]:
    """`at_close`: whether orders would fill at the deciding close, whatever the opens are."""
    move, part = sample.move, sample.is_part
    first, error = sample.correlation(move, move if at_close else sample.body, 1)
    second, second_error = sample.correlation(move, move, 2)
    gaps = np.abs(sample.gap)
    copies = sample.sums(gaps < 0.002) / sample.sizes
    copied = at_close | (copies > COPIED_SHARE)
    near = (copies > NEAR_SHARE) | (sample.sums(gaps) < NEAR_GAP * sample.sizes)
    lasting = np.sign(first) * second
    step = np.abs(first) - np.maximum(lasting, 0)
    needed = np.where(copied, STEP_COPIED, np.where(near, STEP_NEAR, STEP_OWN))
    needed += PART_MARGIN * sample.shortness
    sure = step > np.where(part, 4.0, np.where(np.abs(first) > DEEP, 2.0, 2.5)) * np.hypot(
        error, second_error
    )
    echoes = sure & (step > needed)
    # A side of the spread that holds for some bars: a smaller step, but more reversal than any market's.
    echoes |= copied & ~part & (first < -np.maximum(DEEP, 5 * error)) & (step > -first / 3)

    lasts = echoes & (lasting > np.where(part, LASTING_OWN, LASTING))
    lasts |= (sure & (step > STEP_COPIED) & (lasting > LASTING_OWN)) | (np.abs(second) > LASTING_ALONE)
    lasts &= np.abs(second) > np.where(part | ~echoes, 5.0, 2.5) * second_error
    # A light smoothing leaves the square of its first echo, which a long file is enough to trade on.
    lasts |= echoes & ~part & (first > 0) & (second > np.maximum(LASTING_LIGHT, 4 * second_error))
    doubts = []
    if (span := sample.clearest(lasts, np.abs(second) / second_error)) is not None:
        sentence = (
            f"The prices look smoothed, or stale for several bars: {sample.where(span)}, a move has a "
            f"correlation of {first[span]:+.2f} with the next, and still {second[span]:+.2f} with the one "
            "after."
        )
        doubts.append(Doubt("smoothed", sentence, RAW_PRICES, BLOCKS))
    if (span := sample.clearest(echoes & ~lasts, step / error)) is not None and not doubts:
        seen = (
            f"{sample.where(span)}, a move has a correlation of {first[span]:+.2f} with the next, and "
            f"{second[span]:+.2f} with the one after."
        )
        if first[span] < 0:
            kind, sentence = "bounce", f"The closes seem to bounce between bid and ask: {seen}"
            advice = MIDPOINTS
        else:
            kind, sentence = "averaged", f"The closes look like averages, or stale prices: {seen}"
            advice = "Use each period's last traded price if you can get it."
        doubts.append(filled_late(kind, sentence, advice))
    return doubts


def fainter_smoothing(sample: PriceSample) -> list[Doubt]:
    """What lags 1 and 2 cannot tell from momentum: gaps that echo as moves do, and an echo that is late."""
    (first, error), (gaps, gaps_error) = sample.move_autocorrelation, sample.gap_autocorrelation
    found = (first > np.maximum(EVERY_PRICE, 5 * error)) & (gaps > np.maximum(EVERY_PRICE, 5 * gaps_error))
    move = sample.move - sample.move.mean()
    lags = np.array([move[:-lag] @ move[lag:] for lag in range(2, 6)]) / (move @ move + 1e-12)
    peaks = lags[1:-1] - np.maximum(np.maximum(lags[:-2], lags[2:]), 0)
    if (span := sample.clearest(found, first / error)) is not None:
        seen = _every_price(sample, span, first, gaps)
    elif peaks.max() > max(DELAYED, 7 * sample.caution / len(move) ** 0.5):
        seen = (
            f"a part of each move comes {3 + peaks.argmax()} bars late (a correlation of {peaks.max():+.2f})"
        )
    else:
        return []
    return [Doubt("smoothed", f"The prices look smoothed: {seen}.", RAW_PRICES, BLOCKS)]


def stale_prices(sample: PriceSample) -> list[Doubt]:
    """Opens that lag the market: a few that repeat an old price, or all of them by a light smoothing."""
    bars, rows, move = sample.bars, sample.rows, sample.move
    wicks = np.sign(bars.high[rows] + bars.low[rows] - 2 * sample.close)
    stale_open = (sample.open == bars.open[sample.before]) & (sample.gap != 0)
    stale_close = (move == 0) & (wicks != 0)
    seen = ""
    for name, stale, lag in (
        ("open", stale_open[1:], -sample.gap[1:]),
        ("close", stale_close[:-1], wicks[:-1]),
    ):
        lag, earned = lag[stale], sample.body[1:][stale]
        together = lag @ earned / (np.linalg.norm(lag) * np.linalg.norm(earned) + 1e-12)
        if stale.mean() > STALE_SHARE and together > max(STALE_TELLS, 5 / len(lag) ** 0.5):
            seen = (
                f"{len(lag):,} {name}s repeat the {name} before, and the price then returns to where it had "
                f"been trading (a correlation of {together:+.2f})"
            )
    (first, error), (gaps, gaps_error) = sample.move_autocorrelation, sample.gap_autocorrelation
    if min(first[0], gaps[0]) > max(EVERY_PRICE_LIGHT, 5 * error[0], 5 * gaps_error[0]):
        seen = _every_price(sample, 0, first, gaps)
    if not seen or sample.is_coarse(FEW_TICKS):  # there, a price repeats by bouncing
        return []
    return [filled_late("averaged", f"Some prices look stale: {seen}.", RAW_PRICES)]


def _every_price(sample: PriceSample, span: int, first: Floats, gaps: Floats) -> str:
    return (
        f"{sample.where(span)}, a move has a correlation of {first[span]:+.2f} with the next, and even a "
        f"gap to the open has {gaps[span]:+.2f} with the next gap"
    )


def drawn_opens(sample: PriceSample) -> list[Doubt]:
    """Opens that were worked out from the bar's own prices. Those that only bounce are a wide spread's."""
    together, error = sample.correlation(sample.gap, sample.body)
    bounces = (together < 0) & (sample.move_autocorrelation[0] < 3 * error)
    found = (np.abs(together) > np.maximum(GAP_AND_BODY + 0.15 * sample.is_part, 5 * error)) & ~bounces
    if (span := sample.clearest(found, np.abs(together) / error)) is None:
        return []
    sentence = (
        f"The opens look computed, not traded: {sample.where(span)}, the gap to a bar's open has a "
        f"correlation of {together[span]:+.2f} with its move from there. In real markets it is near 0."
    )
    return [Doubt("smoothed", sentence, RAW_PRICES, BLOCKS)]


def early_ranges(sample: PriceSample, next_close: bool) -> list[Doubt]:
    """Highs and lows that tell of a later bar. In an honest market, wicks foretell next to nothing."""
    bars, rows = sample.bars, sample.rows
    above = np.maximum(bars.high[rows] - np.maximum(sample.open, sample.close), 0)
    below = np.maximum(np.minimum(sample.open, sample.close) - bars.low[rows], 0)
    side = np.sign(above - below)

    def seen(earned: Floats, lag: int, least: float | Floats) -> str:
        together, error = sample.correlation(side, earned, lag)
        found = np.abs(together) > np.maximum(least, 5 * error)
        if (span := sample.clearest(found, np.abs(together) / error)) is None:
            return ""
        return (
            f"{sample.where(span)}, the side of the longer wick has a correlation of {together[span]:+.2f} "
            f"with the {'next bar' if lag == 1 else 'bar after the next'}."
        )

    least = WICK_AND_LATER + PART_MARGIN * sample.shortness
    later, following = seen(sample.move, 2, least), "" if next_close else seen(sample.body, 1, least)
    if following and not later and not sample.is_coarse(FEW_TICKS):
        later = seen(sample.body, 1, WICK_AND_NEXT)
    if later:
        advice = "Check that no column is shifted against the others."
        return [Doubt("backfilled", f"The highs and lows give away a later bar: {later}", advice, BLOCKS)]
    if not following:
        return []
    sentence = (
        f"The opens seem to lie off the market, as on coarse ticks or one side of a spread: {following}"
    )
    return [filled_late("bounce", sentence, MIDPOINTS)]
