"""Starts a rank, and makes all ranks fail together. It loads no numerical library, so it can set their threads."""

import ctypes
import os
import platform
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

    from eddywall.closure.operators.processes import Processes
    from eddywall.solver.ranks import Ranks


class RunError(ValueError):
    """An error that every rank raises at the same point, so that one can report it and all can leave in order."""


def launcher_rank() -> int:
    """This process's rank as `mpirun` announces it, which is known before MPI starts."""
    return _announced("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK")


def _announced(*variables: str) -> int:
    return next((int(os.environ[name]) for name in variables if os.environ.get(name, "").isdigit()), 0)


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the system, whose page faults cost up to a quarter of a step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mappings = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
        ctypes.CDLL(None).mallopt(most_mappings, 0)


def keep_to_one_thread() -> None:
    """Unless OMP_NUM_THREADS says otherwise. Threads spin while they wait, which on shared cores costs tenfold."""
    if "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = "1"
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(1)


def start_mpi() -> Intracomm | None:
    """All ranks, where there are several. Each then keeps to one thread."""
    launched = max(_announced("PMI_SIZE", "OMPI_COMM_WORLD_SIZE"), launcher_rank() + 1)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        if launched == 1:
            return None
        raise RunError(f"mpi4py finds no MPI library: {str(error).splitlines()[0]}") from error
    if MPI.COMM_WORLD.size == 1:
        if launched == 1:
            return None
        raise RunError("the ranks cannot see each other: use the mpirun of the MPI library that mpi4py was built with")
    keep_to_one_thread()
    return MPI.COMM_WORLD


def require_one_rank(command: str) -> None:
    """Refuse several ranks, which would each do the whole of `command`."""
    if (comm := start_mpi()) is not None:
        raise RunError(f"`eddywall {command}` runs as one process, not on {comm.size} ranks: start it without mpirun")


@contextmanager
def together(ranks: Ranks | Processes) -> Iterator[None]:
    """Raise one rank's input or file error on all of them. The block itself must not communicate."""
    message = None
    try:
        yield
    except (ValueError, OSError) as error:
        message = str(error)
    for each in ranks.share(message):
        if each is not None:
            raise RunError(each)


@contextmanager
def abort_on_failure(comm: Intracomm | None) -> Iterator[None]:
    """End every rank when one fails alone, since the others would wait for it for ever."""
    try:
        yield
    except BaseException as error:
        if comm is not None and not isinstance(error, RunError):
            print(f"Rank {comm.rank} failed:\n{traceback.format_exc()}", file=sys.__stderr__, flush=True)
            time.sleep(1)  # the launcher drops what it has not yet passed on when the abort reaches it
            comm.Abort(1)
        raise
