"""Lays a feature set's graph out as the engine's instructions, with their registers and their state."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import Floats, Ints
from agent.features.engine import Op
from agent.features.feature_set import FeatureSet
from agent.features.formulas import feature_graph
from agent.features.parser import Node


class Program(NamedTuple):
    """What the engine runs.

    inputs: the columns that fill the first registers.
    instructions: [instructions, 6], each an `Op`, the registers of its result and of three arguments, and its
    first row of the state. numbers: each one's constant, window or span.
    outputs: the registers of the features, then of the volatility and the risk.
    state_names, fresh_state: each row of the state's name, and its value before an instrument's first bar.
    """

    inputs: tuple[Node, ...]
    instructions: Ints
    numbers: Floats
    outputs: Ints
    registers: int
    state_names: tuple[str, ...]
    fresh_state: Floats
    cross_sectional: bool


@lru_cache(maxsize=32)
def compile_program(feature_set: FeatureSet) -> Program:
    """The program of a feature set. A register is used again once its value has had its last use."""
    nodes, outputs, *_ = feature_graph(feature_set)
    inputs = {key: node for key, node in nodes.items() if node.operator in ("bar", "column")}
    steps = {key: node for key, node in nodes.items() if key not in inputs}
    last_use = {argument: key for key, node in steps.items() for argument in node.arguments}
    register = {key: number for number, key in enumerate(inputs)}
    registers, free, instructions = len(inputs), list[int](), []
    state_names, fresh_state = list[str](), list[float]()
    for key, node in steps.items():
        register[key], registers = (free.pop(), registers) if free else (registers, registers + 1)
        arguments = [register[argument] for argument in node.arguments]
        padded = (*arguments, 0, 0, 0)[:3]
        instructions.append((Op[node.operator.upper()], register[key], *padded, len(fresh_state)))
        fresh = _fresh_state(node)
        state_names += (f"{key}[{row}]" for row in range(len(fresh)))
        fresh_state += fresh
        ended = (one for one in dict.fromkeys(node.arguments) if last_use[one] == key and one not in outputs)
        free += (register[one] for one in ended)
    return Program(
        inputs=tuple(inputs.values()),
        instructions=np.array(instructions, np.int64),
        numbers=np.array([node.number for node in steps.values()]),
        outputs=np.array([register[key] for key in outputs], np.int64),
        registers=registers,
        state_names=tuple(state_names),
        fresh_state=np.array(fresh_state),
        cross_sectional=any(op >= Op.MEAN_OF_ALL for op, *_ in instructions),
    )


def _fresh_state(node: Node) -> list[float]:
    """What an operation remembers of an instrument, before its first bar. The engine gives the layouts."""
    op = Op[node.operator.upper()]
    if Op.LAG <= op <= Op.BETA:
        return [*[np.nan] * (int(node.number) * len(node.arguments)), 0.0]
    if Op.EMA_COV <= op <= Op.EMA_BETA:
        return [0.0] * 7
    if op >= Op.MEAN_OF_ALL:
        return [np.nan]
    return {Op.DECAY: [0.0], Op.CUMPROD: [1.0], Op.FFILL: [np.nan]}.get(op, [])
