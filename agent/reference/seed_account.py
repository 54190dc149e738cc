"""One seed's evaluated account in plain float64: cap, cooldown, stop and ledger, a bar at a time.

An account runs bar after bar, so there is no batch to vectorise over, and Python floats are a hundred
times quicker than one-element tensors. The `trade` kernel does the same on a GPU.
"""

from collections.abc import Mapping, Sequence
from math import copysign, floor
from typing import Any, NamedTuple

from agent import constants as c
from agent.core.jobs import DECIDES, FLATTEN, LEARNS, NO_TRADES, ORDINARY, REVIVES
from agent.core.records import Kelly, LedgerTerms, Seed
from agent.core.track import COOLING, KELLY_BOUND, RUINED, STOPPED, WAITED, WARMING_UP
from agent.dataset.steps import Step
from agent.isv import slots as s
from agent.reference.ledger import settle

STATE = ("equity", "exposure", "target", "stop", "pnl", "cap", "entry_vol", "streak", "cooldown")


def account_terms(isv: Any) -> LedgerTerms:
    """The ledger's terms in one ISV row."""
    slots = (s.FEE_BPS, s.SLIPPAGE_BPS, s.CARRY_LONG, s.CARRY_SHORT, s.STOP_LOSS_VOLS)
    fee, slippage, carry_long, carry_short, stop_vols = (float(isv[slot.index]) for slot in slots)
    return LedgerTerms((fee + slippage) * c.BASIS_POINT, carry_long, carry_short, stop_vols)


class Order(NamedTuple):
    direction: int
    target: float
    flags: int


class Settlement(NamedTuple):
    net: float
    closing: float
    turnover: float
    flags: int


NOTHING = Settlement(0.0, 0.0, 0.0, 0)


class SeedAccount:
    """Call `decide` or `order` at each close, then `settle` once the next bar is known.

    `decide` and the `settle` that follows it take the same cue, of the bits in `agent.core.jobs`.
    """

    def __init__(self, isv: Any, state: Mapping[str, float] | None = None, kelly: Kelly = NO_TRADES) -> None:
        def read(slot: s.Slot) -> float:
            return float(isv[slot.index])

        self.terms, self.allow_short = account_terms(isv), read(s.ALLOW_SHORT) > 0
        self.max_exposure, self.drift_limit = read(s.MAX_EXPOSURE), read(s.DRIFT_LIMIT)
        self.streak_limit, self.cooldown_bars = read(s.COOLDOWN_STREAK), read(s.COOLDOWN_BARS)
        self.kelly_fraction, self.kelly_alpha = read(s.KELLY_FRACTION), read(s.KELLY_ALPHA)
        self.min_trades, self.warmup_floor = read(s.KELLY_MIN_TRADES), read(s.KELLY_WARMUP_FLOOR)

        self.equity, self.exposure, self.target = 1.0, 0.0, 0.0
        self.stop = 0.0  # the stop's price over the close, less 1
        self.pnl = 0.0  # the open trade's profit over equity
        self.cap, self.entry_vol = self.max_exposure, 1.0  # the open trade's; both are fixed as it opens
        self.streak, self.cooldown = 0.0, read(s.COOLDOWN_BARS_REMAINING)
        self.kelly, self.conviction = kelly, 0.0
        self._opening = (self.cap, self.entry_vol)  # the same two, of the trade that an order would open
        self._unfilled = (self.streak, self.cooldown)  # these two, should the order not fill
        if state is not None:
            self._restore({name: float(value) for name, value in state.items()})

    def state(self) -> dict[str, float]:
        """All that the account remembers, as JSON data. It may be taken between any two calls."""
        state = {name: getattr(self, name) for name in (*STATE, "conviction")} | self.kelly._asdict()
        state["opening_cap"], state["opening_vol"] = self._opening
        state["unfilled_streak"], state["unfilled_cooldown"] = self._unfilled
        return {name: float(value) for name, value in state.items()}

    def copy(self) -> "SeedAccount":
        twin = object.__new__(SeedAccount)  # several times quicker than `copy.copy`
        twin.__dict__ = self.__dict__.copy()
        return twin

    def _restore(self, state: dict[str, float]) -> None:
        """A state that decides on every bar and never waits needs no conviction and no `unfilled` keys."""
        vars(self).update({name: state[name] for name in STATE})
        self.kelly = Kelly(*(state[name] for name in Kelly._fields))
        self.conviction = state.get("conviction", 0.0)
        self._opening = (state["opening_cap"], state["opening_vol"])
        self._unfilled = (
            state.get("unfilled_streak", self.streak),
            state.get("unfilled_cooldown", self.cooldown),
        )

    @property
    def seed(self) -> Seed:
        """The account at a close, before its order, as the `trade` kernel keeps it."""
        return Seed._make(
            not self.equity if name == "ruined" else getattr(self, name) for name in Seed._fields
        )

    @seed.setter
    def seed(self, seed: Seed) -> None:
        fields = seed._asdict()
        self.equity, self.target = 1.0 - fields.pop("ruined"), seed.exposure
        vars(self).update(fields)

    def inputs(self, vol: float) -> tuple[float, float, float]:
        """What the networks see: position in caps, its size, and the way to the stop in stop distances.

        All three move in quarters, so that a drifting position does not change the decision.
        """
        if not self.exposure:
            return 0.0, 0.0, 0.0
        side = copysign(1.0, self.exposure)
        size = max(floor(abs(self.exposure) / self.cap * 4 + 0.5), 1) / 4
        if not self.terms.stop_vols:
            return side * size, size, 0.0
        distance = min(max(-side * self.stop / (self.terms.stop_vols * vol), 0.0), c.MAX_STOP_INPUT)
        return side * size, size, floor(distance * 4 + 0.5) / 4

    def kelly_cap(self, conviction: float, vol: float) -> float:
        """The cap of a trade that opens now. It never sees the Hold floor: conviction comes from e_dir."""
        sums = self.kelly
        if sums.trades < self.min_trades:
            return self.max_exposure * (self.warmup_floor + (1 - self.warmup_floor) * conviction)
        win_rate = sums.wins / max(sums.weight, c.TINY)
        mean_gain = sums.gains / max(sums.wins, c.TINY)
        mean_loss = max(sums.losses / max(sums.weight - sums.wins, c.TINY), c.EPS_PNL)
        risked = win_rate - (1 - win_rate) / max(mean_gain / mean_loss, c.TINY)
        exposure = self.kelly_fraction * risked / (mean_loss * vol)
        return min(max(exposure, c.MIN_CAP_SHARE * self.max_exposure), self.max_exposure)

    def decide(self, direction: int, size: int, conviction: float, vol: float, cue: int = ORDINARY) -> Order:
        """Turn the policy's choice into an order. `size` indexes `SIZES`. Only DECIDES reads the choice."""
        held, flags = self.exposure, 0
        if cue & DECIDES:
            self.conviction = conviction
        else:
            direction = c.HOLD
        if not self.equity:
            self.target = 0.0
            return Order(c.FLAT, 0.0, RUINED)
        if self.cooldown > 0:
            direction, flags, self.cooldown = c.HOLD, COOLING, self.cooldown - 1
        if cue & FLATTEN:
            direction, flags = c.FLAT, 0
        self._unfilled = (self.streak, self.cooldown)
        if direction == c.HOLD:
            self.target = copysign(self.cap, held) if abs(held) > self.drift_limit * self.cap else held
            return Order(c.HOLD, self.target, flags)
        side = 1 if direction == c.LONG else -1 if direction == c.SHORT and self.allow_short else 0
        cap = self.cap
        if held * side <= 0:
            if held and self._count(self.pnl - self.terms.rate * abs(held)):
                side = 0
            if side:
                cap = self.kelly_cap(conviction, vol)
                self._opening = (cap, vol)
        if side and cap < self.max_exposure:
            flags = KELLY_BOUND | (WARMING_UP if self.kelly.trades < self.min_trades else 0)
        self.target = side * c.SIZES[size] * cap
        return Order((c.SHORT, c.FLAT, c.LONG)[side + 1], self.target, flags)

    def order(self, target: float, vol: float) -> Order:
        """Order a plain target, past the cap and the cooldown."""
        self.target = target = target if self.equity else 0.0
        self._opening, self._unfilled = (self.max_exposure, vol), (self.streak, self.cooldown)
        return Order(
            c.LONG if target > 0 else c.SHORT if target < 0 else c.FLAT, target, 0 if self.equity else RUINED
        )

    def settle(self, step: Sequence[float], cue: int = ORDINARY) -> Settlement:
        """Fill the order if it can be, and carry it to the close. `step` is a row of `Market.steps`."""
        held, ordered, flags = self.exposure, self.target, 0
        if not (held or ordered):
            return NOTHING if self.equity else Settlement(0.0, 0.0, 0.0, RUINED)
        fill = settle(held, ordered, self.stop, Step._make(step), self.terms)
        net, closing = fill.net, fill.closing
        if fill.target != ordered:
            flags, (self.streak, self.cooldown) = WAITED, self._unfilled
        if fill.ended:
            self._record(self.pnl + closing, cue)
            self.pnl = 0.0
        if fill.target and held * fill.target <= 0:
            self.cap, self.entry_vol = self._opening

        growth = 1.0 if fill.ruined else 1 + net  # a revived account goes on with the equity that it had
        self.equity *= growth
        self.pnl = (self.pnl + net - closing) / growth
        self.exposure, self.target, self.stop = fill.exposure, fill.exposure, fill.stop
        if not fill.exposure:
            if fill.stopped:
                self._count(self.pnl)
            if fill.target:  # a stop or ruin ended the trade
                self._record(self.pnl, cue)
            self.pnl = 0.0
        if fill.ruined and not cue & REVIVES:
            self.equity, flags = 0.0, flags | RUINED
        elif fill.stopped:
            flags |= STOPPED
        return Settlement(net, closing if closing > -1 else -1.0, fill.turnover, flags)

    def _count(self, pnl: float) -> bool:
        """Count a finished trade toward the losing streak, and say whether it started a cooldown."""
        self.streak = self.streak + 1 if pnl < 0 else 0.0
        if self.streak < self.streak_limit or not self.cooldown_bars:
            return False
        self.streak, self.cooldown = 0.0, self.cooldown_bars
        return True

    def _record(self, pnl: float, cue: int) -> None:
        """Add a finished trade, per unit of its cap and in its entry's volatilities, to Kelly's sums."""
        if cue & LEARNS:
            sums, unit, keep = self.kelly, pnl / (self.cap * self.entry_vol), 1 - self.kelly_alpha
            self.kelly = Kelly(
                trades=sums.trades + 1,
                weight=keep * sums.weight + 1,
                wins=keep * sums.wins + (unit > 0),
                gains=keep * sums.gains + max(unit, 0.0),
                losses=keep * sums.losses + max(-unit, 0.0),
            )
