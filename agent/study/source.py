"""The bars that a study runs on: the user's, or the built-in market."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from agent.config import Config
from agent.data.bars import Bars
from agent.data.reader import ReadOptions, read_bars
from agent.errors import SettingsError
from agent.io.progress import printable

if TYPE_CHECKING:
    import pandas as pd

    from agent.data.synthetic import Planted

Data: TypeAlias = "str | os.PathLike[str] | pd.DataFrame"

BUILT_IN = "Built-in synthetic market"
ZERO_COST = (
    "Trading costs are zero, which no venue offers: an edge found this way may not be tradable. "
    "Set --market.fee_bps and --market.slippage_bps."
)


@dataclass(frozen=True, eq=False)
class Source:
    """config: the settings, with the built-in market's own costs where it is used and none were given."""

    bars: Bars
    config: Config
    warnings: list[str]
    name: str
    path: str | None = None
    planted: "Planted | None" = None


def read_source(data: "Data | None", config: Config) -> Source:
    """Read `data`, or with None make the built-in market."""
    if data is None:
        return _built_in(config)
    reading = read_bars(data, config.data, config.market.spread_column, config.market.funding_column)
    if not isinstance(data, str | os.PathLike):
        return Source(reading.bars, config, reading.warnings, "DataFrame")
    path = os.path.abspath(os.path.expanduser(data))
    return Source(reading.bars, config, reading.warnings, printable(Path(path).name), path)


def load_source(data: "Data | None", config: Config) -> Source:
    """`read_source` for bars that will be traded, so the costs are checked too."""
    source = read_source(data, config)
    if source.config.market.fee_bps == source.config.market.slippage_bps == 0:
        source.warnings.append(ZERO_COST)
    return source


def _built_in(config: Config) -> Source:
    from agent.data.synthetic import demo_market

    for name, default in vars(ReadOptions()).items():
        if getattr(config.data, name) != default:
            raise SettingsError(f"data.{name} is set, but no DATA is given. Name a file, or leave it out.")
    demo = demo_market()
    own_costs = {f"isv.{name}": value for name, value in demo.settings.items()}
    return Source(demo.bars, config.with_defaults(own_costs), [], BUILT_IN, planted=demo)
