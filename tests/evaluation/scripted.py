"""Bars, accounts and whole studies whose decisions come from a script, so that no training is needed."""

from dataclasses import replace

import numpy as np

from agent import constants as c
from agent.account.curve import Curve
from agent.account.desk import built_in_features, open_desk
from agent.account.period import Brief, Period, Stake
from agent.account.portfolio import run_accounts
from agent.account.rules import Rules
from agent.account.stretch import Stretch
from agent.account.team import Risk, View, trading_policies
from agent.backend import choose
from agent.config import Config
from agent.core.jobs import FLATTEN, Traded
from agent.core.members import History, Policies, Trained
from agent.core.track import Track
from agent.dataset.bars import NS_PER_SECOND, Bars
from agent.features.scaler import fit_scaler
from agent.dataset.steps import STEP
from agent.dataset.universe import Universe
from agent.isv.slots import SLOTS
from agent.reference.seed_account import SeedAccount
from agent.study.outcome import Effort, Outcome
from agent.study.plan import Plan
from agent.study.venue import examine

CPU = choose("cpu")
HOUR = 3600 * NS_PER_SECOND
START = int(np.datetime64("2021-01-04", "ns").astype(np.int64))
APART = {
    "account.netting": False,
    "account.min_order": 0,
}  # an account for each seed, which sends every order


def costing(bps, more=None, **slots):
    """Settings under which every order fills at the next open, and every seed decides on every bar."""
    plain = {"market.fee_bps": bps, "market.slippage_bps": 0, "isv.interval": 1, "data.trust": "all"}
    return Config.of(plain).updated(
        {**{f"isv.{name}": value for name, value in slots.items()}, **(more or {})}
    )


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


def filled_in(bars, idle):
    """The same moves, but the `idle` rows repeat the last close."""
    moves = np.diff(np.log(bars.close), prepend=np.log(bars.close[0]))
    bars = rescaled(bars, np.exp(-np.cumsum(moves * idle)))
    close = bars.close[np.maximum.accumulate(np.arange(len(idle)) * ~idle)]
    prices = {name: np.where(idle, close, getattr(bars, name)) for name in ("open", "high", "low", "close")}
    return replace(bars, **prices, volume=bars.volume * ~idle)


def random_directions(count, seed, hold=0.6):
    other = (1 - hold) / 3
    return np.random.default_rng(seed).choice(4, count, p=[other, hold, other, other])


def desk_of(bars, config, terms=None):
    """`bars` is one instrument's, or a list of several. Returns the desk and the doubts."""
    universe = Universe(tuple(bars) if isinstance(bars, list) else (bars,))
    venue, doubts = examine(universe, config, built_in_features(universe.several), terms or {})
    return open_desk(universe, venue, config), doubts


def account(bars, config, targets, terms=None, close=False, vol=None, backend=CPU):
    """An account asked for these positions, [moments] or [moments, instruments]. None keeps the last."""
    desk, _ = desk_of(bars, config, terms)
    if vol is not None:
        desk.market.steps[:, STEP.vol] = vol
    stretch = Stretch.of(desk, range(len(desk.time)), close)
    asked = np.array(targets, float).reshape(stretch.rows.shape)
    latest = np.maximum.accumulate(np.where(np.isnan(asked), 0, np.arange(len(asked))[:, None]))
    view = View(np.nan_to_num(np.take_along_axis(asked, latest, 0)), ~np.isnan(asked))
    brief = Brief(stretch, Rules.of(config, desk.universe.several), Risk(0.05), [Stake(view)])
    return run_accounts({"one": [brief]}, backend)["one"]


def _run(steps, row, cues, decide):
    seed, rows = SeedAccount(row), []
    for bar, (step, cue) in enumerate(zip(steps, cues.tolist(), strict=True)):
        exposure, order = seed.exposure, decide(seed, bar, step[STEP.vol], cue)
        net, closing, turnover, flags = seed.settle(step, cue) if bar < len(steps) - 1 else (0.0, 0.0, 0.0, 0)
        rows.append(
            (exposure, order.target, net, closing, turnover, 0.5, order.direction, order.flags | flags)
        )
    columns = np.array(rows).reshape(-1, 8).T
    return Traded(Track(*columns[:6], *columns[6:].astype(np.int8)), seed.kelly)


def ordered(steps, row, cues, targets):
    """Plain targets through a seed's account. None keeps the position."""

    def decide(seed, bar, vol, cue):
        return seed.order(
            0.0 if cue & FLATTEN else seed.exposure if targets[bar] is None else targets[bar], vol
        )

    return _run(steps, row, cues, decide)


def decided(steps, row, cues, directions):
    """Directions through the cap and the cooldown, at random sizes."""
    sizes = np.random.default_rng(0).integers(3, size=len(steps))
    return _run(
        steps, row, cues, lambda seed, bar, vol, cue: seed.decide(directions[bar], sizes[bar], 0.5, vol, cue)
    )


def with_net(net, **columns):
    """A curve with these returns. Columns that are not given are zeros."""
    given = {name: np.array(values, float) for name, values in ({"net": net} | columns).items()}
    curve = dict.fromkeys(Curve.__match_args__, np.zeros(len(net))) | {"bar": np.arange(len(net))} | given
    return Curve(
        **curve | {"leverage": np.abs(curve["target"]), "ruined": np.minimum.accumulate(given["net"]) <= -1}
    )


def untrained(plan, dropped=(), validation_t=None):
    """A `Trained` with real scalers, no weights, and curves that stay within each slot's bounds."""
    members, features = plan.members, plan.desk.market.features
    count, random = len(members), np.random.default_rng(0)
    scalers = {
        windows: fit_scaler(np.concatenate([features[one.train.start : one.train.stop] for one in windows]))
        for windows in {member.windows for member in members}
    }
    mean, scale = (np.array(part) for part in zip(*(scalers[m.windows] for m in members), strict=True))
    weights = np.zeros((count, 1), np.float32)
    policies = Policies(weights, weights, np.array([m.isv for m in members]), mean, scale)
    steps = 2048 * np.arange(1, 101)
    low, high = np.array([(max(s.low, -100), min(s.high, 1e6)) for s in SLOTS.values()]).T
    gone = np.isin(np.arange(count), dropped)
    return Trained(
        policies=policies,
        validation_steps=steps[9::10],
        validation=np.where(gone, np.nan, random.normal(0, 0.02, (10, count))).astype(np.float32),
        validation_t=np.zeros(count) if validation_t is None else np.array(validation_t, float),
        best_step=np.full(count, 20480),
        recoveries=np.zeros(count, int),
        dropped=gone,
        history=History(steps, random.uniform(low, high, (len(steps), count, len(SLOTS))).astype(np.float32)),
    )


def outcome_of(plan, trained, script=None, run=decided):
    """`script(rows, member)` gives a job's directions; by default, at random."""
    script = script or (lambda rows, member: random_directions(len(rows), [member, rows.start]))
    steps, isv = plan.desk.market.steps, trading_policies(trained.policies, plan.rules).isv
    traded = [
        run(steps[job.rows.start : job.rows.stop], isv[job.member], job.cues, script(job.rows, job.member))
        for job in plan.jobs(trained)
    ]
    return Outcome(plan, trained, *plan.results(trained, traded), Effort(0, "torch", 0, 0))


def lessons(plan):
    """What a rival is given in each tested fold."""
    periods = [Period(Stretch.of(plan.desk, fold.test, True), plan.rules, {}, {}) for fold in plan.folds]
    outcome = Outcome(plan, untrained(plan), periods, None, Effort(0, "torch", 0, 0))
    return [outcome.lesson(fold) for fold in range(len(periods))]


def study(bars, config, folds=3, seeds=2, dropped=(), verdict_from=0, script=None, run=decided, terms=None):
    """An assessment of scripted members."""
    config = config.updated({"train.folds": folds, "train.seeds": seeds})
    desk, doubts = desk_of(bars, config, terms)
    plan = Plan(desk, config)
    return outcome_of(plan, untrained(plan, dropped), script, run).assess(CPU, doubts, verdict_from)


def foresight(bars):
    """A script that knows each next bar: a certain edge."""
    rises = np.append(bars.close[1:] > bars.open[1:], False)
    return lambda window, member: np.where(rises[window.start : window.stop], c.LONG, c.SHORT)
