"""The training loop of one group of members."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from agent import controllers
from agent.backend import Backend
from agent.core.device_market import DeviceMarket
from agent.core.members import Member
from agent.core.shape import Shape
from agent.core.state import TrainingState
from agent.isv.slots import SLOTS
from agent.training import snapshots
from agent.training.graphs import Replayed
from agent.training.resets import fold_reset, saved_tensors
from agent.training.tick import (
    CONTROL_EVERY,
    build_control,
    build_controlled_tick,
    build_tick,
    follow_schedules,
)

CHECKS, TICKS_A_CHECK = 16, 32  # at most, and at least
DIAGNOSTIC_POINTS = 102


def check_ticks(ticks: int) -> list[int]:
    """The ticks after which the members are validated."""
    checks = min(max(ticks // TICKS_A_CHECK, 1), CHECKS)
    return [ticks * (k + 1) // checks for k in range(checks)]


def diagnostic_ticks(ticks: int) -> list[int]:
    """The ticks after which the ISV is recorded: the first, the last, and up to 100 between."""
    return np.unique(np.linspace(1, ticks, DIAGNOSTIC_POINTS).round().astype(int)).tolist()


def _check(state: TrainingState, backend: Backend, ticks: int, score: Tensor) -> None:
    score.copy_(snapshots.check(state, backend))
    follow_schedules(state, ticks)  # a member that was brought back has an old ISV


class Trainer:
    """`run` only queues work on the device. `saved` is what `state_dict` gave."""

    def __init__(
        self,
        market: DeviceMarket,
        members: Sequence[Member],
        shape: Shape,
        ticks: int,
        backend: Backend,
        diagnostics: bool = True,
        saved: dict[str, Tensor] | None = None,
    ) -> None:
        self.state = state = TrainingState(market, members, shape)
        self.size, self.ticks, self._backend = len(members), ticks, backend
        self._checks = {tick: k for k, tick in enumerate(check_ticks(ticks))}
        self._points = {tick: k for k, tick in enumerate(diagnostic_ticks(ticks))} if diagnostics else {}
        pinned = backend.device.type == "cuda"
        self._validation = torch.zeros(len(self._checks), len(members), pin_memory=pinned)
        self._history = torch.zeros(len(self._points), len(members), len(SLOTS), pin_memory=pinned)
        self._slots = torch.tensor([slot.index for slot in SLOTS.values()], device=backend.device)

        fold_reset(state, saved)
        if saved is None:
            controllers.start(state.isv)
            follow_schedules(state, ticks)
            state.best_isv.copy_(state.isv)
        else:
            self._validation.copy_(saved["validation"])
            self._history.copy_(saved["history"])
        self.tick = 0 if saved is None else int(saved["tick"][0])
        self._tick = Replayed(build_tick(state, backend), backend.device)
        self._control = Replayed(build_control(state, backend, ticks), backend.device)
        self._controlled_tick = Replayed(build_controlled_tick(state, backend, ticks), backend.device)
        self._score = state.isv.new_empty(len(members))
        self._check = Replayed(partial(_check, state, backend, ticks, self._score), backend.device)

    @torch.inference_mode()
    def capture(self) -> None:
        """From now on, replay CUDA graphs."""
        for work in (self._tick, self._control, self._controlled_tick, self._check):
            work.capture()

    @property
    def done(self) -> bool:
        return self.tick == self.ticks

    @torch.inference_mode()
    def run(self, ticks: int) -> None:
        """Up to `ticks` more ticks, with the controllers, checks and diagnostics that fall among them."""
        control_due = False
        for _ in range(min(ticks, self.ticks - self.tick)):
            (self._controlled_tick if control_due else self._tick)()
            self.tick += 1
            if self.tick in self._points:
                row = self.state.isv.index_select(1, self._slots)
                self._history[self._points[self.tick]].copy_(row, non_blocking=True)
            if self.tick in self._checks:
                self._check()
                self._validation[self._checks[self.tick]].copy_(self._score, non_blocking=True)
            control_due = self.tick % CONTROL_EVERY == 0
        if control_due:
            self._control()

    def state_dict(self) -> dict[str, Tensor]:
        """A copy, on the CPU, of all that is needed to go on. It waits for the device."""
        tensors = {name: tensor.to("cpu", copy=True) for name, tensor in saved_tensors(self.state).items()}
        return tensors | {"validation": self._validation.clone(), "history": self._history.clone()}

    def results(self) -> dict[str, Tensor]:
        """The best snapshots and the curves, on the CPU with the member first. It waits for the device."""
        state, features = self.state, self.state.layout.features
        tensors = {
            "critic": state.critic.best,
            "actor": state.actor.best,
            "isv": state.best_isv,
            "mean": state.mean[:, :features],
            "scale": state.scale[:, :features],
            "best_step": state.best_tick * state.shape.steps_per_tick,
            "recoveries": state.recoveries,
            "dropped": state.best_score.isinf(),
        }
        curves = {"validation": self._validation, "history": self._history}
        results = {name: tensor.cpu() for name, tensor in tensors.items()}
        return results | {name: curve.transpose(0, 1).clone() for name, curve in curves.items()}
