"""The features stage: a dataset and a state go in, and features and the next state come out."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agent.dataset.bars import ABSENT, NS_PER_DAY, NS_PER_SECOND, Floats, Ints
from agent.dataset.dataset import Dataset
from agent.errors import DataError
from agent.features.engine import Op, run_block, write_rows
from agent.features.feature_set import FeatureSet
from agent.features.parser import Node
from agent.features.program import Program, compile_program
from agent.io.threads import most_threads, pipelined

BLOCK = 8000  # rows at a time, which keeps the registers in cache
BLOCKS_A_THREAD = 4


class Features(NamedTuple):
    """A row for each of a dataset's bars.

    values: [rows, features], in the order of `names`.
    volatility: `vol_proxy` as of the bar, even where the features are lagged.
    risk: the volatility that sizes a position; 0 for a price that has never moved.
    """

    values: NDArray[np.float32]
    names: tuple[str, ...]
    volatility: Floats
    risk: Floats


class FeatureState(NamedTuple):
    """All that the features remember. The last axis is the instrument.

    memory: [`state_names`, instruments]. It may hold NaN and infinities.
    last_time: the timestamp of each instrument's latest bar.
    """

    memory: Floats
    last_time: Ints


def compute_features(
    dataset: Dataset, feature_set: FeatureSet, state: FeatureState | None = None
) -> tuple[Features, FeatureState]:
    """The features of bars that follow `state`, and the state after them. `state` itself is not changed.

    However the bars are cut in time, the features are the same to the last bit.
    Instruments beyond those of `state` start fresh.
    """
    program, instruments, rows = compile_program(feature_set), len(dataset.starts) - 1, len(dataset.bars)
    memory, last_time = np.empty((len(program.fresh_state), instruments)), np.zeros(instruments, np.int64)
    known = 0 if state is None else len(state.last_time)
    memory[:, known:] = program.fresh_state[:, None]
    if state is not None:
        memory[:, :known], last_time[:known] = state

    names = feature_set.names
    features = Features(np.empty((rows, len(names)), np.float32), names, np.empty(rows), np.empty(rows))
    columns = [_column(dataset, node) for node in program.inputs]
    blocks = _blocks(dataset.time_index)
    parts = _parts(program, min(len(blocks) // BLOCKS_A_THREAD + 1, most_threads()))
    last_times, registers = np.tile(last_time, (len(parts), 1)), dict[int, Floats]()

    def run_part(number: int, part: int) -> None:
        block = blocks[number]
        if part == 0:
            registers[number] = np.empty((program.registers, len(block)))
            for register, column in zip(registers[number], columns, strict=False):
                register[:] = column[block] if isinstance(column, np.ndarray) else column
        run_block(
            program.instructions[parts[part]],
            program.numbers[parts[part]],
            registers[number],
            memory,
            last_times[part],
            dataset.instrument[block],
            dataset.bars.time[block],
            dataset.eligible[block],
            dataset.groups if program.cross_sectional else None,
            dataset.max_silence,
        )
        if part == len(parts) - 1:
            outputs = features.values, features.volatility, features.risk
            write_rows(registers.pop(number), program.outputs, block, *outputs)

    pipelined(run_part, len(blocks), len(parts))
    return features, FeatureState(memory, last_times[0])


def state_names(feature_set: FeatureSet) -> tuple[str, ...]:
    """A name for each row of `FeatureState.memory`, which depends only on what that row holds."""
    return compile_program(feature_set).state_names


def state_from_rows(feature_set: FeatureSet, rows: Mapping[str, ArrayLike], last_time: Ints) -> FeatureState:
    """The state whose memory has these rows, by name. One that is not among them starts fresh."""
    program = compile_program(feature_set)
    memory = np.empty((len(program.fresh_state), len(last_time)))
    for row, name, fresh in zip(memory, program.state_names, program.fresh_state, strict=True):
        row[:] = rows.get(name, fresh)
    return FeatureState(memory, np.array(last_time, np.int64))


def _blocks(time_index: Ints) -> list[Ints]:
    """The rows in order of time, in blocks of about `BLOCK` that each end with a time's last row."""
    order = time_index.argsort(kind="stable")
    if len(order) <= BLOCK:
        return [order]
    in_order = time_index[order]
    edges = np.unique(in_order.searchsorted(in_order[::BLOCK]))
    return [order[start:stop] for start, stop in pairwise([*edges, len(order)])]


def _parts(program: Program, count: int) -> list[slice]:
    """The instructions in so many runs of about equal work. Each run has its own rows of the state."""
    if count == 1:
        return [slice(None)]
    ops = program.instructions[:, 0]
    work = np.select([ops >= Op.RANK, ops >= Op.LAG, ops >= Op.LOG], [40, 10, 3], 1).cumsum()
    edges = work.searchsorted(work[-1] * np.arange(1, count) / count)
    return [slice(start, stop) for start, stop in pairwise([0, *edges, len(ops)])]


def _column(dataset: Dataset, node: Node) -> Floats | Ints | float:
    """What an input reads: a value for each row, or one for all."""
    bars = dataset.bars
    if node.operator == "column":
        if node.name not in bars.extra:
            raise DataError(f"The features need the column {node.name!r}, which these bars lack.")
        return bars.extra[node.name]
    match node.name:
        case "traded_price":
            return bars.traded_close
        case "epoch_day":
            return bars.time // NS_PER_DAY
        case "day_nanoseconds":
            return bars.time % NS_PER_DAY
        case "bar_seconds":
            return dataset.bar_ns / NS_PER_SECOND
    values = getattr(bars, node.name)
    return ABSENT[node.name] if values is None else values
