"""One trained member and its account, on the CPU in float64."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from agent import constants as c
from agent.core.members import Policies
from agent.core.networks import policy
from agent.reference.direction import choose
from agent.reference.seed_account import SeedAccount

Choice = tuple[int, int, float]  # direction, size, conviction


class Trader:
    """Hand one of the `choices` to `account.decide`, then settle `account` with the next step."""

    def __init__(self, policies: Policies, member: int) -> None:
        self.account = SeedAccount(policies.isv[member])
        rows = {
            name: torch.tensor(array[member], dtype=torch.float64)
            for name, array in policies.arrays().items()
        }
        self._isv = rows.pop("isv")[None]
        self._networks = rows

    def choices(self, features: NDArray[Any], inputs: tuple[float, float, float]) -> list[Choice]:
        """What the policy would choose at each of these bars, if its account looked like `inputs`."""
        seen = torch.from_numpy(np.array(features, np.float64))
        account = seen.new_tensor(inputs).expand(len(seen), -1)
        values, sizes = policy(**self._networks, features=seen, account=account)
        e_dir = values.T[None]
        picked = choose(e_dir, e_dir, 0.0, torch.zeros(1, 1, dtype=torch.bool), self._isv)
        direction = picked.direction[0]
        size = torch.where((direction == c.SHORT)[:, None], sizes[:, 0], sizes[:, 1]).argmax(1)
        return list(zip(direction.tolist(), size.tolist(), picked.conviction[0].tolist(), strict=True))
