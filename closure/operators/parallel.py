"""Spreads a module over processes, and moves whole tensors in and out of it."""

from torch import Tensor, distributed, nn

from eddywall.closure.operators.layers import Layer
from eddywall.closure.operators.processes import Processes
from eddywall.closure.variational import MeanField


def spread(module: nn.Module, processes: Processes, *, sharded: bool) -> nn.Module:
    """Every process starts from the first one's weights, and gradients are averaged."""
    if processes.size == 1:
        return module
    for tensor in module.state_dict().values():
        distributed.broadcast(tensor, 0)
    if not sharded:
        return nn.parallel.DistributedDataParallel(module)

    from torch.distributed.fsdp import fully_shard  # a second's import

    mesh = distributed.device_mesh.init_device_mesh(processes.device.type, (processes.size,))
    # A posterior draws all its weights at once. Otherwise only the layer at work is whole.
    if not any(isinstance(each, MeanField) for each in module.modules()):
        for layer in [each for each in module.modules() if isinstance(each, Layer)]:
            fully_shard(layer, mesh=mesh)
    fully_shard(module, mesh=mesh, reshard_after_forward=True)
    return module


def whole(tensor: Tensor) -> Tensor:
    """A copy on the CPU. Every process must ask for a sharded tensor together."""
    return (tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor).detach().to("cpu", copy=True)


def placed_like(tensor: Tensor, like: Tensor) -> Tensor:
    """This process's part of a whole `tensor`."""
    if not hasattr(like, "device_mesh"):
        return tensor

    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, like.device_mesh, getattr(like, "placements", None))
