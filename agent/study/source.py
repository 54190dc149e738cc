"""The bars that a study runs on: the user's, or the built-in market."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from agent.config import Config
from agent.dataset.bars import NS_PER_SECOND, Bars
from agent.dataset.costs import Costs
from agent.dataset.execution import SETTLING
from agent.dataset.phrases import duration
from agent.dataset.reader import ReadOptions, read_universe
from agent.dataset.reader.table import listed
from agent.dataset.terms import InstrumentSpec, read_terms, ticker
from agent.dataset.universe import Universe, finest
from agent.errors import DataError, SettingsError
from agent.io.formats import plural
from agent.io.progress import printable
from agent.isv.slots import SLOTS
from agent.study.upgrade import BEFORE_IT_EXISTED

if TYPE_CHECKING:
    import pandas as pd

    from agent.dataset.synthetic import Planted

Data: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | Mapping[str, pd.DataFrame]"

BUILT_IN = "Built-in synthetic market"
OTHER_SIZE = 1.5  # a week's bar, dated at its start, would tell the daily ones of their future
LEAST_BPS, MOST_CARRY = 0.005, 1.0  # beyond these, a cost is more likely to be in other units
_NAMED = 20
ZERO_COST = (
    "Trading costs are zero{}, which no venue offers: an edge found this way may not be tradable. "
    "Set --market.fee_bps and --market.slippage_bps."
)


@dataclass(frozen=True, eq=False)
class Source:
    """config: the settings, with the built-in market's own costs where it is used and none were given.

    left_out: why, by symbol. adjusted_for: what each one's prices were taken to allow for, if it mattered.
    exact: see `Reading`.
    too_short: the bars of those that are left out only for that.
    """

    universe: Universe
    config: Config
    warnings: list[str]
    name: str
    path: str | None = None
    planted: "Planted | None" = None
    left_out: Mapping[str, str] = field(default_factory=dict)
    adjusted_for: Mapping[str, str] = field(default_factory=dict)
    exact: bool = False
    too_short: tuple[Bars, ...] = ()


def read_source(
    data: "Data | None",
    config: Config,
    terms: Mapping[str, InstrumentSpec] | None = None,
    doubts_follow: bool = False,
) -> Source:
    """Read `data`, or with None make the built-in market. A file's name stands in for a missing symbol.

    terms: those that a run has stored, in place of the file of `market.terms`.
    """
    if data is None:
        return _built_in(config)
    name, path = "DataFrame", None
    if isinstance(data, str | os.PathLike):
        data, path = os.fspath(data), os.path.abspath(os.path.expanduser(data))
        name = printable(Path(path).name)
    columns = config.market.cost_columns
    read = read_universe(
        data, config.data, *columns, offsets=config.account.flat_at is not None, doubts_follow=doubts_follow
    )
    instruments = [replace(bars, symbol=bars.symbol or printable(read.stem)) for bars in read.bars]
    warnings = list(read.warnings)
    if config.account.currency or config.market.fx:
        instruments = _with_exchange_rates(instruments, config, terms, warnings.append)
    adjusted_for = {
        bars.symbol: reading.adjusted_for
        for bars, reading in zip(instruments, read.readings, strict=True)
        if reading.adjusted_for
    }
    leaks = {bars: reading.leaks for bars, reading in zip(instruments, read.readings, strict=True)}
    universe = Universe(tuple(instruments), leaks)
    exact = any(reading.exact for reading in read.readings)
    return Source(universe, config, warnings, name, path, None, read.left_out, adjusted_for, exact)


def _with_exchange_rates(
    instruments: list[Bars],
    config: Config,
    terms: Mapping[str, InstrumentSpec] | None,
    warn: Callable[[str], None],
) -> list[Bars]:
    from agent.dataset.reader.exchange_rates import ExchangeRates

    home, path = config.account.currency, config.market.fx
    if not home:
        raise SettingsError(
            "market.fx converts into the account's currency. Name it with --account.currency."
        )
    if terms is None:
        terms = read_terms(config.market.terms) if config.market.terms else {}
    rates = ExchangeRates.read(path, home, config.data, instruments[0].utc)
    bar_seconds = Universe(tuple(instruments)).bar_seconds
    converted = []
    for bars in instruments:
        if path or bars.fx is None:
            currency = currency_of(bars.symbol, terms, home, len(instruments) > 1)
            fx = rates.of(currency, bars.time, round(bar_seconds * NS_PER_SECOND))
            bars = replace(bars, fx=None if (fx == 1).all() else fx)
        converted.append(bars)
    if path and all(bars.fx is None for bars in converted):
        warn(f"market.fx has no effect: the column currency of market.terms names none but {home}.")
    return converted


def currency_of(symbol: str, terms: Mapping[str, InstrumentSpec], home: str, several: bool) -> str:
    """That of the symbol's prices: `home`, unless its terms say otherwise. A lone one may be renamed."""
    own = terms.get(symbol) or terms.get(ticker(symbol))
    if own is None and not several and len(terms) == 1:
        (own,) = terms.values()
    if own is None and any((one.currency or home).upper() != home.upper() for one in terms.values()):
        raise DataError(
            f"market.terms has no row for {listed([symbol])}, so its currency is unknown. Add one."
        )
    return (own and own.currency) or home


def load_source(
    data: "Data | None", config: Config, terms: Mapping[str, InstrumentSpec] | None = None
) -> Source:
    """`read_source` for bars that will be trained on: less those that cannot be."""
    source = read_source(data, config, terms, doubts_follow=True)
    if config.account.flat_at and any(bars.offset is not None for bars in source.universe.instruments):
        source.warnings.append(
            f"account.flat_at={config.account.flat_at} is read on the timestamps' own clock, which is not "
            "UTC. Timestamp later bars the same way, or set --data.timezone."
        )
    source = _usable(source) if source.universe.several else source
    universe = source.universe
    return replace(source, config=source.config.settled(universe.bars, len(universe.instruments)))


def cost_warnings(source: Source, terms: Mapping[str, InstrumentSpec]) -> list[str]:
    """Of instruments that trade for nothing, a cost that none of them pays, and one in the wrong units."""
    config, instruments = source.config, source.universe.instruments
    costs, own = Costs.of(config), [terms.get(bars.symbol, InstrumentSpec()) for bars in instruments]
    free = [
        bars.symbol
        for bars, one in zip(instruments, own, strict=True)
        if not (costs.on(one).rate or one.fee_per_unit or bars.spread is not None)
    ]
    where = f" in {listed(free)}" if len(free) < len(instruments) else ""
    warnings = [ZERO_COST.format(where)] * bool(free)
    for name, value in vars(costs).items():
        if value not in (0, SLOTS[name].default) and all(getattr(one, name) is not None for one in own):
            warnings.append(
                f"market.{name}={value:g} has no effect, since market.terms gives every instrument its own."
            )
        values = (getattr(costs.on(one), name) for one in own)
        if name.endswith("_bps") and (tiny := [bps for bps in values if 0 < bps < LEAST_BPS]):
            warnings.append(f"{name} is as low as {min(tiny):g}. It is in basis points: 0.1% is 10.")
        elif name.startswith("carry") and abs(most := max(values, key=abs)) > MOST_CARRY:
            warnings.append(f"{name} reaches {most:g}, which is {most:.0%} a year. For 2%, give 0.02.")
    return warnings


def _usable(source: Source) -> Source:
    """Without the instruments that are too short, or whose bars are of another size than the rest."""
    instruments, kept, left_out = source.universe.instruments, [], dict[str, str]()
    sizes = sorted(finest(bars) for bars in instruments if len(bars) > SETTLING)
    size = sizes[len(sizes) // 2] if sizes else 0.0
    for bars in instruments:
        if len(bars) <= SETTLING:
            left_out[bars.symbol] = f"it has {plural(len(bars), 'bar')}, and needs more than {SETTLING}"
        elif not 1 / OTHER_SIZE < finest(bars) / size < OTHER_SIZE:
            left_out[bars.symbol] = (
                f"its bars are {duration(finest(bars))} apart, and most are {duration(size)}"
            )
        else:
            kept.append(bars)
    if not left_out:
        return source
    named = "; ".join(f"{symbol} ({why})" for symbol, why in islice(left_out.items(), _NAMED))
    text = f"{plural(len(left_out), 'instrument')}: {named}{'; and more' * (len(left_out) > _NAMED)}."
    if not kept:
        raise DataError(f"No instrument can be trained on. Left out {text}")
    source.warnings.append(f"Left out {text}")
    universe = replace(source.universe, instruments=tuple(kept))
    too_short = tuple(bars for bars in instruments if len(bars) <= SETTLING)
    return replace(source, universe=universe, left_out={**source.left_out, **left_out}, too_short=too_short)


def _built_in(config: Config) -> Source:
    from agent.dataset.synthetic import demo_market

    if config.model.column:
        raise SettingsError("model.column is set, but no DATA is given. Name the file that has that column.")
    for name, default in vars(ReadOptions()).items():
        if getattr(config.data, name) not in (default, BEFORE_IT_EXISTED.get(f"data.{name}", default)):
            raise SettingsError(f"data.{name} is set, but no DATA is given. Name a file, or leave it out.")
    if config.market.fx:
        raise SettingsError("market.fx is set, but no DATA is given. Name a file, or leave it out.")
    demo = demo_market()
    own_costs = {f"isv.{name}": value for name, value in demo.settings.items()}
    return Source(Universe((demo.bars,)), config.with_defaults(own_costs), [], BUILT_IN, planted=demo)
