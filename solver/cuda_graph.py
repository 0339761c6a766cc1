"""Replays a function's CUDA kernels as one graph, which removes Python and launch costs on small grids."""

from collections.abc import Callable

import torch


def graphed[Result](function: Callable[[], Result]) -> Callable[[], Result]:
    """`function`, run as it is the first time and from a recording after that.

    It must read its inputs from tensors that are updated in place, and never wait for the device.
    Each replay overwrites the tensors that the last one returned.
    """
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    recorded: list[Result] = []
    is_warm = False

    def call() -> Result:
        nonlocal is_warm
        if not is_warm:  # FFT plans and library handles cannot be made while recording
            is_warm = True
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                result = function()
            torch.cuda.current_stream().wait_stream(stream)
            return result
        if not recorded:
            with torch.cuda.graph(graph, stream=stream):
                recorded.append(function())
        graph.replay()
        return recorded[0]

    return call
