"""A retrained model takes over the state of the one before it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from agent.errors import RunError
from agent.live.roster import Roster
from agent.live.state import State, together


def taken_over(roster: Roster, stored: Mapping[str, Any], shares: list[float]) -> State:
    """`stored` is the older model's state, and `shares` are that model's seeds'.

    The account keeps its position, its stops and any order. Each new seed starts out holding what the old
    ones held together, so that nothing is traded until one of them decides otherwise.
    """
    if len(stored["own"]) != len(roster.model.features):
        raise RunError("The retrained model has other features. Start a new Predictor and warm it up.")
    theirs = ("accounts", "growth", "deciding", "asked", "equity", "news", "held", "stop", "target")
    state = State.from_json(roster, {name: value for name, value in stored.items() if name not in theirs})
    equity = np.reshape(stored["equity"], (-1, 1))
    held, stop, target = (np.reshape(stored[name], (len(equity), -1)) for name in ("held", "stop", "target"))
    if len(equity) > 1:  # of several stakes' stops, the last to be reached
        side = np.sign(together(held, equity))
        stop = -side * np.where(held * side > 0, -side * stop, 0.0).max(0)
        held, target = together(held, equity), together(target, equity)
    # A model without a stop keeps its entry price there, which a losing position has already passed.
    fresh = -np.sign(held) * state.accounts[0, 0].terms.stop_vols * state.vol
    stop = np.where((held * stop >= 0) & (fresh != 0), fresh, stop)
    state.held[:], state.stop[:], state.target[:] = held, stop, target

    position = state.target[0]
    state.asked[:] = position / roster.rules.max_exposure
    if roster.rules.by_risk:
        state.asked[:] = position = np.average(stored["asked"], 0, shares)
    columns = position, state.held[0], state.stop[0], state.vol, state.conviction
    for own in state.accounts:
        for account, *values in zip(own, *(column.tolist() for column in columns), strict=True):
            wanted, exposure, distance, vol, account.conviction = values
            account.exposure = account.target = wanted
            account.cap, account.entry_vol = max(abs(wanted), account.kelly_cap(account.conviction, vol)), vol
            account.stop = (
                distance if wanted * exposure > 0 else -np.sign(wanted).item() * account.terms.stop_vols * vol
            )
    return replace(state, equity=state.equity * (equity.sum() or 1.0))
