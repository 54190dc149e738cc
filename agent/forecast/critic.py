"""The agent's forecast: what its critics expect a long position to earn over a short one.

That is half of `Q(long, Long) - Q(short, Short)`. It does not depend on the account, so all bars go through
the network at once. Without shorts, it is `Q(long, Long) - Q(flat, Flat)`.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from agent import constants as c
from agent.core.layout import Layout, unpack
from agent.core.members import Policies
from agent.dataset.bars import Floats, Ints, Mask
from agent.dataset.dataset import Dataset
from agent.features.compute import Features
from agent.forecast.fold_data import Scaler, blocks
from agent.forecast.regressor import FeatureRegressor
from agent.io.threads import in_threads
from agent.isv import slots as s

_CPU_ROWS, _GPU_ROWS = 1024, 65_536  # at a time, times the seeds


@dataclass(frozen=True, eq=False)
class Critic(FeatureRegressor):
    """The first axis is the seed. A second of 2 is the side: long, and then short or flat.

    b1 holds the side's inputs too. returns: [seeds, 1, atoms, 1], each atom's return a bar, in volatilities.
    device: a GPU on which to work, which is not stored.
    """

    w1: Any
    b1: Any
    w2: Any
    b2: Any
    w3: Any
    b3: Any
    returns: Any
    device: Any = field(default=None, compare=False)

    @classmethod
    def of(cls, policies: Policies, dropped: Mask, device: Any = None) -> "Critic":
        """A fold's trained seeds. One that was dropped forecasts 0."""
        layout, isv = Layout.of(policies.mean.shape[1], policies.critic.shape[1]), policies.isv.astype(float)
        w1, w2, w3, b1, b2, b3 = unpack(
            np.where(dropped[:, None], 0.0, policies.critic.astype(float)), layout.critic
        )
        shorts, stop = bool(isv[0, s.ALLOW_SHORT.index]), float(isv[0, s.STOP_LOSS_VOLS.index] > 0)
        positions = np.array([(1, 1, stop), (-1, 1, stop) if shorts else (0, 0, 0)])
        heads = c.PADDED_ATOMS * np.array([[c.LONG], [c.SHORT if shorts else c.FLAT]]) + np.arange(c.ATOMS)
        per_step = (1 + shorts) * isv[:, s.REWARD_SCALE.index] * np.sqrt(isv[:, s.INTERVAL.index].clip(1))
        unit = np.divide(1, per_step, np.zeros(len(isv)), where=~dropped)
        arrays = {
            "w1": w1[:, None, : layout.features],
            "b1": (positions @ w1[:, -c.ACCOUNT_INPUTS :] + b1[:, None])[:, :, None],
            "w2": w2[:, None],
            "b2": b2[:, None, None],
            "w3": w3[..., heads].swapaxes(1, 2),
            "b3": b3[:, heads][:, :, None],
            "returns": np.outer(unit, c.V_MIN + c.ATOM_STEP * np.arange(c.ATOMS))[:, None, :, None],
        }
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        return cls(policies.mean[0], policies.scale[0], **contiguous, device=device)

    def predict(self, dataset: Dataset, features: Features, rows: Ints) -> Floats:
        if self.device is None:
            predict, pieces = partial(super().predict, dataset, features), blocks(len(rows))
            if len(pieces) == 1:
                return predict(rows)
            return np.concatenate(in_threads(predict, [rows[piece] for piece in pieces]))
        import torch

        def on_card(array: Any) -> Any:
            return torch.tensor(array, device=self.device).double()

        own = replace(self, **{name: on_card(array) for name, array in self.arrays().items()})
        scaler, pieces = Scaler(own.mean, own.scale), blocks(len(rows), _GPU_ROWS // len(self.w1) + 1)
        parts = [own.values(scaler(on_card(features.values[rows[piece]])), torch) for piece in pieces]
        return torch.cat(parts).cpu().numpy()

    def forward(self, inputs: Any) -> Any:
        pieces = blocks(len(inputs), _CPU_ROWS // len(self.w1) + 1)
        return np.concatenate([self.values(inputs[piece], np) for piece in pieces])

    def values(self, inputs: Any, library: Any) -> Any:
        """library: numpy or torch, whichever the arrays are of."""
        layer = inputs @ self.w1 + self.b1
        for weights, bias in ((self.w2, self.b2), (self.w3, self.b3)):
            layer = library.clip(layer, 0, None, out=layer) @ weights
            layer += bias
        layer -= library.amax(layer, -1)[..., None]
        mass = library.exp(layer, out=layer)
        value = (mass @ self.returns)[..., 0] / mass.sum(-1)
        return (value[:, 0] - value[:, 1]).T
