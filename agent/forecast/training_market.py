"""What a model learns from: the features, and returns that only count what this account can earn."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from agent.core.market import Market
from agent.dataset.bars import Mask
from agent.dataset.dataset import Dataset
from agent.dataset.filters import decayed_sum
from agent.dataset.steps import STEP, Step
from agent.features.built_in import RETURN_CLIP, SLOW_SPAN, VOL_FLOOR_SHARE
from agent.features.compute import Features
from agent.forecast.cross_sections import CrossSections

OWN_SHARE = 0.8  # of a stock's volatility: its own move
COMMON_SHARE = 0.25  # of a bar's mean return. With all of it, trees mostly forecast the market's noise
LIKE_VOLATILITY = 2.0  # returns are compared as they are, within this factor of the median volatility


def training_market(dataset: Dataset, features: Features, neutral: bool = False) -> Market:
    """For a dataset that holds each instrument's whole history."""
    steps = dataset.steps.copy(order="F")
    steps[:, STEP.vol] = features.volatility
    steps[~dataset.eligible, STEP.blocked] = 1
    if neutral:
        _hedge(Step(*steps.T), dataset)
    if dataset.flat.any():
        _leave_out_nights(Step(*steps.T), dataset.flat, dataset.costs.rate)
    return Market(features.values, steps, tuple(dataset.starts.tolist()), dataset.bars.time)


def residual_market(dataset: Dataset, market: Market, least: int) -> Market:
    """What a forecast learns from in a broad universe; `market` itself if no bar has `least` instruments.

    A few huge moves, such as runs at a price limit, outweigh all the others, and the moves that instruments
    share are mostly noise. So each return becomes a clipped z-score among those of its bar, net of the
    leading principal components of earlier bars, plus a share of the bar's mean. It counts from the order's
    fill to the next, since no order can earn what comes before, and is 0 where none can fill. That reads one
    bar ahead, which the gap between a fold's windows allows for.
    """
    step = Step(*market.steps.T)
    goes_on = np.append(dataset.instrument[2:] == dataset.instrument[:-2], [False] * 2)
    rows = np.flatnonzero(goes_on & (step.blocked == 0))
    bar = dataset.bar_numbers[dataset.time_index[rows + 1]]
    broad = np.bincount(bar)[bar] >= least
    if not broad.any():
        return market
    earned, vol = (step.move - step.gap)[rows] + (step.gap + step.income)[rows + 1], step.vol[rows]
    moves = (earned / vol).clip(-RETURN_CLIP, RETURN_CLIP)

    cross_section = CrossSections(pd.factorize(bar[broad], sort=True)[0], dataset.instrument[rows[broad]])
    relative_vol = vol[broad] / cross_section.median(vol[broad])
    comparable = earned[broad] / relative_vol * relative_vol.clip(1 / LIKE_VOLATILITY, LIKE_VOLATILITY)
    residuals = cross_section.z_scores(cross_section.net_of_factors(cross_section.z_scores(comparable)))
    moves[broad] = OWN_SHARE * residuals + COMMON_SHARE * cross_section.mean(moves[broad])

    steps = market.steps.copy(order="F")
    learnt = Step(*steps.T)
    learnt.gap[:] = learnt.stop_from[:] = learnt.income[:] = learnt.move[:] = 0
    learnt.move[rows] = np.maximum(moves * vol, -0.99)
    learnt.low[:], learnt.high[:] = learnt.move.clip(max=0), learnt.move.clip(min=0)
    learnt.log_return[:] = np.log1p(learnt.move)
    return replace(market, steps=steps)


def _hedge(step: Step, dataset: Dataset) -> None:
    """Leave what a position earns once it is hedged with equal risk in its group, and the volatility of that.

    These are rewards, and no input: a step is set against all those that end in the same bar.
    """
    unhedged, goes_on = step.move.copy(), np.append(np.diff(dataset.instrument) == 0, False)
    rows = np.flatnonzero(dataset.eligible & goes_on)
    bar = dataset.bar_numbers[dataset.time_index[rows + 1]]
    bucket = np.unique(
        bar * len(dataset.symbols) + dataset.groups[dataset.instrument[rows]], return_inverse=True
    )[1]
    count = np.bincount(bucket)
    for columns in ((step.gap, step.stop_from), (step.move, step.low, step.high, step.log_return)):
        moves = np.clip(columns[0][rows] / step.vol[rows], -RETURN_CLIP, RETURN_CLIP)
        common = (np.bincount(bucket, moves) / count)[bucket] * step.vol[rows]
        for column in columns:
            column[rows] = np.maximum(column[rows] - common, -0.99)
    keep = 1 - 2 / (SLOW_SPAN + 1)
    for start, stop in pairwise(dataset.starts):
        vol = step.vol[start:stop]
        before, after = (
            decayed_sum(np.minimum(np.abs(move[start:stop] / vol), RETURN_CLIP) ** 2, keep)
            for move in (unhedged, step.move)
        )
        # The step that has just ended is set against closes of its bar that may be still to come.
        vol[2:] *= np.sqrt((after + 1) / (before + 1))[:-2].clip(VOL_FLOOR_SHARE**2, 1)


def _leave_out_nights(step: Step, flat: Mask, rate: float) -> None:
    """Under `account.flat_at`, a position kept overnight earns nothing, and pays to leave and return."""
    before = np.append(False, flat[:-1])
    leaves, returns = flat & ~before, before & ~flat
    for column in (step.move, step.low, step.high, step.stop_from, step.gap):
        column[returns] = (1 + column[returns]) / (1 + step.gap[returns]) - 1
    step.gap[flat & before] = step.income[before] = step.years[flat] = 0
    for column in (step.move, step.low, step.high, step.stop_from):
        column[flat] = step.gap[flat]
    for column in (step.long_charge, step.short_charge):
        column[flat] = 2 * (rate + step.cost[flat]) * leaves[flat]
    step.log_return[:] = np.log1p(step.move)
