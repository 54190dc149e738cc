"""One seed's position, a call at a time: `agent.forecast.policy_position` as an object, for cases by hand."""

from typing import NamedTuple

import numpy as np

from agent import constants as c
from agent.core.records import LedgerTerms
from agent.dataset.steps import Step
from agent.forecast import policy_position as seed
from agent.isv import slots as s
from agent.ledger.flags import RUINED, STOPPED, WAITED
from agent.ledger.flows import settle


class Order(NamedTuple):
    direction: int
    target: float
    flags: int


class Settlement(NamedTuple):
    net: float
    closing: float
    turnover: float
    flags: int


def account_terms(isv):
    slots = (s.FEE_BPS, s.SLIPPAGE_BPS, s.CARRY_LONG, s.CARRY_SHORT, s.STOP_LOSS_VOLS)
    fee, slippage, *others = (float(isv[slot.index]) for slot in slots)
    return LedgerTerms((fee + slippage) * c.BASIS_POINT, *others)


class SeedAccount:
    """Call `decide` or `order` at each close, then `settle`. The fields of `POSITION` are its attributes."""

    def __init__(self, isv, kelly=()):
        values = tuple(float(isv[s.SLOTS[name].index]) for name in seed.SETTINGS.names)
        vars(self).update(record=np.zeros(1, seed.POSITION)[0], settings=np.array([values], seed.SETTINGS)[0])
        self.terms, self.equity = account_terms(isv), 1.0
        self.cap = self.opening_cap = self.settings["max_exposure"]
        self.entry_vol = self.opening_vol = 1.0
        self.cooldown = float(isv[s.COOLDOWN_BARS_REMAINING.index])
        for name, value in seed.Kelly(*kelly)._asdict().items():
            self.record[name] = value

    def __getattr__(self, name):
        if name not in seed.POSITION.names:
            raise AttributeError(name)
        return float(self.record[name])

    def __setattr__(self, name, value):
        (self.record if name in seed.POSITION.names else vars(self))[name] = value

    @property
    def kelly(self):
        return seed.Kelly._make(getattr(self, name) for name in seed.Kelly._fields)

    def inputs(self, vol):
        return seed.network_inputs(self.exposure, self.cap, self.stop, self.terms.stop_vols * float(vol))

    def kelly_cap(self, conviction, vol):
        self.conviction, self.volatility = conviction, vol
        return seed.kelly_cap(self.record, self.settings)

    def decide(self, direction, size, conviction, vol, flat=False):
        self.conviction, self.volatility = conviction, vol
        direction, flags = seed.decide(self.record, self.settings, int(direction), int(size), bool(flat))
        return Order(direction, self.target, flags)

    def order(self, target, vol):
        """A plain target, past the cap and the cooldown."""
        self.target = target = target * (not self.ruined)
        self.opening_cap, self.opening_vol = self.settings["max_exposure"], vol
        self.unfilled_streak, self.unfilled_cooldown = self.streak, self.cooldown
        return Order(c.LONG if target > 0 else c.SHORT if target < 0 else c.FLAT, target, 0)

    def settle(self, step, learns=True, revives=False):
        step, ordered = Step._make(map(float, step)), self.target
        fill = settle(self.exposure, ordered, self.stop, step, self.terms)
        seed.fill_order(self.record, self.settings, step, bool(learns), bool(revives))
        self.equity *= 1 if fill.ruined and revives else 1 + fill.net
        flags = WAITED * (fill.target != ordered) + (RUINED if self.ruined else STOPPED * fill.stopped)
        return Settlement(fill.net, max(fill.closing, -1.0), fill.turnover, flags)
