"""Bars, accounts and whole studies whose decisions come from a script, so that no training is needed."""

from dataclasses import fields, replace

import numpy as np

from agent import constants as c
from agent.core.members import History, Member, Policies, Trained
from agent.core.track import Track
from agent.data.bars import NS_PER_SECOND, Bars
from agent.data.features import fit_scaler, prepare
from agent.data.folds import plan_folds
from agent.data.steps import STEP
from agent.evaluation.assessment import assess
from agent.isv.bootstrap import starting_row
from agent.isv.slots import SLOTS
from agent.reference.seed_account import SeedAccount

HOUR = 3600 * NS_PER_SECOND
START = int(np.datetime64("2021-01-04", "ns").astype(np.int64))


def costing(bps, **settings):
    return starting_row({"fee_bps": bps, "slippage_bps": 0, **settings})


def bars_of(opens, closes, lows=None, highs=None):
    opens, closes = np.array(opens, float), np.array(closes, float)
    lows = np.minimum(opens, closes) if lows is None else np.array(lows, float)
    highs = np.maximum(opens, closes) if highs is None else np.array(highs, float)
    return Bars(START + HOUR * np.arange(len(opens)), opens, highs, lows, closes, np.zeros(len(opens)))


def gapped_bars(count, seed, vol=0.01, drift=0.0):
    """Hourly bars whose opens lie well away from the closes before them. `drift` may be an array."""
    random = np.random.default_rng(seed)
    gaps, bodies = vol * random.standard_normal((2, count)) * [[0.5], [1.0]]
    closes = 100 * np.exp(np.cumsum(gaps + bodies + drift))
    bars = bars_of(closes / np.exp(bodies + drift), closes)
    above, below = np.exp(vol * random.random((2, count)))
    return replace(bars, high=bars.high * above, low=bars.low / below, volume=random.gamma(2, 50, count))


def rescaled(bars, factor):
    return replace(bars, **{name: getattr(bars, name) * factor for name in ("open", "high", "low", "close")})


def random_directions(count, seed, hold=0.6):
    other = (1 - hold) / 3
    return np.random.default_rng(seed).choice(4, count, p=[other, hold, other, other])


def _run(steps, row, decide):
    account, rows = SeedAccount(row), []
    for bar, step in enumerate(steps):
        exposure, order = account.exposure, decide(account, bar, step[STEP.vol])
        net, closing, turnover, flags = account.settle(step) if bar < len(steps) - 1 else (0.0, 0.0, 0.0, 0)
        rows.append(
            (exposure, order.target, net, closing, turnover, 0.5, order.direction, order.flags | flags)
        )
    types = [np.float64] * 6 + [np.int8] * 2
    return Track(
        *(np.array(column, kind) for column, kind in zip(zip(*rows, strict=True), types, strict=True))
    )


def ordered(steps, row, targets):
    """Plain targets through the scalar account. None keeps the position."""

    def decide(account, bar, vol):
        return account.order(account.exposure if targets[bar] is None else targets[bar], vol)

    return _run(steps, row, decide)


def decided(steps, row, directions, seed=0):
    """Directions through the cap and the cooldown, at random sizes, closing at the end."""
    sizes = np.random.default_rng(seed).integers(3, size=len(steps))

    def decide(account, bar, vol):
        if bar >= len(steps) - 2:
            return account.order(0.0, vol)
        return account.decide(int(directions[bar]), sizes[bar], 0.5, vol)

    return _run(steps, row, decide)


def with_net(net, **columns):
    """A track with these returns. Columns that are not given are zeros."""
    blank = {field.name: np.zeros(len(net)) for field in fields(Track)}
    track = blank | {name: np.array(values, float) for name, values in ({"net": net} | columns).items()}
    return Track(**track | {name: track[name].astype(np.int8) for name in ("direction", "flags")})


def untrained(market, members, dropped=()):
    """A `Trained` with real scalers, no weights, and curves that stay within each slot's bounds."""
    count, random = len(members), np.random.default_rng(0)
    scalers = {m.windows[0]: None for m in members}
    scalers = {fold: fit_scaler(market.features[fold.train.start : fold.train.stop]) for fold in scalers}
    mean, scale = (np.array(part) for part in zip(*(scalers[m.windows[0]] for m in members), strict=True))
    weights = np.zeros((count, 1), np.float32)
    policies = Policies(weights, weights, np.array([m.isv for m in members]), mean, scale)
    steps = 2048 * np.arange(1, 101)
    low, high = np.array([(max(s.low, -100), min(s.high, 1e6)) for s in SLOTS.values()]).T
    history = History(steps, random.uniform(low, high, (len(steps), count, len(SLOTS))).astype(np.float32))
    gone = np.isin(np.arange(count), dropped)
    validation = np.where(gone, np.nan, random.normal(0, 0.02, (10, count))).astype(np.float32)
    return Trained(
        policies,
        steps[9::10],
        validation,
        np.zeros(count),
        np.full(count, 20480),
        np.zeros(count, int),
        gone,
        history,
    )


def study(bars, row, folds=3, seeds=2, dropped=(), verdict_from=0, script=None, run=decided):
    """An assessment of scripted members. `script(window, member)` gives directions; by default, at random."""
    market = prepare(bars)
    script = script or (lambda window, member: random_directions(len(window), member))
    members = [
        Member((fold,), seed, row) for fold in plan_folds(len(bars), folds, 0.4) for seed in range(seeds)
    ]
    windows = [member.windows[0].test for member in members[:-seeds]]
    tracks = [run(market.steps[w.start : w.stop], row, script(w, k)) for k, w in enumerate(windows)]
    return assess(bars, market, members, untrained(market, members, dropped), tracks, seeds, verdict_from)


def foresight(bars):
    """A script that knows each next bar: a certain edge."""
    rises = np.append(bars.close[1:] > bars.open[1:], False)
    return lambda window, member: np.where(rises[window.start : window.stop], c.LONG, c.SHORT)
