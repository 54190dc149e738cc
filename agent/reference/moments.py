"""Streaming variance and kurtosis: each batch's central moments are mixed in with weight `stream_alpha`."""

import torch
from torch import Tensor

from agent import constants as c
from agent.isv import slots as s


def _about(offset: Tensor, second: Tensor, third: Tensor, fourth: Tensor) -> Tensor:
    """Central moments 2 to 4, taken instead about a point `offset` below the mean."""
    return torch.stack(
        (
            second + offset**2,
            third + 3 * offset * second + offset**3,
            fourth + 4 * offset * third + 6 * offset**2 * second + offset**4,
        )
    )


def _merge(values: Tensor, isv: Tensor, weight: s.Slot, orders: int) -> Tensor:
    """Update the slots from `weight` on: the weight, the mean, then `orders` central moments."""
    stored = isv[:, weight.index : weight.index + 2 + orders]
    seen, mean, *central = torch.nn.functional.pad(stored, (0, 3 - orders)).T
    shifted = values - values[:, :1]  # exact for a constant stream, and small for a large mean
    centre = shifted.mean(1)
    deviation = shifted - centre[:, None]
    square = deviation * deviation
    batch = square.mean(1), (square * deviation).mean(1), (square * square).mean(1)
    alpha = torch.where(seen > 0, isv[:, s.STREAM_ALPHA.index], 1)
    delta = values[:, 0] - mean + centre
    moments = (1 - alpha) * _about(-alpha * delta, *central) + alpha * _about((1 - alpha) * delta, *batch)
    merged = torch.stack((torch.ones_like(mean), mean + alpha * delta, *moments[:orders]), 1)
    return stored.copy_(torch.where(merged.isfinite().all(1, keepdim=True), merged, stored))


def update_variance(values: Tensor, isv: Tensor) -> None:
    """Mix in advantages [members, n]. Writes slots 300 to 302; a batch that is not finite changes nothing."""
    _merge(values, isv, s.ADVANTAGE_WEIGHT, 1)


def update_kurtosis(values: Tensor, isv: Tensor) -> None:
    """Mix in TD errors [members, n]. Writes slots 303 to 308."""
    _, _, second, _, fourth = _merge(values, isv, s.TD_WEIGHT, 3).T
    isv[:, s.TD_KURTOSIS.index] = fourth / (second * second).clamp_min(c.M2_SQ_FLOOR)
