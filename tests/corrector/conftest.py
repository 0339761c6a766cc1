"""A very small DNS, and a recipe that trains on it in a moment."""

import pytest
import torch

from eddywall.runs import RECIPES
from eddywall.runs.settings import load_settings
from eddywall.runs.study.learning.corrector_data import DATA_FILE, Dns
from eddywall.runs.training.corrector_recipe import CorrectorRecipe


@pytest.fixture(scope="session")
def tiny_dns():
    overrides = ["grid.modes=[8,24,8]", "output.snapshot_modes=[8,8]", "time.average_from=0", "time.end=1.5"]
    return Dns(overrides=overrides, modes=(8, 16, 8), gap=0.1)


@pytest.fixture(scope="session")
def data_file(tiny_dns, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    assert tiny_dns.generate(folder, "cpu")
    return folder / DATA_FILE


@pytest.fixture(scope="session")
def overrides(data_file):
    training = [f"training.{each}" for each in ("steps=4", "batch_size=2", "window=2", "lead_in=3", "validate_every=2")]
    assessment = [f"assessment.{each}" for each in ("horizon=3", "starts=2", "members=2", "flow_throughs=0.1")]
    return [f"data.file={data_file}", "data.modes=[6,13,6]", *training, *assessment]


@pytest.fixture(scope="session")
def series(overrides):
    with load_settings(CorrectorRecipe, "corrector", overrides, RECIPES).series(torch.device("cpu")) as series:
        yield series
