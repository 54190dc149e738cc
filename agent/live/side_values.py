"""What the model's other files say of a live bar: membership, the exchange rate and costs."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from agent.dataset.bars import NS_PER_DAY
from agent.dataset.joins import BarTimes
from agent.dataset.reader.costs import SHARES, CostColumns
from agent.dataset.reader.exchange_rates import ExchangeRates
from agent.dataset.reader.long_table import NAMES
from agent.dataset.reader.members import Members
from agent.dataset.reader.side_costs import SideCosts
from agent.dataset.reader.table import Log
from agent.dataset.reader.zones import to_local, zone_setting
from agent.study.model import StoredModel
from agent.study.source import currency_of


class SideValues:
    """Each file is read when it is first needed, and again whenever it has changed."""

    def __init__(self, model: StoredModel) -> None:
        self._model, self._files = model, dict[str, tuple[Any, Any]]()
        config = model.config
        self._costs = CostColumns(*config.market.cost_columns)
        self.needed = bool(
            config.data.members or config.account.currency or (config.data.join and self._costs.named)
        )

    def completed(self, row: dict[str, Any], symbol: str, clock: BarTimes, close: float) -> dict[str, Any]:
        """The row, with the columns that it leaves to these files. clock: of the last two bars."""
        model, found = self._model, dict[str, Any]()
        options, market, account = model.config.data, model.config.market, model.config.account
        if (path := options.members) and "tradable" not in row:
            local = clock.time if clock.offsets is None else clock.time + clock.offsets
            local = to_local(clock.time, zone_setting(options.timezone)) if options.timezone else local
            members = self._read("members", [path], lambda: Members.read(path, options))
            found["tradable"] = members.on(symbol, local // NS_PER_DAY)[-1]
        if (home := account.currency) and NAMES["fx"] not in row:
            rates = self._read(
                "fx", [market.fx], lambda: ExchangeRates.read(market.fx, home, options, clock.utc)
            )
            currency = currency_of(symbol, model.terms, home, model.several)
            found[NAMES["fx"]] = rates.of(currency, clock.time[-1:], model.execution.bar_ns)[0]
        if options.join and {SHARES[role] for role in self._costs.named} - row.keys():
            costs = self._read("costs", options.join, lambda: SideCosts(options, self._costs))
            values = costs.values(clock, np.full(2, close), symbol, model.several, Log())
            found |= {SHARES[role]: shares[-1] for role, shares in values.items()}
        return found | row

    def _read(self, key: str, paths: Any, read: Callable[[], Any]) -> Any:
        found = [os.stat(path) for path in paths if path and os.path.exists(path)]
        version = [(status.st_mtime_ns, status.st_size) for status in found]
        if key not in self._files or self._files[key][0] != version:
            self._files[key] = version, read()
        return self._files[key][1]
