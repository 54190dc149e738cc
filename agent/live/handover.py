"""A retrained model takes over the state of the one before it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agent.dataset.bars import Floats
from agent.errors import RunError
from agent.forecast.calibrated import CalibratedModel
from agent.forecast.policy import Policy
from agent.io.storage import Arrays
from agent.ledger.account import LedgerState
from agent.pipeline import PipelineState
from agent.portfolio.history import OptimiserState
from agent.portfolio.targets import PortfolioState
from agent.study.model import StoredModel
from agent.study.stored_state import state_from_arrays


def taken_over(new: StoredModel, arrays: Arrays, symbols: Sequence[str]) -> PipelineState:
    """`arrays` are the older model's state. The account keeps its positions, its stops and any order.

    The optimiser goes on from them with its risk model, as it does from fold to fold. A discrete policy's
    seeds each start out holding what the account does, so nothing is traded until one decides otherwise.
    """
    model, limits = new.strategy.model, new.strategy.constraints
    kept = {name: array for name, array in arrays.items() if not name.startswith("forecast.")}
    state = state_from_arrays(kept, symbols, new.strategy)
    shares = [1.0]
    if isinstance(model, Policy) and not limits.netting:
        shares = [member.share for member in model.members]
    ledger, portfolio = _reshared(state.ledger, shares, limits.stop_loss_vols), state.portfolio
    if isinstance(portfolio, OptimiserState) != isinstance(model, CalibratedModel):
        portfolio = _own_portfolio(new, symbols)
    if isinstance(portfolio, PortfolioState):
        portfolio = portfolio._replace(pending=np.zeros(ledger.held.shape, bool))
    if isinstance(model, Policy):
        position = ledger.target[0]
        if limits.by_risk:  # the old seeds' mean, in full positions
            position = np.divide(position, portfolio.full, np.zeros(len(symbols)), where=portfolio.full > 0)
            position = arrays.get("forecast.signal", position.clip(-1, 1))
        stop = np.where(position * ledger.held[0] > 0, ledger.stop[0], np.nan)
        memory = model.holding(position, stop, ledger.volatility[0], state.decisions.conviction)
        state = state._replace(forecast=memory)
    return state._replace(portfolio=portfolio, ledger=ledger)


def _own_portfolio(model: StoredModel, symbols: Sequence[str]) -> Any:
    """The older model sized its positions another way, so this is the new one's state at its last bar."""
    same = list(model.fills) == list(symbols) or not model.several
    if not same or len(model.last_state.get("dataset.time", ())) != len(symbols):
        raise RunError(
            "The retrained model is of another kind, and has other instruments. Warm up a new Predictor."
        )
    return state_from_arrays(model.last_state, symbols, model.strategy).portfolio


def _reshared(old: LedgerState, shares: Sequence[float], stop_loss_vols: float) -> LedgerState:
    """The whole account's positions in each of the new sub-accounts."""
    held, new = (
        old.total(old.held),
        LedgerState.initial(np.multiply(shares, old.equity.sum() or 1.0), old.held.shape[1]),
    )
    new.held[:], new.target[:], new.stop[:] = held, old.total(old.target), _stops(old, held, stop_loss_vols)
    new.volatility[:], new.written_off[:], new.time[:] = old.volatility[0], old.written_off[0], old.time[0]
    return new


def _stops(old: LedgerState, held: Floats, stop_loss_vols: float) -> Floats:
    """Of several sub-accounts' stops, the last to be reached."""
    side = np.sign(held)
    stop = -side * np.where(old.held * side > 0, -side * old.stop, -np.inf).max(0).clip(-1)
    # A model without a stop keeps its entry price there, which a losing position has already passed.
    fresh = -side * stop_loss_vols * old.volatility[0]
    return np.where((held * stop >= 0) & (fresh != 0), fresh, stop)
