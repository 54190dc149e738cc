"""From a source to bars, and an account of what was understood."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from agent.data.bars import Bars, iso_stamps
from agent.data.reader.options import ReadOptions


@dataclass(frozen=True)
class Reading:
    """The bars, and what the user should know about them."""

    bars: Bars
    warnings: list[str]

    def describe(self) -> dict[str, Any]:
        """What `inspect` shows, as plain JSON data."""
        first, last = iso_stamps(self.bars.time[[0, -1]], self.bars.utc).tolist()
        return {
            "bars": len(self.bars),
            "first_timestamp": first,
            "last_timestamp": last,
            "first_close": float(self.bars.close[0]),
            "last_close": float(self.bars.close[-1]),
            "rows_dropped": 0,
            "warnings": self.warnings,
        }


def read(source: Any, options: ReadOptions) -> Reading:
    """See `read_bars`."""
    table = pa.Table.from_pandas(source) if hasattr(source, "columns") else pyarrow.csv.read_csv(source)
    stamps = table["timestamp"]
    zone = getattr(stamps.type, "tz", None)
    time = stamps.cast(pa.timestamp("ns", zone)).cast(pa.int64()).to_numpy()
    o, h, low, c, v = (np.array(table[name], float) for name in ("open", "high", "low", "close", "volume"))
    extra = {name: np.array(table[name], float) for name in options.features}
    return Reading(Bars(time, o, h, low, c, v, zone is not None, extra), [])
