import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from eddywall.closure.catalogue import SHIPPED, load_closure
from eddywall.closure.pou_mor.stress import Architecture, PouMorStress
from eddywall.closure.weights import Provenance, load_weights, save_weights

PROVENANCE = Provenance({"seed": 1}, {"mkm180": 178.12}, {"re_tau": [180, 600], "dx_plus": [50, 300]})


@pytest.fixture
def path(tmp_path):
    torch.manual_seed(0)
    save_weights(tmp_path / "weights.safetensors", PouMorStress(Architecture(experts=2)), PROVENANCE)
    return tmp_path / "weights.safetensors"


def rewrite(path, *, tensors=lambda tensors: tensors, **changes):
    with safe_open(path, framework="pt") as file:
        header = file.metadata()
    save_file(tensors({name: each.clone() for name, each in load_file(path).items()}), path, header | changes)


def test_round_trip(path):
    torch.manual_seed(0)
    closure, provenance = load_weights(path)
    torch.manual_seed(0)
    torch.testing.assert_close(closure.state_dict(), PouMorStress(Architecture(experts=2)).state_dict())
    assert (provenance.recipe, provenance.references) == (PROVENANCE.recipe, PROVENANCE.references)
    assert len(provenance.sha256) == 64


FAULTS = {
    "not a whole safetensors": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "not a whole": lambda path: torch.save({"pickled": 1}, path),
    "not an eddywall closure": lambda path: rewrite(path, format="other"),
    "format version 2": lambda path: rewrite(path, format_version="2"),
    "damaged": lambda path: rewrite(path, architecture=json.dumps({"experts": 3})),
    "checksum": lambda path: rewrite(path, tensors=lambda old: old | {"hidden_bias": old["hidden_bias"] * 2}),
    "not finite": lambda path: rewrite(path, tensors=lambda old: old | {"hidden_bias": old["hidden_bias"] / 0}),
}


@pytest.mark.parametrize(("cause", "damage"), FAULTS.items(), ids=FAULTS)
def test_a_faulty_file_is_refused_with_the_cause(path, cause, damage):
    damage(path)
    with pytest.raises(ValueError, match=cause):
        load_closure(str(path))


def test_only_values_outside_the_trained_range_are_named():
    (warning,) = PROVENANCE.range_warnings(re_tau=2000, dx_plus=100, dz_plus=1e9)
    assert "Re_tau = 2000" in warning


def test_the_shipped_closure_is_small_and_holds_jhtdb_out():
    _, provenance = load_closure("pou-mor")
    assert SHIPPED["pou-mor"].stat().st_size < 2e6
    assert provenance.references
    fitted = [*provenance.references.values(), *(flow.get("re_tau", 0) for flow in provenance.recipe["flows"])]
    assert not [re_tau for re_tau in fitted if 900 <= re_tau <= 1100]
