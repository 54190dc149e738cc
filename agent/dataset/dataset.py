"""The first stage: from bars to the returns, costs and masks that the later stages read."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import PRICES, Bars, Floats, Ints, Mask
from agent.dataset.costs import Costs
from agent.dataset.execution import ExecutionRules, InstrumentTable, max_silence
from agent.dataset.fills import FillRule, PreviousPrices
from agent.dataset.liquidity import usual_liquidity
from agent.dataset.panel import Panel
from agent.dataset.state import resumed
from agent.dataset.steps import STEP, LastBars, Step, convert, steps_into
from agent.dataset.universe import bar_numbers


@dataclass(frozen=True, eq=False)
class Dataset(Panel):
    """A panel that is ready to trade. `Window` lays any span of it out as time by instrument.

    These have a value for each row:
    age: the number of bars that the instrument had before it. previous_time: the last of their timestamps.
    eligible: the instrument may be ranked and held from this bar on. flat: `account.flat_at` forbids it.
    liquidity: the value that one of its bars has usually traded, up to this one; 0 where it has no volume.
    stop_scale: a standing stop moves by this factor into the bar, with the exchange rate or at a roll.

    step_table: [columns of `Step`, rows + 1]: the step that ends at each row, and then one of zeros.
    before: each instrument's last bar before these rows.
    """

    execution: ExecutionRules
    instruments: InstrumentTable
    age: Ints
    previous_time: Ints
    eligible: Mask
    flat: Mask
    liquidity: Floats
    stop_scale: Floats
    step_table: Floats
    before: LastBars

    @property
    def steps(self) -> Floats:
        """[rows, columns of `Step`]: the step from each row to its instrument's next, in a whole history."""
        return self.step_table.T[1:]

    @property
    def costs(self) -> Costs:
        return self.execution.costs

    @property
    def groups(self) -> Ints:
        return self.instruments.group

    @property
    def bar_ns(self) -> int:
        return self.execution.bar_ns

    @property
    def max_silence(self) -> int:
        return max_silence(self.bar_ns)

    @cached_property
    def bar_numbers(self) -> Ints:
        """For each time of the calendar, its bar. Closes that are hours apart share one."""
        own = (self.bars.time[start:stop] for start, stop in pairwise(self.starts))
        return bar_numbers(self.time, own, self.bar_ns)

    def with_before(self, name: str) -> NDArray[Any]:
        """A field of `LastBars` for each row, then its values in `before`, as `Window.rows` indexes it."""
        values = (
            getattr(self, name)
            if name in ("age", "eligible", "flat", "liquidity")
            else self.bars.column(name)
        )
        return np.concatenate((values, getattr(self.before, name)))

    @cached_property
    def exit_costs(self) -> Floats:
        """A step's `cost`, were a position closed at each bar's own close, laid out as `with_before`."""
        own, k = self.instruments, self._instrument_with_before
        return own.rate[k] + own.per_point[k] / self.with_before("price") + self.with_before("spread") / 2

    @cached_property
    def returns(self) -> Floats:
        """For each row, the total return since the instrument's previous bar."""
        return np.expm1(self.step_table[STEP.log_return, :-1])

    @cached_property
    def holding_costs(self) -> Floats:
        """For each row, the mean of the yearly rates that its own terms charged a long and a short."""
        step = Step(*self.step_table[:, :-1])
        return (step.long_charge + step.short_charge) / np.where(step.years > 0, 2 * step.years, np.inf)

    @cached_property
    def usual_values(self) -> Floats:
        """`liquidity`, but infinite where there is no volume to go by. It is laid out as `with_before`."""
        usual = self.with_before("liquidity")
        return np.where(usual > 0, usual, np.inf)

    @cached_property
    def lot_values(self) -> Floats:
        """The value of one lot at each close, in the account's currency. It is laid out as `with_before`."""
        return (
            self.with_before("price")
            * self.with_before("fx")
            * self.instruments.lot[self._instrument_with_before]
        )

    @cached_property
    def _instrument_with_before(self) -> Ints:
        return np.concatenate((self.instrument, np.arange(len(self.symbols))))


def build_dataset(
    panel: Panel, execution: ExecutionRules, state: LastBars | None = None
) -> tuple[Dataset, LastBars]:
    """The dataset of these bars, which follow those of `state`. An instrument that is new must have rows."""
    bars, instruments = panel.bars, execution.table(panel.symbols)
    before = resumed(state, len(panel.symbols), lambda: _before_the_first(panel, execution.bar_ns))
    present = np.flatnonzero(panel.counts)
    first_rows, last_rows = panel.starts[present], panel.starts[present + 1] - 1

    def shifted(values: NDArray[Any], carried: NDArray[Any]) -> NDArray[Any]:
        previous = np.empty_like(values)
        previous[1:] = values[:-1]
        previous[first_rows] = carried[present]
        return previous

    age = np.arange(len(bars)) + (before.age + 1 - panel.starts[:-1]).repeat(panel.counts)
    ticks = np.array([rule.volume_in_ticks for rule in instruments.rules])[instruments.rule]
    own = LastBars(
        **{name: bars.column(name) for name in ("time", *PRICES, "price", "spread", "borrow", "fx")},
        idle=np.zeros(len(bars), bool),
        age=age,
        eligible=(age >= execution.settling_bars)
        & bars.column("tradable")
        & np.isnan(bars.column("delisting")),
        flat=execution.flat_at.covers(bars) if execution.flat_at else np.zeros(len(bars), bool),
        liquidity=usual_liquidity(
            panel, instruments.multiplier * ~ticks, age, execution.bar_ns, before.liquidity
        ),
    )
    previous, by_rule = LastBars._make(map(shifted, own, before)), _rows_by_rule(panel, instruments)
    for rule, rows, ruled in by_rule:
        prices = PreviousPrices._make(column[rows] for column in previous.prices)
        own.idle[rows] = rule.no_trade(ruled, prices) | rule.no_open(ruled, prices)
    previous = previous._replace(idle=shifted(own.idle, before.idle))

    table = np.zeros((len(STEP), len(bars) + 1))
    for rule, rows, ruled in by_rule:
        earlier = LastBars._make(column[rows] for column in previous)
        table[:, rows] = steps_into(ruled, earlier, own.idle[rows], rule, execution.funding_at_open)
    if execution.terms:
        _add_own_costs(Step(*table[:, :-1]), panel, previous, instruments)
    stop_scale = np.ones(len(bars))
    if bars.fx is not None:
        stop_scale = own.fx / previous.fx
        at_close = instruments.fills_at("close")[panel.instrument]
        convert(Step(*table[:, :-1]), stop_scale, instruments.funded[panel.instrument], at_close)
    if bars.dividend is not None:
        rolls = (bars.dividend < 0) | ~instruments.funded[panel.instrument]
        stop_scale = stop_scale * (1 - rolls * bars.dividend / previous.close)
    table[:, first_rows[before.age[present] < 0]] = 0  # no step leads to an instrument's first bar

    after = LastBars._make(column.copy() for column in before)
    for kept, column in zip(after, own, strict=True):
        kept[present] = column[last_rows]
    dataset = Dataset(
        bars=bars,
        starts=panel.starts,
        symbols=panel.symbols,
        execution=execution,
        instruments=instruments,
        age=age,
        previous_time=previous.time,
        eligible=own.eligible,
        flat=own.flat,
        liquidity=own.liquidity,
        stop_scale=stop_scale,
        step_table=table,
        before=before,
    )
    return dataset, after


def _before_the_first(panel: Panel, bar_ns: int) -> LastBars:
    first, count = np.minimum(panel.starts[:-1], len(panel.bars) - 1), len(panel.symbols)
    far_away = panel.bars.close[first] / 1000  # so that no fill rule takes the first bar for a repeat
    prices: dict[str, Any] = {name: far_away.copy() for name in (*PRICES, "price")}
    return LastBars(
        time=panel.bars.time[first] - bar_ns,
        **prices,
        spread=np.zeros(count),
        liquidity=np.zeros(count),
        borrow=np.zeros(count),
        fx=panel.bars.column("fx")[first],
        age=np.full(count, -1),
        **{name: np.zeros(count, bool) for name in ("idle", "eligible", "flat")},
    )


def _rows_by_rule(panel: Panel, instruments: InstrumentTable) -> list[tuple[FillRule, Any, Bars]]:
    """Each distinct fill rule, the rows that follow it, and their bars."""
    if len(instruments.rules) == 1:
        return [(instruments.rules[0], slice(len(panel.bars)), panel.bars)]
    numbers = instruments.rule[panel.instrument]
    rows = [np.flatnonzero(numbers == number) for number in range(len(instruments.rules))]
    return [(rule, own, panel.bars[own]) for rule, own in zip(instruments.rules, rows, strict=True)]


def _add_own_costs(step: Step, panel: Panel, previous: LastBars, instruments: InstrumentTable) -> None:
    """All that each instrument's own terms add to the `market` costs, or take from them."""
    k, price = panel.instrument, previous.price * (1 + step.gap)
    if panel.bars.split is not None:
        price /= np.where(instruments.fills_at("close")[k], 1.0, panel.bars.split)
    if panel.bars.price is not None:  # an adjusted series hides its splits
        own = (
            previous.close
            * (1 + step.gap)
            / panel.bars.column("split")
            * (panel.bars.price / panel.bars.close)
        )
        price = np.where(
            instruments.fills_at("close")[k] | (panel.bars.price == panel.bars.close), price, own
        )
    step.cost[:] += instruments.rate[k] + instruments.per_point[k] / price
    step.long_charge[:] += instruments.carry_long[k] * step.years
    step.short_charge[:] += instruments.carry_short[k] * step.years
