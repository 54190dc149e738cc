"""Trains a population to the end, with checkpoints, or takes up where one stopped."""

import time
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import torch

from agent.errors import RunError
from agent.runs.checkpoints import Checkpoints
from agent.runs.observer import Observer
from agent.runs.signals import deferred_stop
from agent.runs.storage import Arrays
from agent.training.members import History, Policies, Trained
from agent.training.population import Population

# With one slice of training and the save itself, a kill then repeats under 30 s.
SECONDS_BETWEEN_CHECKPOINTS = 15.0


@dataclass(frozen=True)
class Training:
    """backend and steps_per_s are those of the process that finished the training."""

    trained: Trained
    backend: str
    steps_per_s: float
    resumed_from_step: int


def train(
    build: Callable[[], Population], backend: str, checkpoints: Checkpoints, observer: Observer
) -> Training:
    """The last checkpoint holds the result alone, without the replay rings, so a short run pays little."""
    arrays, facts = checkpoints.latest(observer.warn) or ({}, {"step": 0, "finished": False})
    start = facts["step"]
    if arrays:
        observer.note(f"Resuming from step {start:,}.")
    if facts["finished"]:
        return Training(_unpack(arrays), facts["backend"], facts["steps_per_s"], start)
    population = build()
    if arrays:
        population.load_state_dict({name: torch.from_numpy(arrays.pop(name)) for name in list(arrays)})
    with deferred_stop() as stop:
        _advance(population, checkpoints, observer, stop)
        if population.done:
            speed = population.trained_steps / max(population.train_seconds, 1e-9)
            training = Training(population.result(), backend, speed, start)
            facts = {"step": population.step, "finished": True, "backend": backend, "steps_per_s": speed}
            checkpoints.save(_pack(training.trained), facts)
        else:
            _save(population, checkpoints)
        if stop:
            observer.note(f"Saved a checkpoint at step {population.step:,}. Go on with --resume.")
    if stop:  # the caller's own signal handler has returned
        raise RunError(f"A signal stopped the run at step {population.step:,}. Go on with --resume.")
    return training


def _advance(population: Population, checkpoints: Checkpoints, observer: Observer, stop: list[int]) -> None:
    saved = time.monotonic()
    while not (population.done or stop):
        if time.monotonic() - saved >= SECONDS_BETWEEN_CHECKPOINTS:
            _save(population, checkpoints)
            saved = time.monotonic()
        observer.progress("Training", population.progress)
        population.advance()
    observer.progress("Training", 1)


def _save(population: Population, checkpoints: Checkpoints) -> None:
    arrays = {name: tensor.numpy() for name, tensor in population.state_dict().items()}
    try:
        checkpoints.save(arrays, {"step": population.step, "finished": False})
    except RunError as error:
        raise RunError(f"{error} Earlier checkpoints are intact: go on with --resume.") from None


_PARTS = {"policies": Policies, "history": History}


def _pack(trained: Trained) -> Arrays:
    arrays = {name: value for name, value in vars(trained).items() if name not in _PARTS}
    for part in _PARTS:
        arrays |= {f"{part}.{name}": value for name, value in vars(getattr(trained, part)).items()}
    return arrays


def _unpack(arrays: Arrays) -> Trained:
    parts: dict[str, Any] = {
        part: kind(**{field.name: arrays.pop(f"{part}.{field.name}") for field in fields(kind)})
        for part, kind in _PARTS.items()
    }
    return Trained(**parts, **arrays)
