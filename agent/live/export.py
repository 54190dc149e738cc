"""A model's policy as one ONNX graph, beside a specification of what goes in and what comes out."""

import importlib.util
import json
import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from agent import constants as c
from agent.core.members import Policies
from agent.core.networks import policy
from agent.errors import RunError
from agent.io.extras import install_command
from agent.io.folder import claim, refuse_overwrite
from agent.io.storage import write_files
from agent.isv import slots as s
from agent.live.specification import INPUTS, OUTPUTS, specification
from agent.study.model import StoredModel

GRAPH, SPECIFICATION = "policy.onnx", "policy.json"
OPSET = 18


class PolicyGraph(torch.nn.Module):
    """Every seed's scaler, networks and direction selection without exploration, for ONNX to trace."""

    def __init__(self, policies: Policies) -> None:
        super().__init__()
        for name, array in policies.arrays().items():
            self.register_buffer(name, torch.tensor(array))

    def forward(self, features: Tensor, account: Tensor) -> tuple[Tensor, ...]:
        """The shapes and meanings are in `INPUTS` and `OUTPUTS`."""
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
        size = torch.where(direction == c.SHORT, *sizes.argmax(-1).unbind(-1))
        conviction = torch.relu((4 * log_soft.exp().amax(-1) - 1) / 3)
        return e_dir, sizes, direction, size, conviction


def export(model: StoredModel, out: Path) -> list[Path]:
    """Write the graph and its specification into the folder `out`, and return their paths."""
    if missing := [name for name in ("onnx", "onnxscript") if importlib.util.find_spec(name) is None]:
        raise RunError(f"export needs {' and '.join(missing)}: {install_command('onnx')}")
    with claim(out):
        refuse_overwrite(out, (GRAPH, SPECIFICATION))
        described = specification(model)
        graph = _trace(model)
        graph.metadata_props.add(key="specification", value=json.dumps(described))
        text = json.dumps(described, indent=2, allow_nan=False) + "\n"  # for other programs: no checksum
        write_files(out, {GRAPH: graph.SerializeToString(), SPECIFICATION: text})
    return [out / GRAPH, out / SPECIFICATION]


def _trace(model: StoredModel) -> Any:
    rows = 3  # an example's axis of 1 would be taken for a constant
    example = (
        torch.zeros(rows, len(model.feature_set.names)),
        torch.zeros(rows, len(model.policies), c.ACCOUNT_INPUTS),
    )
    with _quiet():
        program = torch.onnx.export(
            PolicyGraph(model.policies).eval(),
            example,
            input_names=list(INPUTS),
            output_names=list(OUTPUTS),
            dynamic_shapes=({0: "rows"}, {0: "rows"}),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that exported it
    return proto


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on its own internals and on optional packages that this graph does not use."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
