"""A pipeline's state as named arrays, for a model's file and a predictor's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agent.dataset.steps import LastBars
from agent.features.compute import state_from_rows, state_names
from agent.io.storage import Arrays
from agent.ledger.account import LedgerState
from agent.pipeline import LastDecisions, PipelineState, Strategy
from agent.portfolio.history import OptimiserState
from agent.portfolio.targets import PortfolioState


def state_to_arrays(state: PipelineState, strategy: Strategy) -> Arrays:
    """Under names such as `ledger.held`. Each is of numbers or truth values, and may hold NaN or inf."""
    memory = zip(state_names(strategy.feature_set), state.features.memory, strict=True)
    arrays = {f"features.{name}": row for name, row in memory}
    for stage in ("dataset", "forecast", "portfolio", "ledger", "decisions"):
        for name, array in getattr(state, stage)._asdict().items():
            columns = {f".{column}": array[column] for column in array.dtype.names or ()} or {"": array}
            arrays |= {f"{stage}.{name}{column}": values for column, values in columns.items()}
    return arrays


def state_from_arrays(arrays: Arrays, symbols: Sequence[str], strategy: Strategy) -> PipelineState:
    """The reverse. Where the model's own arrays are missing, it starts afresh."""

    def stage(prefix: str) -> dict[str, Any]:
        return {
            key.removeprefix(prefix): np.array(one) for key, one in arrays.items() if key.startswith(prefix)
        }

    last_bars, forecast = LastBars(**stage("dataset.")), strategy.model.initial_state(len(symbols))
    for key, values in stage("forecast.").items():
        name, _, column = key.partition(".")
        getattr(forecast, name)[column or ...] = values
    return PipelineState(
        symbols=tuple(symbols),
        dataset=last_bars,
        features=state_from_rows(strategy.feature_set, stage("features."), last_bars.time),
        forecast=forecast,
        portfolio=(OptimiserState if "portfolio.sketch" in arrays else PortfolioState)(**stage("portfolio.")),
        ledger=LedgerState(**stage("ledger.")),
        decisions=LastDecisions(**stage("decisions.")),
    )
