"""A model as one ONNX graph, beside a specification of what goes in and what comes out."""

import importlib.util
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from agent.errors import RunError
from agent.io.extras import install_command
from agent.io.folder import claim, refuse_overwrite
from agent.io.storage import write_files
from agent.live.graphs import graph_of
from agent.live.specification import specification
from agent.study.model import StoredModel

GRAPH, SPECIFICATION = "policy.onnx", "policy.json"
OPSET = 18


def export(model: StoredModel, out: Path) -> list[Path]:
    """Write the graph and its specification into the folder `out`, and return their paths."""
    if missing := [name for name in ("onnx", "onnxscript") if importlib.util.find_spec(name) is None]:
        raise RunError(f"export needs {' and '.join(missing)}: {install_command('onnx')}")
    module = graph_of(model.model, model.feature_set.names)
    with claim(out):
        refuse_overwrite(out, (GRAPH, SPECIFICATION))
        described = specification(model)
        graph = _trace(module, described)
        graph.metadata_props.add(key="specification", value=json.dumps(described))
        text = json.dumps(described, indent=2, allow_nan=False) + "\n"  # for other programs: no checksum
        write_files(out, {GRAPH: graph.SerializeToString(), SPECIFICATION: text})
    return [out / GRAPH, out / SPECIFICATION]


def _trace(module: torch.nn.Module, described: dict[str, Any]) -> Any:
    rows = 3  # an example's axis of 1 would be taken for a constant
    with _quiet():
        program = torch.onnx.export(
            module,
            tuple(torch.zeros(rows, *tensor["shape"][1:]) for tensor in described["inputs"]),
            input_names=[tensor["name"] for tensor in described["inputs"]],
            output_names=[tensor["name"] for tensor in described["outputs"]],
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
