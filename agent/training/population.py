"""Any number of members, trained a group at a time in slices that a caller can stop between."""

import time
from bisect import bisect
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import fields

import numpy as np
import torch
from torch import Tensor

from agent.backend import Backend
from agent.core.cpu import training_threads
from agent.core.device_market import DeviceMarket, device_bytes
from agent.core.layout import Layout
from agent.core.market import Market
from agent.core.members import MAX_MEMBERS, History, Member, Policies, Trained
from agent.core.shape import Shape
from agent.core.state import TrainingState, tiles
from agent.core.windows import training_places, validation_t
from agent.errors import RunError, SettingsError
from agent.training.trainer import Trainer, check_ticks, diagnostic_ticks
from agent.training.warm_up import warm_up

GPU_GROUP = 256  # members: this many fill a card, and more would only make checkpoints larger
CPU_GROUP_ROWS = 16_384  # that one thread puts through the critics in one stage of a tick
GROUP_BYTES = 2**31
FREE_SHARE = 0.6  # of a card's free memory
CPU_FREE_BYTES = 2**33  # what the host is taken to have free
SLICE_STEPS = {"cuda": 2**24, "cpu": 2**17}  # of all members together, for a card or for each thread
SLICE_TICKS = 256
SLICES_AHEAD = 2  # queued on a GPU: it never idles, and a stop never waits long


def cpu_group(shape: Shape) -> int:
    """The most members in a group, for each thread that trains it."""
    return max(CPU_GROUP_ROWS // shape.rows, 1)


class Population:
    """Call `advance` until `done`. A group's size is chosen to fit the device unless `group` gives it."""

    def __init__(
        self,
        markets: Sequence[Market],
        members: Sequence[Member],
        shape: Shape,
        steps: int,
        backend: Backend,
        diagnostics: bool = True,
        group: int | None = None,
    ) -> None:
        _refuse_impossible(markets, members, shape)
        self._members, self._shape, self._ticks = members, shape, shape.ticks(steps)
        self._backend, self._diagnostics = backend, diagnostics
        self.backend_name = backend.name
        self._markets, self._inputs = markets, Layout(markets[0].features.shape[1], shape.hidden).inputs
        self._market: DeviceMarket | None = None
        self._threads = training_threads() if backend.device.type == "cpu" else 1
        with self._on_device():
            self.group = group or self._group_that_fits()
        self._finished: list[dict[str, Tensor]] = []
        self._trainer: Trainer | None = None
        self._queued: deque[torch.cuda.Event] = deque()
        self.train_seconds, self.trained_steps = 0.0, 0  # in this process, without setting up and compiling

    @property
    def _trained(self) -> int:
        return sum(len(results["isv"]) for results in self._finished)

    @property
    def done(self) -> bool:
        return self._trained == len(self._members)

    @property
    def step(self) -> int:
        """Steps a member: of the group in training, or else of the one that has just finished."""
        tick = self._trainer.tick if self._trainer else self._ticks * bool(self._finished)
        return tick * self._shape.steps_per_tick

    @property
    def progress(self) -> float:
        under_way = self._trainer.size * self._trainer.tick / self._ticks if self._trainer else 0
        return (self._trained + under_way) / len(self._members)

    def follow(self, earlier: "Population") -> None:
        """Take over the tables that a population on the same markets has put on the device."""
        self._market, earlier._market = self._market or earlier._market, None

    def advance(self) -> None:
        """Do one slice of the work: about a second's at most."""
        if self.done:
            return
        with self._on_device():
            trainer = self._trainer = self._trainer or self._next_trainer()
            steps_a_tick = trainer.size * self._shape.steps_per_tick
            began, first = time.perf_counter(), trainer.tick
            steps = SLICE_STEPS[self._backend.device.type] * min(self._threads, trainer.size)
            trainer.run(min(tiles(steps, steps_a_tick), SLICE_TICKS))
            if trainer.done:
                self._finished.append(trainer.results())
                self._trainer = None
            elif self._backend.device.type == "cuda":
                self._keep_pace()
            self.train_seconds += time.perf_counter() - began
            self.trained_steps += (trainer.tick - first) * steps_a_tick

    def result(self) -> Trained:
        arrays = {name: tensor.numpy() for name, tensor in self._joined().items()}
        per_tick = self._shape.steps_per_tick
        points = np.array(diagnostic_ticks(self._ticks)) * per_tick
        checks, validation = np.array(check_ticks(self._ticks)) * per_tick, arrays["validation"].T
        return Trained(
            policies=Policies(**{field.name: arrays[field.name] for field in fields(Policies)}),
            validation_steps=checks,
            validation=validation,
            validation_t=validation_t(self._members, checks, validation, arrays["best_step"]),
            best_step=arrays["best_step"],
            recoveries=arrays["recoveries"],
            dropped=arrays["dropped"],
            history=History(points, arrays["history"].swapaxes(0, 1)) if self._diagnostics else None,
        )

    def state_dict(self) -> dict[str, Tensor]:
        """Everything, as contiguous CPU tensors. It opens on either device."""
        under_way = self._trainer.state_dict() if self._trainer else {}
        return {
            "group": torch.tensor(self.group),
            **{f"finished.{name}": tensor for name, tensor in self._joined().items()},
            **{f"training.{name}": tensor for name, tensor in under_way.items()},
        }

    def load_state_dict(self, saved: dict[str, Tensor]) -> None:
        def part(prefix: str) -> dict[str, Tensor]:
            return {
                name.removeprefix(prefix): value for name, value in saved.items() if name.startswith(prefix)
            }

        finished, under_way = part("finished."), part("training.")
        self.group, self._finished = int(saved["group"]), [finished] if finished else []
        with self._on_device():
            self._trainer = self._next_trainer(under_way) if under_way else None

    def _joined(self) -> dict[str, Tensor]:
        names = self._finished[0] if self._finished else ()
        return {name: torch.cat([results[name] for results in self._finished]).contiguous() for name in names}

    def _next_trainer(self, saved: dict[str, Tensor] | None = None) -> Trainer:
        members, backend = self._members[self._trained : self._trained + self.group], self._backend
        if not (self._market and self._market.holds(members)):
            self._market = None  # so that the old tables and the new are never held together
            self._market = DeviceMarket(self._markets, members, self._inputs, backend.device)
        trainer = Trainer(self._market, members, self._shape, self._ticks, backend, self._diagnostics, saved)
        warm_up(trainer.state, backend)
        if backend.device.type == "cuda":
            trainer.capture()
        return trainer

    def _group_that_fits(self) -> int:
        """The largest size of nearly equal groups at which each fits beside its markets' tables."""
        members, shape, device = self._members, self._shape, self._backend.device
        sketch = TrainingState(
            DeviceMarket(self._markets, [], self._inputs, torch.device("meta")), members[:1], shape
        )
        member_bytes = sum(tensor.nbytes for tensor in sketch.tensors().values())
        if device.type == "cuda":
            spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            most, free = (
                min(GPU_GROUP, GROUP_BYTES // member_bytes),
                torch.cuda.mem_get_info(device)[0] + spare,
            )
        else:
            most = min(self._threads * cpu_group(shape), GROUP_BYTES // 2 // member_bytes)
            free = CPU_FREE_BYTES

        def fits(size: int) -> bool:
            groups = (members[first : first + size] for first in range(0, len(members), size))
            tables = (device_bytes(self._markets, group, self._inputs) for group in groups)
            return all(size * member_bytes <= FREE_SHARE * (free - taken) for taken in tables)

        sizes = {tiles(len(members), tiles(len(members), size)) for size in range(1, most + 1)}
        return next(filter(fits, sorted(sizes, reverse=True)), 1)

    def _keep_pace(self) -> None:
        self._queued.append(torch.cuda.current_stream().record_event())
        while len(self._queued) > SLICES_AHEAD:
            if self._queued[0].query():
                self._queued.popleft()
            else:
                time.sleep(0.001)

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        device = self._backend.device
        try:
            with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
                yield
        except torch.OutOfMemoryError as error:
            raise RunError(
                f"Out of memory on {device}. Free the card, use fewer bars (--data.start) or a smaller "
                "--model.replay, or train with --train.device=cpu."
            ) from error


def _refuse_impossible(markets: Sequence[Market], members: Sequence[Member], shape: Shape) -> None:
    if not 0 < len(members) <= MAX_MEMBERS:
        raise SettingsError(f"A population holds 1 to {MAX_MEMBERS:,} members, not {len(members):,}.")
    if len({market.features.shape[1] for market in markets}) != 1:
        raise ValueError("A population's markets must have the same number of features.")
    for number, windows, interval in {(one.market, one.windows, one.interval) for one in members}:
        # A kernel would read past the end of a table without a word.
        starts, used = (
            markets[number].starts,
            (rows for fold in windows for rows in (fold.train, fold.validation)),
        )
        if any(
            rows and not 0 <= rows.start < rows.stop <= starts[bisect(starts[:-1], rows.start)]
            for rows in used
        ):
            raise ValueError("Each of a member's windows must lie within one instrument's rows.")
        if not training_places(windows, interval, shape.horizon).places:
            times = f" times isv.interval ({interval})" if interval > 1 else ""
            raise SettingsError(
                f"model.horizon ({shape.horizon}){times} must be under the shortest training window, "
                f"{max(len(fold.train) for fold in windows)} bars."
            )
