"""The discrete policy as a model: each seed picks a side and a size, and the ensemble holds their mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent import constants as c
from agent.core.members import Policies
from agent.dataset.bars import Floats, Ints, Mask
from agent.dataset.costs import Costs
from agent.dataset.state import resumed
from agent.dataset.window import Window
from agent.features.compute import Features
from agent.forecast.ensemble import Schedule, is_due
from agent.forecast.model import Forecast
from agent.forecast.policy_network import Weights, choose
from agent.forecast.policy_position import (
    POSITION,
    SETTINGS,
    Kelly,
    decide,
    fill_order,
    kelly_cap,
    network_inputs,
)
from agent.io.threads import in_threads
from agent.isv import slots as s
from agent.jit import jit
from agent.ledger.flows import step_into

ALWAYS = np.iinfo(np.int64).min
_BARS_A_TASK = 20_000  # of one seed: about a twentieth of a second


class EnsembleMember(NamedTuple):
    """seed: its number in the fold. share: of the capital. kelly: the estimate that it starts with."""

    seed: int
    share: float
    schedule: Schedule = Schedule()
    kelly: Kelly = Kelly()


class PolicyState(NamedTuple):
    """positions: [seeds, instruments] of `POSITION`. signal: the ensemble's, in caps."""

    positions: NDArray[Any]
    signal: Floats


@dataclass(frozen=True, eq=False)
class Policy:
    """policies: a row for each of `members`.

    max_exposure: where it is given, each seed sizes its own share of the capital by the Kelly cap, and that
    share grows with its gains. With None, the portfolio sizes by risk: every cap is 1, and the shares stay.
    learns_after: up to this timestamp the model has seen the bars, so Kelly's sums and the shares stand.
    """

    policies: Policies
    members: Sequence[EnsembleMember]
    costs: Costs
    max_exposure: float | None
    learns_after: int = ALWAYS

    @cached_property
    def isv(self) -> NDArray[np.float32]:
        """The seeds' rows as they trade."""
        values = {s.SLOTS[name]: value for name, value in vars(self.costs).items()}
        if self.max_exposure is None:
            values |= {s.MAX_EXPOSURE: 1, s.KELLY_WARMUP_FLOOR: 1, s.KELLY_MIN_TRADES: np.inf}
        isv = self.policies.isv.copy()
        isv[:, [slot.index for slot in values]] = list(values.values())
        return isv

    def initial_state(self, instruments: int) -> PolicyState:
        positions = np.zeros((len(self.members), instruments), POSITION)
        positions["cap"] = positions["opening_cap"] = self._settings["max_exposure"][:, None]
        positions["entry_vol"] = positions["opening_vol"] = 1
        positions["cooldown"] = self.isv[:, [s.COOLDOWN_BARS_REMAINING.index]]
        for name in Kelly._fields:
            positions[name] = np.reshape([getattr(member.kelly, name) for member in self.members], (-1, 1))
        return PolicyState(positions, np.zeros(instruments))

    def holding(self, position: Floats, stop: Floats, volatility: Floats, conviction: Floats) -> PolicyState:
        """The state in which every seed holds these positions. A stop of NaN is placed anew."""
        state = self.initial_state(len(position))
        own, settings = state.positions, self._settings
        own["exposure"] = own["target"] = position
        own["signal"] = state.signal[:] = position / (self.max_exposure or 1)
        own["volatility"] = own["entry_vol"] = volatility
        own["conviction"] = conviction
        fresh = -np.sign(position) * settings["stop_loss_vols"][:, None] * volatility
        own["stop"] = np.where(np.isnan(stop), fresh, stop)
        for seed, k in np.ndindex(own.shape):
            own["cap"][seed, k] = max(abs(position[k]), kelly_cap(own[seed, k], settings[seed]))
        return state

    def forecast(
        self, window: Window, features: Features, state: PolicyState | None = None
    ) -> tuple[Forecast, PolicyState]:
        count, dataset = window.shape[1], window.dataset
        state = resumed(state, count, partial(self.initial_state, count))
        if not self.members:
            return Forecast.of(np.zeros(window.shape)), state
        out = Decisions.empty(len(self.members), window)
        bars = _BarInputs(
            *(features.values, features.volatility, dataset.step_table, dataset.bars.time),
            *(dataset.previous_time, window.rows, window.has_bar, window.flat),
        )
        trade = partial(_trade, self._seeds, state.positions, bars, out)
        tasks = min(len(self.members) * len(window.own_rows) // _BARS_A_TASK + 1, state.positions.size)
        edges = [state.positions.size * task // tasks for task in range(tasks + 1)]
        if tasks == 1:
            trade(*edges)
        else:
            in_threads(lambda ends: trade(*ends), pairwise(edges))
        forecast = self.combined(out)
        return forecast, state._replace(signal=forecast.position[-1])

    def combined(self, out: "Decisions") -> Forecast:
        """The seeds' decisions as the ensemble's."""
        shares = np.array([member.share for member in self.members])[:, None, None]
        with np.errstate(divide="ignore"):
            logs = np.log(shares) + (0 if self.max_exposure is None else out.growth)
        parts = np.exp(logs - logs.max(0, initial=-1e300))
        return Forecast(
            position=(parts / np.maximum(parts.sum(0), 1) * out.position).sum(0),
            changed=np.asarray(out.changed.any(0)),
            conviction=(shares * out.conviction).sum(0) / shares.sum(),
            holding=out.holding.all(0),
            flags=np.bitwise_and.reduce(out.flags),
            members={
                member.seed: Forecast(position, changed, conviction, holding, flags, share=member.share)
                for member, position, changed, conviction, holding, flags, _ in zip(
                    self.members, *out, strict=True
                )
            },
        )

    @cached_property
    def _settings(self) -> NDArray[Any]:
        columns = [s.SLOTS[name].index for name in SETTINGS.names or ()]
        return np.ascontiguousarray(self.isv[:, columns], np.float64).view(SETTINGS)[:, 0]

    @cached_property
    def _seeds(self) -> "_Seeds":
        schedules = np.array([member.schedule for member in self.members], np.int64)
        weights, settings = Weights.of(self.policies), self._settings.copy()
        return _Seeds(weights, settings, schedules, float(self.max_exposure or 0), int(self.learns_after))


class _Seeds(NamedTuple):
    """A `Policy`, as numba takes it. max_exposure is 0 for None."""

    weights: Weights
    settings: NDArray[Any]
    schedules: Ints
    max_exposure: float
    learns_after: int


class _BarInputs(NamedTuple):
    """The first five are by row of the dataset, and the rest are the window's tables."""

    features: NDArray[np.float32]
    volatility: Floats
    step_table: Floats
    time: Ints
    previous_time: Ints
    rows: Ints
    has_bar: Mask
    flat: Mask


class Decisions(NamedTuple):
    """[seeds, times, instruments]: the arrays of a `Forecast`, and the logarithm of each seed's equity."""

    position: Floats
    changed: Mask
    conviction: Floats
    holding: Mask
    flags: NDArray[np.int8]
    growth: Floats

    @classmethod
    def empty(cls, seeds: int, window: Window) -> "Decisions":
        kinds = float, bool, float, bool, np.int8, float
        return cls._make(np.empty((seeds, *window.shape), kind) for kind in kinds)


@jit
def _trade(seeds: _Seeds, positions: Any, bars: _BarInputs, out: Decisions, first: int, stop: int) -> None:
    """Take some of `positions`, numbered seed by seed, through the window."""
    width, by_risk = bars.features.shape[1], not seeds.max_exposure
    inputs, scratch = np.empty(width + c.ACCOUNT_INPUTS), np.empty((4, c.HEADS))
    for number in range(first, stop):
        seed, k = divmod(number, positions.shape[1])
        own, settings = positions[seed, k], seeds.settings[seed]
        schedule = Schedule(seeds.schedules[seed, 0], seeds.schedules[seed, 1])
        direction, flags = c.FLAT, 0
        for t in range(len(bars.rows)):
            changed = False
            if bars.has_bar[t, k]:
                row = bars.rows[t, k]
                step, previous_time = step_into(bars.step_table, row, own.volatility), bars.previous_time[row]
                forced_out = fill_order(own, settings, step, previous_time > seeds.learns_after, by_risk)
                own.volatility = bars.volatility[row]
                # A decision whose order could not fill is taken again, until one can.
                again = own.deciding > 0 and step.blocked > 0
                own.deciding = again or is_due(schedule, bars.time[row], previous_time)
                direction, size = c.HOLD, 0
                if own.deciding:
                    for j in range(width):
                        z = (bars.features[row, j] - seeds.weights.mean[seed, j]) * seeds.weights.scale[
                            seed, j
                        ]
                        inputs[j] = min(max(z, -c.FEATURE_CLIP), c.FEATURE_CLIP)
                    seen = network_inputs(
                        own.exposure, own.cap, own.stop, settings.stop_loss_vols * own.volatility
                    )
                    inputs[width], inputs[width + 1], inputs[width + 2] = seen
                    direction, size, own.conviction = choose(seeds.weights, seed, settings, inputs, scratch)
                direction, flags = decide(own, settings, direction, size, bars.flat[t, k])
                if not by_risk:
                    changed = forced_out or own.target != own.exposure
                    own.signal = own.target / seeds.max_exposure
                elif direction != c.HOLD or own.target == 0:  # as ordered, without the drift since
                    changed = own.target != own.signal
                    own.signal = own.target
            out.position[seed, t, k], out.changed[seed, t, k] = own.signal, changed
            out.conviction[seed, t, k], out.holding[seed, t, k] = own.conviction, direction == c.HOLD
            out.flags[seed, t, k], out.growth[seed, t, k] = flags, -np.inf if own.ruined else own.growth
