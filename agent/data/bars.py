"""Price bars in memory: what every reader gives and everything else takes."""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

NS_PER_SECOND = 1_000_000_000
NS_PER_YEAR = 365.25 * 86_400 * NS_PER_SECOND


@dataclass(frozen=True, eq=False)
class Bars:
    """One instrument's bars, oldest first, with distinct stamps and positive, finite prices.

    time: nanoseconds since 1970, in UTC if `utc`, else as the file wrote them.
    volume: zeros where the source has none. extra: the user's own feature columns, in order.
    """

    time: NDArray[np.int64]
    open: NDArray[np.float64]
    high: NDArray[np.float64]
    low: NDArray[np.float64]
    close: NDArray[np.float64]
    volume: NDArray[np.float64]
    utc: bool = True
    extra: dict[str, NDArray[np.float64]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> "Bars":
        return replace(
            self,
            time=self.time[rows],
            open=self.open[rows],
            high=self.high[rows],
            low=self.low[rows],
            close=self.close[rows],
            volume=self.volume[rows],
            extra={name: column[rows] for name, column in self.extra.items()},
        )

    @property
    def bar_seconds(self) -> float:
        """The median spacing. It names the bar size; it must not be used to annualise."""
        return float(np.median(np.diff(self.time))) / NS_PER_SECOND if len(self) > 1 else 0.0

    def stamps(self) -> NDArray[np.str_]:
        """Each bar's own stamp in ISO 8601."""
        return iso_stamps(self.time, self.utc)

    def fingerprint(self) -> str:
        """A SHA-256 of every value, so that equal bars match whatever file they came from."""
        digest = hashlib.sha256("\0".join(self.extra).encode())
        for column in (self.time, self.open, self.high, self.low, self.close, self.volume):
            digest.update(np.ascontiguousarray(column).data)
        for column in self.extra.values():
            digest.update(np.ascontiguousarray(column).data)
        return digest.hexdigest()


def iso_stamps(time: NDArray[np.int64], utc: bool) -> NDArray[np.str_]:
    """ISO 8601 text for nanosecond stamps: to the second unless one needs more, with a Z if `utc`."""
    units = (("s", NS_PER_SECOND), ("ms", 1_000_000), ("us", 1_000), ("ns", 1))
    unit = next(name for name, size in units if not (time % size).any())
    moments = time.astype("datetime64[ns]").astype(f"datetime64[{unit}]")
    return np.datetime_as_string(moments, timezone="UTC" if utc else "naive")
