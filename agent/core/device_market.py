"""The one copy, on the device, of the bars that a group of members reads."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from agent import constants as c
from agent.core.market import Market
from agent.core.members import Member
from agent.core.records import RowOffsets
from agent.dataset.steps import STEP, coarsen, coarsen_into
from agent.features.scaler import fit_scaler, rows_of
from agent.io.threads import threads

Floats32 = NDArray[np.float32]
_BLOCK = 2**18  # rows that are sent at a time, so that the device never holds a second full copy
_CARD_BLOCK = 2**18  # rows that are coarsened at a time on a GPU, which takes about 100 MB


def _needed(
    markets: Sequence[Market], members: Sequence[Member]
) -> tuple[dict[int, Floats32], dict[tuple[int, int], Market]]:
    """Each distinct array of features by its identity, and the market of each (market, interval) table."""
    tables = {(member.market, member.interval): markets[member.market] for member in members}
    return {id(market.features): market.features for market in tables.values()}, tables


def device_bytes(markets: Sequence[Market], members: Sequence[Member], inputs: int) -> int:
    """What a `DeviceMarket` for these members takes."""
    arrays, tables = _needed(markets, members)
    step_rows = sum(len(market.steps) for market in tables.values())
    return 4 * (inputs * sum(map(len, arrays.values())) + c.STEP_COLUMNS * step_rows)


class DeviceMarket:
    """features: [rows, inputs]. steps: [rows, `STEP_COLUMNS`]. Both are padded, and in float32.

    Each holds the tables that the members need, one after another. `row_offsets` finds a member's own.
    """

    def __init__(
        self, markets: Sequence[Market], members: Sequence[Member], inputs: int, device: torch.device
    ) -> None:
        self.sources = markets
        arrays, tables = _needed(markets, members)
        *feature_starts, feature_rows = accumulate(map(len, arrays.values()), initial=0)
        *step_starts, step_rows = accumulate((len(market.steps) for market in tables.values()), initial=0)
        self._feature_starts = dict(zip(arrays, feature_starts, strict=True))
        self._step_starts = dict(zip(tables, step_starts, strict=True))
        self._scalers: dict[Any, tuple[Floats32, Floats32]] = {}
        self._volatilities: dict[Any, NDArray[np.float64]] = {}

        self.features = torch.zeros(feature_rows, inputs, device=device)
        self.steps = torch.zeros(step_rows, c.STEP_COLUMNS, device=device)
        with threads() as pool:  # the scalers are fitted while the tables are made
            scalers = pool.map(self.scaler, {self._scaler_key(one): one for one in members}.values())
            for array, start in zip(arrays.values(), feature_starts, strict=True):
                _upload(array, self.features[start:])
            for ((_, interval), market), start in zip(tables.items(), step_starts, strict=True):
                _upload_steps(market, interval, self.steps[start:])
            list(scalers)

    def holds(self, members: Sequence[Member]) -> bool:
        return all((member.market, member.interval) in self._step_starts for member in members)

    def row_offsets(self, member: Member) -> RowOffsets:
        features = self._feature_starts[id(self.sources[member.market].features)]
        return RowOffsets(features=features, steps=self._step_starts[member.market, member.interval])

    def scaler(self, member: Member) -> tuple[Floats32, Floats32]:
        """The features' mean and inverse standard deviation over its training windows; 0 for a masked one."""
        features, key = self.sources[member.market].features, self._scaler_key(member)
        if key not in self._scalers:
            self._scalers[key] = fit_scaler(features, rows_of(key[1]))
        mean, scale = self._scalers[key]
        scale = scale.copy()
        scale[list(member.masked)] = 0
        return mean, scale

    def _scaler_key(self, member: Member) -> tuple[int, tuple[range, ...]]:
        return id(self.sources[member.market].features), tuple(x.train for x in member.windows)

    def volatilities(self, member: Member) -> NDArray[np.float64]:
        """Each instrument's mean volatility over its validation window; 1 if that is empty."""
        vol, windows = (
            self.sources[member.market].steps[:, STEP.vol],
            tuple(x.validation for x in member.windows),
        )
        if (key := (member.market, windows)) not in self._volatilities:
            self._volatilities[key] = np.array([vol[x.start : x.stop].mean() if x else 1.0 for x in windows])
        return self._volatilities[key]


def _upload_steps(market: Market, interval: int, table: Tensor) -> None:
    if interval > 1 and table.is_cuda:  # the host would take longer than the training
        load = partial(torch.tensor, device=table.device)
        coarsen_into(table, market.steps, interval, market.starts, torch, load, _CARD_BLOCK)
    else:
        _upload(coarsen(market.steps, interval, market.starts), table)


def _upload(array: NDArray[Any], table: Tensor) -> None:
    for start in range(0, len(array), _BLOCK):
        block = torch.from_numpy(np.require(array[start : start + _BLOCK], None, "W"))
        table[start : start + len(block), : array.shape[1]] = block.to(table.device)
