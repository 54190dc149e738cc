"""Any number of jobs, traded in slices that a caller can stop between. A backend supplies the slice."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from agent.core.jobs import Job, Traded
from agent.core.members import Policies
from agent.core.records import CODES, KELLY, NUMBERS, SEED, Kelly
from agent.core.track import Track
from agent.dataset.features import Market
from agent.isv import slots as s

SLICE_BARS = 8192  # of one job in one slice, at most: a long launch can trip a display's watchdog


class Part(NamedTuple):
    """The rows of a job that one slice covers, counted from the job's first."""

    job: int
    start: int
    stop: int


class Ledgers(NamedTuple):
    """Where some jobs stand, and their rows one job after another. All float64 but the codes, in int8."""

    seeds: NDArray[Any]  # [jobs, fields of `Seed`]
    kelly: NDArray[Any]  # [jobs, fields of `Kelly`]
    numbers: NDArray[Any]  # [fields of `Numbers`, rows]
    codes: NDArray[Any]  # [fields of `Codes`, rows]


class SlicedTrading(ABC):
    """Call `advance` until `done`, then `results`. Its state opens on either backend."""

    def __init__(self, market: Market, policies: Policies, jobs: Sequence[Job], device: torch.device) -> None:
        self.market, self.policies, self.jobs, self.device = market, policies, jobs, device
        for job in jobs:  # a kernel would read past the end without a word
            if not 0 <= job.member < len(policies):
                raise ValueError(f"A job names member {job.member} of {len(policies)}.")
            if job.rows and not (
                job.rows.step == 1 and 0 <= job.rows.start < job.rows.stop <= len(market.steps)
            ):
                raise ValueError(
                    f"A job's {job.rows} is no stretch of the market's {len(market.steps)} rows."
                )
        self._edges = np.cumsum([0, *(len(job.rows) for job in jobs)])
        self._traded = np.zeros(len(jobs), np.int64)

        isv, seeds = policies.isv[[job.member for job in jobs]], np.zeros((len(jobs), len(SEED)))
        seeds[:, SEED.cooldown] = isv[:, s.COOLDOWN_BARS_REMAINING.index]
        seeds[:, SEED.cap], seeds[:, SEED.entry_vol] = isv[:, s.MAX_EXPOSURE.index], 1
        self._ledgers = Ledgers(
            seeds=seeds,
            kelly=np.array([job.kelly for job in jobs], np.float64).reshape(-1, len(KELLY)),
            numbers=np.zeros((len(NUMBERS), self._edges[-1])),
            codes=np.zeros((len(CODES), self._edges[-1]), np.int8),
        )

    @abstractmethod
    def _capacity(self) -> tuple[int, int]:
        """The most jobs in a slice, and the most rows of all of them together."""

    @abstractmethod
    def _trade(self, parts: list[Part], seeds: NDArray[Any], kelly: NDArray[Any]) -> Ledgers:
        """Trade each part, from its row of `seeds` and of `kelly`."""

    @property
    def done(self) -> bool:
        return bool(self._traded.sum() == self._edges[-1])

    @property
    def progress(self) -> float:
        return 1.0 if self.done else float(self._traded.sum() / self._edges[-1])

    def advance(self) -> None:
        """Do one slice of the work: about a second's at most."""
        if self.done:
            return
        (most_jobs, most_rows), lengths, own = self._capacity(), np.diff(self._edges), self._ledgers
        chosen = np.flatnonzero(self._traded < lengths)[:most_jobs]
        starts = self._traded[chosen]
        stops = np.minimum(starts + min(max(most_rows // len(chosen), 1), SLICE_BARS), lengths[chosen])
        parts = list(map(Part, chosen.tolist(), starts.tolist(), stops.tolist()))
        new, place = self._trade(parts, own.seeds[chosen], own.kelly[chosen]), 0
        for job, start, stop in parts:
            source = slice(place, place := place + stop - start)
            rows = slice(self._edges[job] + start, self._edges[job] + stop)
            own.numbers[:, rows], own.codes[:, rows] = new.numbers[:, source], new.codes[:, source]
        own.seeds[chosen], own.kelly[chosen], self._traded[chosen] = new.seeds, new.kelly, stops

    def results(self) -> list[Traded]:
        """One for each job. Any work that is left is done first."""
        while not self.done:
            self.advance()
        own, spans = self._ledgers, (slice(*ends) for ends in pairwise(self._edges))
        return [
            Traded(Track(*own.numbers[:, rows], *own.codes[:, rows]), Kelly(*sums))
            for rows, sums in zip(spans, own.kelly.tolist(), strict=True)
        ]

    def state_dict(self) -> dict[str, NDArray[Any]]:
        """A copy of all that is needed to go on."""
        return {name: array.copy() for name, array in self._arrays().items()}

    def load_state_dict(self, saved: dict[str, NDArray[Any]]) -> None:
        for name, array in self._arrays().items():
            if saved[name].shape != array.shape:
                raise ValueError("The saved state is that of other jobs.")
            array[...] = saved[name]

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {"traded": self._traded, **self._ledgers._asdict()}
