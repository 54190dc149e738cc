"""CUDA graphs and side streams. On the CPU, the work is just called, and threads stand for streams."""

from collections.abc import Callable, Sequence
from functools import partial

import torch

from agent.core.cpu import run_all

Work = Callable[[], None]
HIGH_PRIORITY = -1  # a graph's own stream has it


def in_turn(branches: Sequence[Work]) -> Work:
    def work() -> None:
        for branch in branches:
            branch()

    return work


def side_by_side(branches: Sequence[Work], device: torch.device, priority: int = 0) -> Work:
    """Run branches that share no output, each on its own stream or thread, and join them.

    The first stays on the caller's stream, and the others' streams have `priority`.
    """
    if device.type != "cuda":
        return partial(run_all, branches)
    streams = [torch.cuda.Stream(device, priority) for _ in branches[1:]]

    def together() -> None:
        main = torch.cuda.current_stream(device)
        for stream, branch in zip(streams, branches[1:], strict=True):
            stream.wait_stream(main)
            with torch.cuda.stream(stream):
                branch()
        branches[0]()
        for stream in streams:
            main.wait_stream(stream)

    return together


class Replayed:
    """Runs `work` as it is, and once `capture` has been called, as a CUDA graph."""

    def __init__(self, work: Work, device: torch.device) -> None:
        self._work, self._device = work, device
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        if self._graph is None:
            self._work()
        else:
            self._graph.replay()

    def capture(self) -> None:
        """It runs nothing. The work's kernels should have run before, so that they are loaded."""
        graph = torch.cuda.CUDAGraph()
        # `torch.cuda.graph` would wait for the device first, and there is no need.
        with torch.cuda.stream(torch.cuda.Stream(self._device, HIGH_PRIORITY)):
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                self._work()
            finally:
                graph.capture_end()
        self._graph = graph
