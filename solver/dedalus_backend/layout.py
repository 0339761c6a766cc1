"""How Dedalus divides the modes among ranks. It needs no Dedalus, so a case can be checked before any work."""

type Modes = tuple[int, int, int]


def kx_blocks(modes: Modes, ranks: int) -> list[slice]:
    """Each rank's kx: blocks of one length, rounded up, so that the last ones may be short or empty."""
    count = modes[0] // 2
    length = -(-count // ranks)
    return [slice(min(rank * length, count), min((rank + 1) * length, count)) for rank in range(ranks)]


def usable_ranks(modes: Modes) -> list[int]:
    """The rank counts that leave every rank some kx and some planes, ascending."""
    nx, ny, _ = modes
    return [ranks for ranks in range(1, min(nx // 2, ny) + 1) if kx_blocks(modes, ranks)[-1].start < nx // 2]


def check_ranks(modes: Modes, ranks: int) -> None:
    """Raise a ValueError if Dedalus cannot run `modes` on that many ranks."""
    usable = usable_ranks(modes)
    if ranks not in usable:
        raise ValueError(
            f"Dedalus would leave some of {ranks} ranks without a share of the modes {list(modes)}; "
            f"use one of these rank counts: {', '.join(map(str, usable))}"
        )
