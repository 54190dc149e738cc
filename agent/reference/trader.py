"""One trained member and its account, on the CPU in float64."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from agent import constants as c
from agent.core.members import Policies
from agent.core.networks import Networks
from agent.reference.direction import conviction, hold_floor
from agent.reference.seed_account import SeedAccount

Choice = tuple[int, int, float]  # direction, size, conviction


class Chooser:
    """Several members' networks and selection, with no exploration. It takes the arrays of `Policies`."""

    def __init__(
        self, critic: Tensor, actor: Tensor, isv: Tensor, mean: Tensor, scale: Tensor, ops: Any = torch
    ) -> None:
        self._networks, self._ops = Networks(critic, actor, mean, scale, ops), ops
        own: tuple[Any, Any] = isv, isv.new_tensor([direction == c.HOLD for direction in range(4)])
        self._isv, self._hold = (one if ops is torch else ops.asarray(one) for one in own)

    @classmethod
    def of(cls, policies: Policies, ops: Any = torch) -> "Chooser":
        arrays = policies.arrays().items()
        return cls(**{name: torch.tensor(a, dtype=torch.float64) for name, a in arrays}, ops=ops)

    def __call__(self, features: Any, account: Any) -> tuple[Any, ...]:
        """features: [rows, features]. account: [members, rows, 3].

        Returns the two outputs of `Networks`, and then direction, size and conviction, [members, rows].
        """
        values, sizes = self._networks(features, account)
        e_dir = values.swapaxes(1, 2)
        floor = hold_floor(e_dir, self._isv, self._ops)
        direction, best = (values + floor[..., None] * self._hold).argmax(-1), sizes.argmax(-1)
        size = self._ops.where(direction == c.SHORT, best[..., 0], best[..., 1])
        return values, sizes, direction, size, conviction(e_dir, self._isv, self._ops)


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
