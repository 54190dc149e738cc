"""The replay's priority exponent follows the tails of the TD errors."""

import torch
from torch import Tensor

from agent.controllers import schulman
from agent.controllers.emit import emit, observed
from agent.isv import slots as s


def update(isv: Tensor) -> None:
    """Step `per_alpha` toward an alpha that rises with `td_kurtosis`, from calm to wild.

    The excess is the kurtosis above `kurt_gaussian`; under `kurt_noise_floor` it counts as none.
    """
    kurtosis = isv[:, s.TD_KURTOSIS.index]
    excess = kurtosis - isv[:, s.KURT_GAUSSIAN.index]
    excess.masked_fill_(excess < isv[:, s.KURT_NOISE_FLOOR.index], 0.0)
    wildness = excess / (excess + isv[:, s.KURT_HALFWAY.index])
    fitting = torch.lerp(isv[:, s.PER_ALPHA_CALM.index], isv[:, s.PER_ALPHA_WILD.index], wildness)
    # Against the current alpha: the same test as their ratio against 1.
    wanted = schulman.wanted(isv, s.PER_ALPHA, fitting, isv[:, s.PER_ALPHA.index], raises=True)
    emit(isv, s.PER_ALPHA, wanted, observed(kurtosis))
