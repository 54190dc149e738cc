"""Bars that a charting program drew, or that stand in reverse, found by the identities that define them."""

import numpy as np

from agent.dataset.bars import Floats, Mask
from agent.dataset.doubts.doubt import BLOCKS, Doubt
from agent.dataset.doubts.sample import PriceSample

ADVICE = "Set the chart to ordinary candles, and export it again."
MIDDLE_TOLERANCE, MIDDLE_SHARE = 0.15, 0.6  # of the body before, which allows for rounding; of the bars
BRICK_TOLERANCE, BRICK_SHARE = 0.12, 0.9
REVERSED_GAP, REVERSED_SHARE = 0.5, 0.65  # of the gap; of the bars. Prices that are pure noise reach 0.3


def heikin_ashi(sample: PriceSample) -> list[Doubt]:
    last_open = sample.bars.open[sample.before]
    body = np.abs(sample.last_close - last_open)
    in_middle = np.abs(sample.open - (last_open + sample.last_close) / 2) < MIDDLE_TOLERANCE * body
    if not (most := _most(sample, in_middle, MIDDLE_SHARE)):
        return []
    sentence = (
        f"These are Heikin-Ashi candles, whose prices never traded: {most} "
        "open halfway between the open and the close of the bar before."
    )
    return [Doubt("heikin_ashi", sentence, ADVICE, BLOCKS)]


def renko(sample: PriceSample, closes_only: bool) -> list[Doubt]:
    """Each body is one brick, in points or in per cent. Between closes, a turn takes two."""
    size = sample.close - (sample.last_close if closes_only else sample.open)
    alike = _alike(size, closes_only) | _alike(size / sample.close, closes_only)
    # Bodies are alike, too, where only the close is adjusted. But then the closes move by far less.
    moved = np.abs(sample.close - sample.last_close) > 0.7 * np.abs(size)
    if not (most := _most(sample, alike & moved[1:], BRICK_SHARE)):
        return []
    sentence = (
        f"These are Renko bricks, or other steps of one size: {most} move "
        "as far as the bar before. A brick is drawn only once the price has passed it."
    )
    return [Doubt("renko", sentence, ADVICE, BLOCKS)]


def reversed_rows(sample: PriceSample) -> list[Doubt]:
    """Bars that close where the one before opened, when they should open where it closed."""
    joins = np.abs(sample.close - sample.bars.open[sample.before])
    backward = joins < REVERSED_GAP * np.abs(sample.open - sample.last_close)
    if not (most := _most(sample, backward, REVERSED_SHARE)):
        return []
    sentence = (
        f"The rows seem to run backward in time: {most} of bars close near "
        "the open of the bar before, and open far from its close."
    )
    advice = "Check the order of the rows, and that open and close are not swapped."
    return [Doubt("backfilled", sentence, advice, BLOCKS)]


def _most(sample: PriceSample, marked: Mask, least: float) -> str:
    """The clearest span in which over `least` of the bars are marked, with that share; or nothing."""
    count = sample.sums(marked)
    share = count / sample.sizes
    span = sample.clearest(share > least, count * share)
    return "" if span is None else f"{sample.where(span)}, {share[span]:.0%}"


def _alike(size: Floats, turns_double: bool) -> Mask:
    turns = np.concatenate(([False], size[1:] * size[:-1] < 0))
    brick = np.abs(size) / (1 + turns) if turns_double else np.abs(size)
    return np.abs(np.diff(brick)) < BRICK_TOLERANCE * brick[1:]
