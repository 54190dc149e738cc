"""Many bars at once: the state that a whole history leads to, and the moments of one that a state lacks."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from agent.account.desk import Desk, open_desk
from agent.account.period import Period
from agent.account.portfolio import run_accounts
from agent.account.sizing import size, weights
from agent.account.stretch import Stretch
from agent.account.team import log_growth, seed_jobs
from agent.backend import choose
from agent.core.holdings import Holdings
from agent.core.jobs import DECIDES
from agent.core.records import NUMBERS, LedgerTerms
from agent.core.track import RUINED, Track
from agent.core.trading import SLICE_BARS, Part
from agent.dataset.bars import PRICES, Bars, Floats
from agent.dataset.features import BLOCK, MEMORY, FeatureStream
from agent.dataset.steps import Step
from agent.dataset.universe import Universe
from agent.live.predict import directions
from agent.live.roster import Roster
from agent.live.state import KEPT, State
from agent.reference.ledger import flows
from agent.reference.trade import follow
from agent.reference.trader import Trader

_RICHEST = 690.0  # the logarithm of the most equity that a `Book` holds
# What stands for none in each optional column.
_EVENTS = {"dividend": 0.0, "split": 1.0, "spread": 0.0, "funding": 0.0, "offset": 0}


def state_after(roster: Roster, universe: Universe) -> tuple[State, Desk]:
    """Trade these bars as `predict` does. `roster` has their instruments, and no others."""
    model, rules = roster.model, roster.rules
    terms = dict(zip(roster.symbols, roster.terms, strict=True))
    venue = replace(model.venue, fills=roster.fills, terms=terms, lagged=False)
    desk = open_desk(universe, venue, model.config, model.bar_seconds)
    first, closes = ([getattr(bars, name)[0] for bars in universe.instruments] for name in ("time", "close"))
    state = State.blank(roster, int(desk.time[-1]), universe.utc, np.array(first), np.array(closes))
    for k, (bars, listing) in enumerate(zip(universe.instruments, desk.listings, strict=True)):
        _note_bars(state, k, bars, model.built_in_features)
        state.crossed[:, k] = desk.market.features[listing.rows.stop - 1] * rules.several
        if model.venue.lagged:  # only now, since the next bar needs the row that this drops
            roster.cross.lag(desk.market.features[listing.rows])

    period = _trade_seeds(roster, Stretch.of(desk, range(len(desk.time)), close=False), state)
    stretch, brief = period.stretch, period.brief()
    (parts,) = run_accounts({"own": [brief]}, choose("cpu"))["own"].parts
    for k, (stake, holdings) in enumerate(zip(brief.stakes, parts, strict=True)):
        wish = size(stretch, stake.view, rules, model.risk)
        state.full[:], state.news[k] = wish.full[-1], (wish.band[-1] <= rules.min_order) & ~wish.live[-1]
        state.held[k], state.target[k] = holdings.exposure[-1], holdings.target[-1]
        state.stop[k] = _stops(holdings, stretch.steps, LedgerTerms._make(rules.limits[:4]))
        state.equity[k] *= np.exp(min(_log_gain(holdings.net.sum(1) + holdings.interest), _RICHEST))
        state.equity[k] *= not (holdings.flags[-2:-1] & RUINED).any()
    state.weight[:], state.flat[:] = weights(stretch.counted[-1], desk.groups), stretch.flat[-1]
    held, target, holding = state.overall(state.held), state.overall(state.target), period.view.holding[-1]
    state.direction[:] = directions(held, target, holding & (not state.ruined), rules.netting)
    state.conviction[:] = period.view.conviction[-1]
    return state, desk


def _note_bars(state: State, k: int, bars: Bars, names: tuple[str, ...]) -> None:
    stream = FeatureStream(names=names)
    for start in range(0, len(bars), BLOCK):
        state.own[:, k] = stream.push(bars[start : start + BLOCK])[-1]
    stream.traded_shares(bars)
    state.memory[:, k], state.age[k] = list((MEMORY | stream.state).values()), len(bars) - 1
    last = bars[-KEPT:]
    spread = np.zeros(len(last)) if last.spread is None else last.spread
    state.stamps[-len(last) :, k] = last.time
    state.bars[-len(last) :, :, k] = np.transpose(
        [last.open, last.high, last.low, last.close, last.volume, spread]
    )


def _trade_seeds(roster: Roster, stretch: Stretch, state: State) -> Period:
    """Every seed over every bar. Its accounts are those of `state`, and so end as they then stand."""
    model, rules, tracks = roster.model, roster.rules, dict[int, list[Track]]()
    for seed, seat in enumerate(model.seats):
        trader, tracks[seed] = Trader(model.policies, seed), []
        for k, job in enumerate(seed_jobs(stretch, seed, seat, rules, model.seen_until)):
            trader.account, state.deciding[seed, k] = state.accounts[seed, k], job.cues[-1] & DECIDES
            parts = (Part(0, start, start + SLICE_BARS) for start in range(0, len(job.rows), SLICE_BARS))
            rows = np.vstack([follow(stretch.desk.market, trader, job, part) for part in parts]).T
            tracks[seed].append(Track(*rows[: len(NUMBERS)], *rows[len(NUMBERS) :].astype(np.int8)))
        if not rules.by_risk:
            net = tracks[seed][0].net
            state.growth[seed] = _log_gain(net * ((stretch.time > model.seen_until) | (net <= -1)))
    period = Period(stretch, rules, tracks, dict(enumerate(roster.shares)), model.risk, model.seen_until)
    state.asked[:] = [view.position[-1] for view in period.views.values()]
    return period


def _log_gain(net: Floats) -> float:
    return float(log_growth(net.clip(-1))[-1])


def _stops(holdings: Holdings, steps: Step, terms: LedgerTerms) -> Floats:
    """Each open position's stop at the last close: where its entry put it, less the price's move since."""
    stops, filled = np.zeros(holdings.exposure.shape[1]), holdings.filled
    for k in np.flatnonzero(holdings.exposure[-1]):
        entry = np.flatnonzero(holdings.exposure[:-1, k] * filled[:-1, k] <= 0)[-1]
        stop = flows(0.0, filled[entry, k], 0.0, Step._make(column[entry, k] for column in steps), terms).stop
        stops[k] = (1 + stop) / np.prod(1 + steps.move[entry + 1 : -1, k]) - 1
    return stops


def moments_after(universe: Universe, time: int) -> Iterator[tuple[list[str], Bars]]:
    """The symbols and the bars of each later stamp."""
    parts = [bars[int(np.searchsorted(bars.time, time, side="right")) :] for bars in universe.instruments]
    order = np.argsort(np.concatenate([bars.time for bars in parts]), kind="stable")

    def column(name: str) -> Any:
        own = [getattr(bars, name) for bars in parts]
        if all(values is None for values in own):
            return None
        filled = (
            np.full(len(bars), _EVENTS[name]) if v is None else v for bars, v in zip(parts, own, strict=True)
        )
        return np.concatenate(list(filled))[order]

    extra = {name: np.concatenate([bars.extra[name] for bars in parts])[order] for name in parts[0].extra}
    columns = {name: column(name) for name in ("time", *PRICES, "volume", *_EVENTS)}
    table, owners = (
        Bars(**columns, utc=universe.utc, extra=extra),
        np.repeat(range(len(parts)), list(map(len, parts))),
    )
    edges = [*np.unique(table.time, return_index=True)[1].tolist(), len(table)]
    for start, stop in pairwise(edges):
        yield [parts[k].symbol for k in owners[order[start:stop]]], table[start:stop]
