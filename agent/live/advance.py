"""From one moment to the next: features, each seed's order, and the account's.

`predict` takes each of these stages over all the bars at once. Here the same functions take one moment.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent import constants as c
from agent.account.costs import OwnCosts
from agent.account.desk import risk_volatility
from agent.account.overnight import flat_bars
from agent.account.sizing import Standing, aims, bands, weights
from agent.account.stretch import measured, standing_still
from agent.account.team import View, cue, forced_out, restates, team_view
from agent.core.holdings import Wish
from agent.dataset.bars import NS_PER_YEAR, Bars, Floats, Ints, Mask
from agent.dataset.cross import counts, gone_after
from agent.dataset.features import MEMORY, TRADED, FeatureBank
from agent.dataset.steps import STEP, Step, ledger_steps
from agent.live.predict import directions
from agent.live.roster import Roster
from agent.live.state import KEPT, Row, State, together
from agent.reference.portfolio import Book, Many, One, carry_on, place

_SPAN = KEPT + 1


class Moment(NamedTuple):
    """The bars of one stamp: a row of `bars` for each of the instruments that `numbers` gives.

    live: the same numbers as an index, which is quicker where it can be a slice.
    """

    numbers: list[int]
    live: Any
    bars: Bars

    @classmethod
    def of(cls, numbers: list[int], bars: Bars) -> "Moment":
        return cls(
            numbers, slice(len(numbers)) if numbers == [*range(len(numbers))] else np.array(numbers), bars
        )


class Seeds(NamedTuple):
    """The fields of `State` that the seeds change, and what their orders tell the account."""

    accounts: NDArray[np.object_]
    deciding: Mask
    growth: Floats
    views: tuple[Any, Any, Any, Any]  # the first fields of `View`, each [seeds, instruments]


def advance(roster: Roster, before: State, moment: Moment, late: Ints) -> State:
    """The state after a moment's bars, with this as its `late`. It leaves `before` as it is."""
    model, rules, (_, live, bars) = roster.model, roster.rules, moment
    time, stamps, kept, age = int(bars.time[0]), before.stamps.copy(), before.bars.copy(), before.age.copy()
    spread = kept[-1, -1, live] if bars.spread is None else bars.spread
    rows = np.concatenate(
        (kept[..., live], [Row(bars.open, bars.high, bars.low, bars.close, bars.volume, spread)])
    )
    times = np.concatenate((stamps[:, live], [bars.time]))
    steps = _steps(roster, moment, times, rows, before.vol[live])
    stamps[:, live], kept[..., live], age[live] = times[1:], rows[1:], age[live] + 1

    arrived, silence = stamps[-1] == time, time - stamps[-1]
    counted = counts(age, silence, roster.bar_ns) if rules.several else arrived
    now = Standing(weights(counted, roster.groups), before.flat | ~counted)
    now.flat[live] = flat_bars(bars, model.config) | ~counted[live]
    memory, own, crossed, seen = _features(roster, before, moment, counted)
    seeds = _seeds(roster, before, moment, steps, seen, own[c.VOL_PROXY_COLUMN, live], now.flat[live])

    views = [View(*fields) for fields in zip(*seeds.views, strict=True)]
    team = team_view(views, roster.shares, None if rules.by_risk else seeds.growth[:, None])
    risk: Any = None
    if rules.target_volatility:
        ratio = own[model.features.index("vol_ratio")]
        sums = dict(zip(MEMORY, memory, strict=True))
        traded = [sums[key] / sums[f"{key}_weight"] for key in TRADED]
        risk = measured(risk_volatility(own[c.VOL_PROXY_COLUMN], ratio, traded, model.bar_seconds), age)
    view, earlier = team if rules.netting else View(*seeds.views), Standing(before.weight, before.flat)
    wanted, full, changed = aims(view, now, earlier, risk, roster.groups, rules, model.risk)
    news, ordering = changed | before.news, arrived | (silence > gone_after(roster.bar_ns))
    wish = Wish(wanted, full, bands(news, rules), Row(*kept[-1]).close * roster.lots, ordering)
    held, stop, equity, target = _trade(roster, before, _step(roster, before, live, steps), time, wish)

    exposure, ordered = (one[0] if rules.netting else together(one, equity) for one in (held, target))
    return State(
        *(time, bars.utc, seeds.growth, equity, stamps, kept, age, late, memory, own, crossed),
        *(seeds.accounts, seeds.deciding, seeds.views[0], now.weight, now.flat, full, news & ~ordering),
        *(held, stop, target),
        direction=directions(exposure, ordered, team.holding & equity.any(), rules.netting),
        conviction=team.conviction,
    )


def _steps(roster: Roster, moment: Moment, times: Ints, rows: Floats, vol: Floats) -> Floats:
    """The ledger's row that ends at each of these bars. Instruments with one rule are laid end to end."""
    steps, bars = np.empty((len(vol), len(STEP))), moment.bars
    for rule, follows in roster.by_rule.items():
        some = slice(None) if len(roster.by_rule) == 1 else follows[moment.live]
        if not len(vol[some]):
            continue
        opens, highs, lows, closes, volume, spread = (
            rows[..., some].transpose(1, 2, 0).reshape(len(Row._fields), -1)
        )
        events: dict[str, Any] = {"spread": spread if spread.any() else None}
        for name, nothing in (("dividend", 0.0), ("split", 1.0), ("funding", 0.0)):
            if (values := getattr(bars, name)) is not None:
                events[name] = np.full(len(spread), nothing)
                events[name][KEPT::_SPAN] = values[some]
        series = Bars(times[:, some].T.ravel(), opens, highs, lows, closes, volume, **events)
        found = ledger_steps(series, vol[some].repeat(_SPAN), rule)
        if roster.model.venue.terms:
            OwnCosts(*roster.own_costs[:, moment.live][:, some].repeat(_SPAN, 1)).add_to(
                found, series, rule.fill
            )
        steps[some] = found[KEPT - 1 :: _SPAN]
    return steps


def _features(roster: Roster, before: State, moment: Moment, counted: Mask) -> tuple[Any, ...]:
    """`memory`, `own` and `crossed` as `State` has them, and the rows that the networks see."""
    live, memory, own = moment.live, before.memory.copy(), before.own.copy()
    bank = FeatureBank(dict(zip(MEMORY, memory[:, live], strict=True)), roster.model.built_in_features)
    seen = bank.push(moment.bars)
    if roster.rules.by_risk:
        bank.traded_shares(moment.bars)
    memory[:, live], own[:, live] = list(bank.state.values()), seen.T
    if not roster.rules.several:
        return memory, own, before.crossed, seen
    cross, crossed = roster.cross, before.crossed.copy()
    trends = own[cross.trends].T.astype(np.float64)
    members = (roster.groups == np.arange(roster.groups.max() + 1)[:, None]) & counted
    sums, sizes = members @ trends, members.sum(1, keepdims=True)
    relative = trends[live] - (sums / np.maximum(sizes, 1))[roster.groups[live]]
    cross.fill(seen, relative, sums.sum(0) / max(sizes.sum(), 1))
    crossed[:, live] = seen.T
    if roster.model.venue.lagged:
        seen[:, cross.waiting] = before.crossed[:, live].T[:, cross.waiting]
    return memory, own, crossed, seen


def _seeds(
    roster: Roster, before: State, moment: Moment, steps: Floats, seen: Any, vol: Any, flat: Mask
) -> Seeds:
    """Each seed fills its last order in each of these instruments, and places the next."""
    model, rules, live, time = roster.model, roster.rules, moment.live, moment.bars.time
    last, rows, vols, flats = before.stamps[-1, live], steps.tolist(), vol.tolist(), flat.tolist()
    # A decision whose order could not fill is taken again, until one can.
    deciding = before.deciding[:, live] & (steps[:, STEP.blocked] > 0)
    for own_deciding, seat in zip(deciding, model.seats, strict=True):
        own_deciding |= seat.clock.strikes(time, last)
    learns = (last > model.seen_until).tolist()
    cues = [cue(False, False, one, rules) for one in learns]

    accounts = [[account.copy() for account in own] for own in before.accounts[:, live].tolist()]
    forced, growth = [], before.growth.copy()
    for seed, own in enumerate(accounts):
        for account, row, settling in zip(own, rows, cues, strict=True):
            exposure, target = account.exposure, account.target
            net, _, _, flags = account.settle(row, settling)
            forced.append(forced_out(flags, exposure, target))
        if not rules.by_risk and (learns[0] or net <= -1):  # then there is one instrument
            growth[seed] += np.log1p(net) if net > -1 else -np.inf

    choices = (
        _choices(roster, accounts, seen, vols)
        if deciding.any()
        else [[(0, 0, 0.0)] * len(rows)] * len(accounts)
    )
    noted, were_forced = [], iter(forced)
    for seed_rows in zip(accounts, choices, deciding.tolist(), before.asked[:, live].tolist(), strict=True):
        for account, choice, decides, asked, own_vol, own_flat in zip(*seed_rows, vols, flats, strict=True):
            direction, target, _ = account.decide(*choice, own_vol, cue(decides, own_flat, False, rules))
            position, changed = target / rules.max_exposure, next(were_forced) or target != account.exposure
            if rules.by_risk:
                position = target if restates(direction, target) else asked
                changed = position != asked
            noted.append((position, changed, account.conviction, direction == c.HOLD))

    table = np.zeros((4, *before.asked.shape))
    table[0], table[..., live] = before.asked, np.array(noted).T.reshape(4, *deciding.shape)
    views = table[0], table[1] > 0, table[2], table[3] > 0
    seeds = Seeds(before.accounts.copy(), before.deciding.copy(), growth, views)
    seeds.accounts[:, live], seeds.deciding[:, live] = accounts, deciding
    return seeds


def _choices(roster: Roster, accounts: Sequence[Sequence[Any]], seen: Any, vols: list[float]) -> list[Any]:
    """Direction, size and conviction, for each seed and each instrument."""
    inputs = [[account.inputs(vol) for account, vol in zip(own, vols, strict=True)] for own in accounts]
    picked = roster.chooser(seen, np.array(inputs))[2:]
    return [list(zip(*own, strict=True)) for own in zip(*(column.tolist() for column in picked), strict=True)]


def _step(roster: Roster, before: State, live: Any, steps: Floats) -> Floats:
    """[columns of `Step`, instruments]: what each did since the last moment, with a bar now or without."""
    if len(before.age) == 1:
        return steps.T
    last = Row(*before.bars[-1])
    still = standing_still(before.vol, OwnCosts(*roster.own_costs).at_close(last.close, last.spread))
    table = np.array(np.broadcast_arrays(*still))
    table[:, live] = steps.T
    table[STEP.blocked, before.time - before.stamps[-1] > gone_after(roster.bar_ns)] = 0
    return table


def _trade(roster: Roster, before: State, step: Floats, time: int, wish: Wish) -> Sequence[Floats]:
    """Each stake fills its orders and places the next. Returns held, stop, equity and target."""
    limits, years = roster.rules.limits, (time - before.time) / NS_PER_YEAR

    def turn(book: Book, target: Any, step: Step, funded: Any, wish: Wish, ops: Any) -> Sequence[Any]:
        book, _, _ = carry_on(book, target, step, years, funded, limits, ops)
        return book.held, book.stop, book.equity, place(book, wish, limits, ops)

    book = Book(before.held, before.held, before.stop, before.equity)
    if len(before.age) > 1:
        with np.errstate(invalid="ignore"):  # a band without end, times a full position of 0
            return turn(book, before.target, Step(*step), roster.funded, wish, Many)
    # Floats are ten times quicker than arrays of one.
    one, shared = Step(*step[:, 0].tolist()), Wish._make(column.item(0) for column in wish)
    turned = [
        turn(Book(*own), target, one, roster.funded.item(), shared._replace(wanted=wanted, band=band), One)
        for *own, target, wanted, band in np.hstack((*book, before.target, wish.wanted, wish.band)).tolist()
    ]
    return list(np.array(turned).T[..., None])


def welcome(roster: Roster, state: State | None, bars: Bars) -> State:
    """The state with room for the instruments whose first bars these are."""
    blank = State.blank(roster, int(bars.time[0]), bars.utc, bars.time, bars.close)
    return blank if state is None else state.joined_by(blank)
