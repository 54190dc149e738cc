"""What goes into training, and what comes out of it. Plain numpy, so that both can cross processes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.dataset.folds import Fold
from agent.isv.slots import INTERVAL

MAX_MEMBERS = 65_536
_BY_MEMBER = ("validation_t", "best_step", "recoveries", "dropped")  # fields of `Trained`


class Role(NamedTuple):
    """A member's fold and its number among that fold's seeds, both from 0, and its decision interval."""

    fold: int = 0
    seed: int = 0
    interval: int = 1


@dataclass(frozen=True, eq=False)
class Member:
    """One independent agent: its windows, its seed (any integer) and its starting ISV row.

    windows: each lies in one instrument's rows of `markets[market]`. A range that is too short is skipped.
    masked: feature columns that the networks do not see.
    sparsity: for each feature, a factor on the group lasso's pull. With none, all are 1.
    snapshot_step: keep the last healthy snapshot taken by then (or else the first), whatever it scores.
    """

    windows: tuple[Fold, ...]
    seed: int
    isv: NDArray[np.float32]
    role: Role = Role()  # noqa: RUF009 (it is immutable)
    market: int = 0
    masked: tuple[int, ...] = ()
    snapshot_step: int | None = None
    sparsity: tuple[float, ...] = ()

    @property
    def interval(self) -> int:
        """The bars in one of its steps."""
        return max(int(self.isv[INTERVAL.index]), 1)


@dataclass(frozen=True, eq=False)
class Policies:
    """All that trained members need in order to trade, a row a member, in float32.

    critic, actor: flat weights, laid out as `agent.core.layout` says. isv: [members, 512].
    mean, scale: [members, features]; a network sees `(feature - mean) * scale`, clipped.
    """

    critic: NDArray[np.float32]
    actor: NDArray[np.float32]
    isv: NDArray[np.float32]
    mean: NDArray[np.float32]
    scale: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.isv)

    def arrays(self) -> dict[str, NDArray[np.float32]]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def take(self, members: slice | list[int]) -> "Policies":
        return Policies(**{name: array[members] for name, array in self.arrays().items()})

    @classmethod
    def joined(cls, parts: Sequence["Policies"]) -> "Policies":
        return cls(
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in cls.__match_args__}
        )


@dataclass(frozen=True, eq=False)
class History:
    """The ISV through training. isv: [points, members, len(SLOTS)], columns in the order of `SLOTS`."""

    steps: NDArray[np.int64]
    isv: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Trained:
    """Each member's best snapshot, and how it got there.

    validation: [checks, members], per-bar Sharpe at `validation_steps`; NaN where a member had diverged.
    validation_t: [members], the t of the kept snapshot there; 0 for one that was dropped.
    best_step, recoveries, dropped: [members]. A member that diverges goes back to its best snapshot,
    which counts as a recovery. One that never gave a finite snapshot is dropped: do not trade its policy.
    """

    policies: Policies
    validation_steps: NDArray[np.int64]
    validation: NDArray[np.float32]
    validation_t: NDArray[np.float64]
    best_step: NDArray[np.int64]
    recoveries: NDArray[np.int64]
    dropped: NDArray[np.bool_]
    history: History | None

    def take(self, members: slice | list[int]) -> "Trained":
        history = self.history and History(self.history.steps, self.history.isv[:, members])
        return replace(
            self,
            **{name: getattr(self, name)[members] for name in _BY_MEMBER},
            policies=self.policies.take(members),
            validation=self.validation[:, members],
            history=history,
        )

    @classmethod
    def joined(cls, parts: Sequence["Trained"]) -> "Trained":
        """The members of populations that trained for the same steps, one after another."""
        first, histories = parts[0], [part.history.isv for part in parts if part.history]
        return replace(
            first,
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in _BY_MEMBER},
            policies=Policies.joined([part.policies for part in parts]),
            validation=np.concatenate([part.validation for part in parts], 1),
            history=first.history and History(first.history.steps, np.concatenate(histories, 1)),
        )
