"""Bars, accounts and whole studies whose decisions come from a script, so that no training is needed."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from agent import constants as c
from agent.config import Config
from agent.core.layout import Layout
from agent.core.members import History, Policies, Trained
from agent.dataset.bars import NS_PER_SECOND, Bars
from agent.dataset.universe import Universe
from agent.dataset.window import Window
from agent.features.feature_set import built_in_features
from agent.features.scaler import fit_scaler
from agent.forecast.ensemble import is_due
from agent.forecast.model import Forecast
from agent.forecast.policy import Decisions, Policy
from agent.forecast.policy_position import decide, fill_order
from agent.isv.slots import SLOTS
from agent.ledger.backtest import BacktestSpec, backtest
from agent.ledger.curve import Curve
from agent.ledger.flows import step_into
from agent.portfolio.constraints import Constraints
from agent.portfolio.targets import RiskScale
from agent.study.examine import examine
from agent.study.outcome import Effort, Outcome
from agent.study.plan import Plan
from agent.study.study_data import StudyData

HOUR = 3600 * NS_PER_SECOND
START = int(np.datetime64("2021-01-04", "ns").astype(np.int64))
APART = {
    "account.netting": False,
    "account.min_order": 0,
}  # an account for each seed, which sends every order


def costing(bps, more=None, **slots):
    """Settings under which every order fills at the next open, and each seed decides on every bar."""
    plain = {"market.fee_bps": bps, "market.slippage_bps": 0, "isv.interval": 1, "data.trust": "all"}
    plain |= {
        "market.impact": 0,
        "account.max_participation": 0,
        "market.default_lot": 1,
        "model.kind": "policy",
    }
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


def data_of(bars, config, terms=None):
    """The `StudyData` and the doubts. `bars` is one instrument's, or a list of several."""
    universe = Universe(tuple(bars) if isinstance(bars, list) else (bars,))
    execution, feature_set, doubts = examine(
        universe, config, built_in_features(universe.several), terms or {}
    )
    return StudyData.of(universe, execution, feature_set), doubts


def spec_of(bars, config, targets, terms=None, close=False, vol=None):
    """A backtest that asks for these positions, [times] or [times, instruments]. None keeps the last."""
    data, _ = data_of(bars, config, terms)
    if vol is not None:
        data.features.volatility[:] = vol
    window = Window.of(data.dataset, ends_flat=close)
    asked = np.array(targets, float).reshape(window.shape)
    latest = np.maximum.accumulate(np.where(np.isnan(asked), 0, np.arange(len(asked))[:, None]))
    forecast = Forecast(np.nan_to_num(np.take_along_axis(asked, latest, 0)), ~np.isnan(asked))
    constraints = Constraints.of(config, data.universe.several)
    return BacktestSpec(window, data.features, forecast, constraints, RiskScale(0.05))


def account(*arguments, **options):
    """The `Backtest` of `spec_of`."""
    return backtest([spec_of(*arguments, **options)])


def decided(own, settings, direction, size, flat):
    """A script of directions goes through the cap and the cooldown, at random sizes."""
    return decide(own, settings, int(direction) if own["deciding"] else c.HOLD, size, flat)


def ordered(own, settings, target, size, flat):
    """A script of plain targets is taken as it stands. None keeps the position."""
    own["target"] = 0.0 if flat or own["ruined"] else own["exposure"] if target is None else target
    return c.HOLD if own["target"] == own["exposure"] else c.LONG if own["target"] > 0 else c.SHORT, 0


@dataclass(frozen=True, eq=False)
class ScriptedPolicy(Policy):
    """`script(rows, member)` stands in for the networks, on one instrument's rows of the window."""

    script: Callable = None
    run: Callable = None
    first_member: int = 0

    def forecast(self, window, features, state=None):
        state, shape = self.initial_state(window.shape[1]), (len(self.members), *window.shape)
        if not self.members:
            return Forecast.of(np.zeros(window.shape)), state
        out = Decisions._make(np.zeros(shape, kind) for kind in (float, bool, float, bool, np.int8, float))
        for seed in range(len(self.members)):
            for k, rows in enumerate(window.dataset.rows(window.span)):
                if rows:
                    bars = self._bars(window, features, seed, state.positions[seed, k], rows, k)
                    for table, values in zip(out, zip(*bars, strict=True), strict=True):
                        table[seed, :, k] = np.array([0, *values])[window.has_bar[:, k].cumsum()]
        out.changed[:] &= window.has_bar
        return self.combined(out), state

    def _bars(self, window, features, seed, own, rows, instrument):
        """For each of these rows, the values of `Decisions`."""
        dataset, member, settings = window.dataset, self.members[seed], self._settings[seed]
        choices = self.script(rows, self.first_member + member.seed)
        sizes = np.random.default_rng(0).integers(3, size=len(rows))
        due = is_due(member.schedule, dataset.bars.time[rows], dataset.previous_time[rows])
        flat, by_risk = window.flat[window.has_bar[:, instrument], instrument], self.max_exposure is None
        own["conviction"] = 0.5
        for bar, row in enumerate(rows):
            step = step_into(dataset.step_table, row, own["volatility"])
            forced_out = fill_order(own, settings, step, True, by_risk)
            own["volatility"] = features.volatility[row]
            own["deciding"] = due[bar] or (own["deciding"] and step.blocked > 0)
            direction, flags = self.run(own, settings, choices[bar], sizes[bar], flat[bar])
            signal, changed = own["signal"], False
            if not by_risk:
                signal = own["target"] / self.max_exposure
                changed = forced_out or own["target"] != own["exposure"]
            elif direction != c.HOLD or own["target"] == 0:
                signal, changed = own["target"], own["target"] != signal
            own["signal"] = signal
            yield (
                signal,
                changed,
                0.5,
                direction == c.HOLD,
                flags,
                -np.inf if own["ruined"] else own["growth"],
            )


@dataclass(frozen=True, eq=False)
class ScriptedPlan(Plan):
    script: Callable = None
    run: Callable = None

    def policy(self, fold, trained):
        real = super().policy(fold, trained)
        script = {"script": self.script, "run": self.run, "first_member": fold * self.config.train.seeds}
        return ScriptedPolicy(**vars(real), **script)


def with_net(net, **columns):
    """A curve with these returns. Columns that are not given are zeros."""
    given = {name: np.array(values, float) for name, values in ({"net": net} | columns).items()}
    curve = dict.fromkeys(Curve.__match_args__, np.zeros(len(net))) | {"bar": np.arange(len(net))} | given
    return Curve(
        **curve | {"leverage": np.abs(curve["target"]), "ruined": np.minimum.accumulate(given["net"]) <= -1}
    )


def untrained(plan, dropped=(), validation_t=None):
    """A `Trained` with real scalers, weights of 0, and curves that stay within each slot's bounds."""
    members, features = plan.members, plan.data.features.values
    count, random = len(members), np.random.default_rng(0)
    scalers = {
        windows: fit_scaler(np.concatenate([features[one.train.start : one.train.stop] for one in windows]))
        for windows in {member.windows for member in members}
    }
    mean, scale = (np.array(part) for part in zip(*(scalers[m.windows] for m in members), strict=True))
    layout = Layout(features.shape[1], 64)
    critic, actor = (np.zeros((count, size), np.float32) for size in (layout.critic_size, layout.actor_size))
    policies = Policies(critic, actor, np.array([m.isv for m in members]), mean, scale)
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
    """`script(rows, member)` gives a member's directions in one instrument; by default, at random."""
    script = script or (lambda rows, member: random_directions(len(rows), [member, rows.start]))
    scripted = ScriptedPlan(plan.data, plan.config, plan.with_model, plan.masked, script=script, run=run)
    vars(scripted)["seeds"] = plan.seeds
    return Outcome.of(scripted, trained, Effort(0, "torch", 0, 0))


def study(bars, config, folds=3, seeds=2, dropped=(), verdict_from=0, script=None, run=decided, terms=None):
    """An assessment of scripted members."""
    config = config.updated({"train.folds": folds, "train.seeds": seeds, "model.kind": "policy"})
    data, doubts = data_of(bars, config, terms)
    plan = Plan(data, config)
    return outcome_of(plan, untrained(plan, dropped), script, run).assess(doubts, verdict_from)


def foresight(bars):
    """A script that knows each next bar: a certain edge."""
    rises = np.append(bars.close[1:] > bars.open[1:], False)
    return lambda window, member: np.where(rises[window.start : window.stop], c.LONG, c.SHORT)
