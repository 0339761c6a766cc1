"""Which device a process works on."""

import torch


def deal_device(name: str, local_rank: int, key: str) -> torch.device:
    """`name`, the value of the setting `key`, is `auto`, `cpu` or `cuda`. A host's GPUs are dealt out in turn."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise ValueError(f"{key}: cuda was asked for, but torch finds no GPU")
    device = torch.device("cuda", local_rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device
