"""One trained member and its account, on the CPU in float64."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from agent import constants as c
from agent.core.members import Policies
from agent.core.networks import Networks
from agent.reference.direction import choose
from agent.reference.seed_account import SeedAccount

Choice = tuple[int, int, float]  # direction, size, conviction


class Chooser:
    """Several members' networks and selection, with no exploration. It takes the arrays of `Policies`."""

    def __init__(self, critic: Tensor, actor: Tensor, isv: Tensor, mean: Tensor, scale: Tensor) -> None:
        self._networks, self._isv = Networks(critic, actor, mean, scale), isv
        self._never = torch.zeros(1, 1, dtype=torch.bool)

    @classmethod
    def of(cls, policies: Policies) -> "Chooser":
        return cls(**{name: torch.tensor(a, dtype=torch.float64) for name, a in policies.arrays().items()})

    def __call__(self, features: Tensor, account: Tensor) -> tuple[Tensor, ...]:
        """features: [rows, features]. account: [members, rows, 3].

        Returns the two outputs of `Networks`, and then direction, size and conviction, [members, rows].
        """
        values, sizes = self._networks(features, account)
        e_dir = values.transpose(1, 2)
        picked = choose(e_dir, e_dir, 0.0, self._never, self._isv)
        side = torch.where((picked.direction == c.SHORT)[..., None], *sizes.unbind(2))
        return values, sizes, picked.direction, side.argmax(-1), picked.conviction


class Trader:
    """Hand one of the `choices` to `account.decide`, then settle `account` with the next step."""

    def __init__(self, policies: Policies, member: int) -> None:
        self.account = SeedAccount(policies.isv[member])
        self._chooser = Chooser.of(policies.take([member]))

    def choices(self, features: NDArray[Any], inputs: tuple[float, float, float]) -> list[Choice]:
        """What the policy would choose at each of these bars, if its account looked like `inputs`."""
        seen = torch.from_numpy(np.array(features, np.float64))
        picked = self._chooser(seen, seen.new_tensor(inputs).expand(1, len(seen), -1))[2:]
        return list(zip(*(column[0].tolist() for column in picked), strict=True))
