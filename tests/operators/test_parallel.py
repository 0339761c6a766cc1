"""Two processes under the real torchrun against one."""

import runpy
from pathlib import Path

import pytest
import torch

from eddywall.closure.operators.processes import Processes
from eddywall.closure.operators.schedule import Schedule
from eddywall.closure.operators.trainer import Trainer

SCRIPT = Path(__file__).with_name("gradients_on_ranks.py")


def test_ddp_and_fsdp_equal_one_process_also_across_a_resume(torchrun, tmp_path):
    device = torch.device("cuda" if torch.cuda.device_count() > 1 else "cpu")
    torchrun(SCRIPT, tmp_path, device.type)
    script = runpy.run_path(str(SCRIPT))
    for name in script["MODELS"]:
        alone = script["results"](name, "ddp", Processes(device))
        assert all(gradient.any() for key, gradient in alone["gradients"][1].items() if key.endswith("weight"))
        for parallel in ("ddp", "fsdp"):
            for rank in range(2):
                found = torch.load(tmp_path / f"{parallel}-{name}-{rank}.pt")
                torch.testing.assert_close(found["gradients"], alone["gradients"], atol=1e-12, rtol=0)
                torch.testing.assert_close(found, alone, atol=1e-9, rtol=0)
            resumed = script["build_trainer"](
                name, "ddp", Processes(device), tmp_path / f"{parallel}-{name}.checkpoint"
            )
            assert resumed.run() == found["history"][resumed.best["step"] - 1]


def test_a_batch_must_divide_among_the_processes():
    with pytest.raises(ValueError, match="batch_size: 4 does not divide among 3"):
        Trainer(torch.nn.Linear(1, 1), None, 8, Schedule(batch_size=4), processes=Processes(torch.device("cpu"), 0, 3))
