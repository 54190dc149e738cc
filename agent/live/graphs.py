"""Each kind of model as a PyTorch module, for ONNX to trace. `specification` describes their tensors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agent import constants as c
from agent.core.members import Policies
from agent.core.networks import policy
from agent.errors import RunError
from agent.forecast.calibrated import FULL_CONVICTION, CalibratedModel
from agent.forecast.calibration import SCORE_CLIP
from agent.forecast.critic import Critic
from agent.forecast.fold_data import Scaler
from agent.forecast.mlp import Mlp
from agent.forecast.model import Model
from agent.forecast.momentum import Momentum
from agent.forecast.policy import Policy
from agent.forecast.regressor import Regressor
from agent.forecast.ridge import Ridge
from agent.forecast.trees import Trees
from agent.isv import slots as s

_NO_GRAPH = (
    "This run's model is your own column or estimator, so it has no graph to export. Trade it with `orders` "
    "or a Predictor."
)


def graph_of(model: Model, features: Sequence[str]) -> torch.nn.Module:
    if isinstance(model, Policy):
        return PolicyGraph(model.policies).eval()
    if isinstance(model, CalibratedModel):
        return ForecastGraph(model, features).eval()
    raise RunError(_NO_GRAPH)


class PolicyGraph(torch.nn.Module):
    """Every seed's scaler, networks and direction selection without exploration, for ONNX to trace."""

    def __init__(self, policies: Policies) -> None:
        super().__init__()
        for name, array in policies.arrays().items():
            self.register_buffer(name, torch.tensor(array))

    def forward(self, features: Tensor, account: Tensor) -> tuple[Tensor, ...]:
        weights = dict(self.named_buffers())
        isv = weights.pop("isv")
        e_dir, sizes = (
            out.transpose(0, 1)
            for out in policy(**weights, features=features, account=account.transpose(0, 1))
        )
        q_scale, gain, steepness, threshold = (
            isv[:, slot.index]
            for slot in (s.Q_SCALE, s.HOLD_FLOOR_GAIN, s.HOLD_FLOOR_STEEPNESS, s.HOLD_FLOOR_THRESHOLD)
        )
        log_soft = (e_dir / q_scale[:, None]).log_softmax(-1)
        entropy = -(log_soft.exp() * log_soft).sum(-1) / math.log(4)
        floor = gain * q_scale * torch.sigmoid(steepness * (entropy - threshold))
        direction = (e_dir + floor[..., None] * (torch.arange(4) == c.HOLD)).argmax(-1)
        short_size, long_size = sizes.argmax(-1).unbind(-1)
        size = torch.where(direction == c.SHORT, short_size, long_size)
        conviction = torch.relu((4 * log_soft.exp().amax(-1) - 1) / 3)
        return e_dir, sizes, direction, size, conviction


class ForecastGraph(torch.nn.Module):
    """The regressors and their blend."""

    def __init__(self, model: CalibratedModel, features: Sequence[str]) -> None:
        super().__init__()
        blend = model.blend
        self._regressors = [_regressor(regressor, features) for regressor in model.regressors.values()]
        parts = blend.center, blend.size, blend.weights, blend.mean(np.eye(len(blend.weights)))
        self._blend = [torch.tensor(part, dtype=torch.float32) for part in parts]
        self._confidence = float(blend.calibration.confidence)

    def forward(self, features: Tensor, account: Tensor) -> tuple[Tensor, ...]:
        center, size, weights, shares = self._blend
        members = torch.cat([regressor(features) for regressor in self._regressors], 1)
        score = ((members - center) / size).clip(-SCORE_CLIP, SCORE_CLIP) @ weights
        strength = (score * (self._confidence / FULL_CONVICTION))[:, None]
        direction = c.FLAT + (strength > 0) * (c.LONG - c.FLAT) + (strength < 0) * (c.SHORT - c.FLAT)
        return members @ shares, score, direction, strength.abs().clip(max=1)


def _regressor(regressor: Regressor, features: Sequence[str]) -> Callable[[Tensor], Tensor]:
    """Its function from raw features to [rows, members]."""
    if isinstance(regressor, Momentum):
        span = regressor.span.item()
        column = features.index(f"trend_{span:g}")
        return lambda rows: rows[:, column : column + 1] / span**0.5
    if isinstance(regressor, Trees):
        return _trees(regressor)
    if not isinstance(regressor, Critic | Ridge | Mlp):
        raise RunError(_NO_GRAPH)
    tensors: dict[str, Any] = {
        name: torch.tensor(array, dtype=torch.float32) for name, array in regressor.arrays().items()
    }
    own = replace(regressor, **tensors)
    scaler: Any = Scaler(own.mean, own.scale)
    return lambda rows: (
        own.values(scaler(rows), torch) if isinstance(own, Critic) else own.forward(scaler(rows))
    )


def _trees(trees: Trees) -> Callable[[Tensor], Tensor]:
    """All trees are walked together, a level at a time. In float64 each split falls as in LightGBM."""
    nodes = [(tree["tree_structure"], 0) for tree in trees.booster.dump_model()["tree_info"]]
    roots, rows = torch.arange(len(nodes)), []
    for number, (node, depth) in enumerate(nodes):  # which grows as it goes
        if "leaf_value" in node:
            rows.append((0, 0.0, number, number, node["leaf_value"]))  # a leaf leads to itself
        else:
            rows.append((node["split_feature"], node["threshold"], len(nodes), len(nodes) + 1, 0.0))
            nodes += (node["left_child"], depth + 1), (node["right_child"], depth + 1)
    feature, threshold, left, right, value = (
        torch.tensor(np.array(column)) for column in zip(*rows, strict=True)
    )
    scaler: Any = Scaler._make(torch.tensor(one, dtype=torch.float64) for one in (trees.mean, trees.scale))

    def predict(features: Tensor) -> Tensor:
        inputs, at = scaler(features.double()), roots.expand(features.shape[0], -1)
        for _ in range(nodes[-1][1]):
            at = torch.where(inputs.gather(1, feature[at]) <= threshold[at], left[at], right[at])
        return value[at].sum(1, keepdim=True).float()

    return predict
