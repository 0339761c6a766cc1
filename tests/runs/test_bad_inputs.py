"""Every kind of bad input gets a message that names the cause, alone and under mpirun."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import h5py
import pytest
import torch
from safetensors.torch import save_file

from eddywall.closure.tensor_file import read_tensors, write_tensors
from eddywall.postprocess.files import sha256

RUN = "run case.toml --out new"
RESUME = "run case.toml --set closure.model=closure.safetensors --resume --out"
TRAIN = "train recipe.toml --out new.safetensors"
BAD_INPUTS = {
    # Cases
    "run nowhere.toml --out new": "neither a file nor one of",
    "run run --out new": "neither a file nor one of",
    "run empty --out new": "flow.box: missing",
    "run set.h5 --out new": "is not UTF-8 text",
    "run made-up.means --out new": "is not valid TOML",
    "run recipe.toml --out new": "flows: unknown key",
    f"{RUN} --set grid.modes=[7,12,4]": "grid.modes: nx and nz must be even",
    f"{RUN} --set grid.modes=[65536,512,65536]": "GB of memory",
    f"{RUN} --set walls.eta=0.1": "walls.eta: needs solver.backend = penalized",
    f"{RUN} --set solver.backend=penalized --set walls.mask=q>1": "walls.mask: neither a .npy file nor a formula",
    # Flags
    "run case.toml": "Missing option '--out'",
    f"{RUN} --restart": "No such option",
    f"{RUN} --set time.end": "--set takes KEY=VALUE",
    f"{RUN} --set time.ned=1": "did you mean time.end?",
    "run case.toml --out empty": "--out: cannot write in the folder",
    "run case.toml --out run": "already holds a run",
    "walk case.toml": "No such command",
    # Weights
    f"{RUN} --set closure.model=nowhere.safetensors": "closure.model: 'nowhere.safetensors' is neither a file",
    f"{RUN} --set closure.model=empty": "not a whole safetensors file",
    f"{RUN} --set closure.model=cut.safetensors": "not a whole safetensors file",
    f"{RUN} --set closure.model=pickled.pt": "not a whole safetensors file",
    f"{RUN} --set closure.model=foreign.safetensors": "is not an eddywall closure",
    f"{RUN} --set closure.model=trained.safetensors.checkpoint": "is not an eddywall closure",
    f"{RUN} --set closure.model=flipped.safetensors": "do not match their checksum",
    f"{RUN} --set closure.model=newer.safetensors": "has format version 2",
    f"{TRAIN} --set model.start_from=cut.safetensors": "model.start_from: cut.safetensors is not a whole",
    # Checkpoints and snapshots
    f"{RESUME} run --set flow.re_bulk=3000": "flow.re_bulk is 3000.0, but was 2800.0",
    f"{RESUME} run --set closure.model=trained.safetensors": "has other weights",
    f"{RESUME} damaged": "holds no sound checkpoint",
    f"{RESUME} newer": "has format version 2",
    f"{RUN} --set start_from=nowhere": "start_from: nowhere is not the folder of a run",
    f"{RUN} --set start_from=damaged": "start_from: damaged/checkpoints holds no sound checkpoint",
    f"{RUN} --set start_from=damaged/snapshots/snapshot-0000000000": "does not match its checksum",
    "train recipe.toml --out trained.safetensors --resume --set seed=5": "seed: differs from the recipe",
    "train recipe.toml --out cut --resume": "nor the one before is a sound checkpoint",
    "export damaged": "snapshot-0000000000 is damaged",
    "export frames": "holds no sound checkpoint",
    # Statistics and references
    "report nowhere": "no such folder",
    "report damaged": "is damaged or is not a statistics file",
    "report run --reference mkm181": "'mkm181' is neither a path",
    "report run --reference empty": "empty",
    "report run --reference set.h5": "set.h5",
    "report run --reference short.means": "neither the centre nor a wall",
    f"{TRAIN} --set reference=short.means": "neither the centre nor a wall",
    # Data sets
    f"""{TRAIN} --set 'trajectories=[{{data="nowhere.h5"}}]'""": "nowhere.h5 is not a file",
    f"""{TRAIN} --set 'trajectories=[{{data="cut.h5"}}]'""": "cut.h5 is not a whole data set",
    f"""{TRAIN} --set 'trajectories=[{{data="field.h5"}}]'""": "field.h5 is not a filtered data set",
    f"""{TRAIN} --set 'trajectories=[{{data="set.h5",frames=9}}]'""": "needs 10 frames",
    "data filter run --modes 16 10 4 --out new.h5": "that the snapshots hold",
    "data filter run --modes 6 10 4 --validation 0.4 --gap 0 --out set.h5": "set.h5 exists",
    "data import set.h5 --modes 6 10 4 --out new.h5": "set.h5",
}

# One launch for the whole table. A rank that was left waiting would hold the barrier until the time limit.
ON_EVERY_RANK = """
import contextlib, io, json, shlex, sys
from mpi4py import MPI
from eddywall.runs.cli import main

results = []
for command in sys.argv[1:]:
    with contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            main(shlex.split(command))
        except SystemExit as ending:
            results.append(MPI.COMM_WORLD.allgather([ending.code, said.getvalue()]))
if MPI.COMM_WORLD.rank == 0:
    with open("results.json", "w") as file:
        json.dump(results, file)
"""


@pytest.fixture(autouse=True)
def bad_files(samples):
    weights, (tensors, header) = Path("closure.safetensors").read_bytes(), read_tensors(Path("closure.safetensors"))
    Path("empty").touch()
    Path("cut.safetensors").write_bytes(weights[:-10])
    Path("cut.checkpoint").write_bytes(weights[:-10])
    Path("flipped.safetensors").write_bytes(weights[:-4] + bytes([weights[-4] ^ 1]) + weights[-3:])
    Path("cut.h5").write_bytes(Path("set.h5").read_bytes()[:-100])
    Path("short.means").write_text("\n".join(Path("made-up.means").read_text().splitlines()[:40]))
    torch.save(tensors, "pickled.pt")
    save_file(tensors, "foreign.safetensors")
    write_tensors(Path("newer.safetensors"), tensors, header | {"format_version": "2"})
    for path in shutil.copytree("run", Path("damaged")).rglob("*.h5"):
        path.write_bytes(path.read_bytes()[:-100])
    for folder in shutil.copytree("run", Path("newer")).glob("checkpoints/*"):
        with h5py.File(folder / "state.h5", "r+") as file:
            file.attrs["format_version"] = 2
        (folder / "SHA256SUMS").write_text("".join(f"{sha256(path)}  {path.name}\n" for path in folder.glob("*.h5")))


@pytest.mark.parametrize(("command", "cause"), BAD_INPUTS.items(), ids=range(len(BAD_INPUTS)))
def test_alone(eddywall, samples, command, cause):
    before = {path: sha256(path) for path in samples.rglob("*") if path.is_file()}
    result = eddywall(*shlex.split(command), check=False)
    assert result.returncode != 0
    assert cause in result.stderr
    assert {path: sha256(path) for path in before} == before


def test_under_mpirun(mpirun):
    """Commands that run as one process say that instead."""
    mpirun(2, sys.executable, "-c", ON_EVERY_RANK, *BAD_INPUTS)
    for (command, cause), ranks in zip(BAD_INPUTS.items(), json.loads(Path("results.json").read_text()), strict=True):
        (first_status, first_said), (second_status, second_said) = ranks
        assert (first_status != 0, second_status != 0, second_said) == (True, True, ""), command
        assert ("runs as one process" if command.startswith(("train", "data", "export")) else cause) in first_said
