"""Price bars in memory: what every reader gives and everything else takes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

PRICES = ("open", "high", "low", "close")
NS_PER_SECOND = 1_000_000_000
NS_PER_DAY = 86_400 * NS_PER_SECOND
NS_PER_YEAR = 365.25 * NS_PER_DAY
# What stands for each optional column where the source has none.
ABSENT = {"dividend": 0.0, "split": 1.0, "spread": 0.0, "funding": 0.0, "offset": 0}
ABSENT |= {"tradable": True, "delisting": np.nan, "borrow": 0.0, "fx": 1.0}


@dataclass(frozen=True, eq=False)
class Bars:
    """One instrument's bars, oldest first, with distinct timestamps and positive, finite prices.

    time: nanoseconds since 1970, in UTC if `utc`, else as the file wrote them.
    volume: zeros where the source has none. extra: the user's own feature columns, in order.
    has_open: false where the source has none, and each open is only the close before.
    These are None where the source has none, and describe the bar on whose row they stand:
    dividend: cash for each unit held at the close before. At a future's roll it offsets the gap between the
    two contracts, and may be negative. split: new units for each old one, else 1.
    spread: ask less bid, over the price. funding: the share of its value that a long pays a short.
    price: the close as it was traded, where the four prices are an adjusted series.
    tradable: it may be held from this close on. borrow: the yearly cost of a short, as a share of its value.
    delisting: on its last row, the return from that close to what holders received; else NaN.
    fx: the account's currency for one unit of the price's, at this close.
    offset: the nanoseconds by which its timestamp was written ahead of UTC, for `account.flat_at`.
    """

    time: NDArray[np.int64]
    open: NDArray[np.float64]
    high: NDArray[np.float64]
    low: NDArray[np.float64]
    close: NDArray[np.float64]
    volume: NDArray[np.float64]
    utc: bool = True
    extra: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    symbol: str = ""
    has_open: bool = True
    dividend: Floats | None = None
    split: Floats | None = None
    spread: Floats | None = None
    funding: Floats | None = None
    offset: Ints | None = None
    price: Floats | None = None
    tradable: Mask | None = None
    delisting: Floats | None = None
    borrow: Floats | None = None
    fx: Floats | None = None

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | Mask | Ints) -> "Bars":
        columns: dict[str, Any] = {name: column[rows] for name, column in self._columns().items()}
        return replace(self, **columns, extra={name: column[rows] for name, column in self.extra.items()})

    def _columns(self) -> dict[str, NDArray[Any]]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @classmethod
    def concatenate(cls, parts: Sequence["Bars"]) -> "Bars":
        """The rows of several instruments, one after another. It has every column that any of them has."""
        if len(parts) == 1:
            return parts[0]
        names = dict.fromkeys(name for bars in parts for name in bars._columns())
        columns: dict[str, Any] = {
            name: np.concatenate([one.column(name) for one in parts]) for name in names
        }
        extra = {name: np.concatenate([bars.extra[name] for bars in parts]) for name in parts[0].extra}
        return cls(**columns, utc=parts[0].utc, extra=extra)

    def column(self, name: str) -> NDArray[Any]:
        """A column by name, even an optional one that the source lacks."""
        values = self.traded_close if name == "price" else getattr(self, name)
        return np.full(len(self), ABSENT[name]) if values is None else values

    @property
    def traded_close(self) -> Floats:
        """The price by which units, lots, stops and fees for each unit are counted."""
        return self.close if self.price is None else self.price

    def adjusted(self) -> "Bars":
        """These bars with splits undone and dividends reinvested, from the first bar's prices on."""
        if self.dividend is None and self.split is None:
            return self
        split = np.ones(len(self)) if self.split is None else self.split
        growth = split if self.dividend is None else split + self.dividend / self.close
        factor = np.cumprod(growth) / growth[:1]
        prices: dict[str, Any] = {name: getattr(self, name) * factor for name in PRICES}
        return replace(self, **prices, volume=self.volume / np.cumprod(split), dividend=None, split=None)

    @cached_property
    def bar_seconds(self) -> float:
        """The median spacing. It names the bar size; it must not be used to annualise."""
        return float(np.median(np.diff(self.time))) / NS_PER_SECOND if len(self) > 1 else 0.0

    def timestamps(self) -> NDArray[np.str_]:
        """Each bar's own timestamp in ISO 8601."""
        return iso_timestamps(self.time, self.utc)

    def fingerprint(self) -> str:
        """A SHA-256 of the values, so that equal bars match whatever file they came from.

        `price` is left out: it only restates the closes in the units that were traded.
        """
        digest = hashlib.sha256("\0".join(self.extra).encode())
        for column in (*replace(self, price=None)._columns().values(), *self.extra.values()):
            digest.update(np.ascontiguousarray(column).data)
        return digest.hexdigest()


def iso_timestamps(time: NDArray[np.int64], utc: bool) -> NDArray[np.str_]:
    """ISO 8601 text for nanosecond timestamps: to the second unless one needs more, with a Z if `utc`."""
    return np.datetime_as_string(in_coarsest_unit(time), timezone="UTC" if utc else "naive")


def in_coarsest_unit(time: Ints) -> NDArray[np.datetime64]:
    """Nanosecond timestamps in seconds, or in the first finer unit that loses nothing."""
    units = (("s", NS_PER_SECOND), ("ms", 1_000_000), ("us", 1_000), ("ns", 1))
    unit = next(name for name, size in units if not (time % size).any())
    return time.astype("datetime64[ns]").astype(f"datetime64[{unit}]")
