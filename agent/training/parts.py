"""A group of members that trains in parts. No member's results depend on how the group is split."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from agent.core.members import Member
from agent.training.trainer import Trainer, member_axis

STREAMS = 2  # on a GPU, at most
STREAM_MEMBERS = 16  # a part with fewer leaves the card waiting, and gains nothing
TURN = 29  # ticks that are queued on one stream before the next has its turn


def shares(
    members: Sequence[Member], saved: dict[str, Tensor] | None, parts: int
) -> Iterator[tuple[Sequence[Member], dict[str, Tensor] | None]]:
    """Nearly equal runs of the members, each with its part of what a trainer saved."""
    count = min(parts, len(members))
    for first, stop in pairwise(len(members) * k // count for k in range(count + 1)):
        own = {
            name: whole.narrow(member_axis(name), first, stop - first).clone()
            for name, whole in (saved or {}).items()
        }
        yield members[first:stop], own or None


def streams_for(members: int) -> int:
    return min(max(members // STREAM_MEMBERS, 1), STREAMS)


class InParts(ABC):
    """It acts as one `Trainer` of `size` members, of which `first` has the first."""

    def __init__(self, first: Trainer, size: int) -> None:
        self._first, self.size = first, size

    @property
    def tick(self) -> int:
        return self._first.tick

    @property
    def done(self) -> bool:
        return self._first.done

    @abstractmethod
    def run(self, ticks: int) -> None: ...

    @abstractmethod
    def _everywhere(self, method: str) -> list[Any]:
        """What that method of each part's trainer returns, in the members' order."""

    def state_dict(self) -> dict[str, Tensor]:
        parts = self._everywhere("state_dict")
        return {name: torch.cat([part[name] for part in parts], member_axis(name)) for name in parts[0]}

    def results(self) -> dict[str, Tensor]:
        parts = self._everywhere("results")
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


class InStreams(InParts):
    """Each part has a stream of a GPU. A rollout mostly waits, so another part's learners run meanwhile."""

    def __init__(self, parts: Sequence[Trainer]) -> None:
        super().__init__(parts[0], sum(part.size for part in parts))
        self._parts = parts
        self._streams = [torch.cuda.Stream(part.state.isv.device) for part in parts]

    def run(self, ticks: int) -> None:
        main = torch.cuda.current_stream()
        for stream in self._streams:
            stream.wait_stream(main)
        for queued in range(0, ticks, TURN):
            for part, stream in zip(self._parts, self._streams, strict=True):
                with torch.cuda.stream(stream):
                    part.run(min(TURN, ticks - queued))
        for stream in self._streams:
            main.wait_stream(stream)

    def _everywhere(self, method: str) -> list[Any]:
        return [getattr(part, method)() for part in self._parts]
