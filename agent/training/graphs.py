"""CUDA graphs and side streams. On the CPU, the work is just called."""

from collections.abc import Callable, Sequence

import torch

Work = Callable[[], None]


def in_turn(branches: Sequence[Work]) -> Work:
    def work() -> None:
        for branch in branches:
            branch()

    return work


def side_by_side(branches: Sequence[Work], device: torch.device) -> Work:
    """Run branches that share no output, each on its own stream, and join them."""
    if device.type != "cuda":
        return in_turn(branches)
    streams = [torch.cuda.Stream(device) for _ in branches[1:]]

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
    """Runs `work` as it is the first time, which compiles its kernels, and as a CUDA graph from then on."""

    def __init__(self, work: Work, device: torch.device) -> None:
        self._work, self._device = work, device
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        if self._graph is not None:
            self._graph.replay()
            return
        self._work()
        if self._device.type == "cuda":
            self._graph = self._capture()

    def _capture(self) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        # `torch.cuda.graph` would wait for the device first. A capture runs nothing, so it need not.
        with torch.cuda.stream(torch.cuda.Stream(self._device, priority=-1)):
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                self._work()
            finally:
                graph.capture_end()
        return graph
