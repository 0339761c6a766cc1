"""The references known by name, and where their files are kept."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from eddywall.postprocess.references.reference import ReferenceFlow

GRAHAM = "Graham et al., J. Turbulence 17, 181 (2016); Johns Hopkins Turbulence Databases, DOI 10.7281/T10K26QW"
MOSER_KIM_MANSOUR = "Moser, Kim & Mansour, Phys. Fluids 11, 943 (1999)"
LEE_MOSER = "Lee & Moser, J. Fluid Mech. 774, 395 (2015)"
DEL_ALAMO_JIMENEZ = "del Alamo & Jimenez, Phys. Fluids 15, L41 (2003)"


@dataclass(frozen=True, kw_only=True)
class KnownFlow(ReferenceFlow):
    """A published flow, its mean profile's file within the data folder, and at how many heights it has spectra."""

    file: str
    spectra_heights: int

    @property
    def path(self) -> Path:
        return data_folder() / self.file

    def matches(self, re_tau: float, bulk_velocity: float) -> bool:
        """Whether these figures are the published ones, to about their last digit."""
        return math.isclose(re_tau, self.re_tau, rel_tol=3e-4) and math.isclose(
            bulk_velocity, self.bulk_velocity, rel_tol=3e-4
        )


KNOWN_FLOWS = {
    name: KnownFlow(name=name, credit=credit, re_tau=re_tau, bulk_velocity=bulk, file=file, spectra_heights=heights)
    for name, credit, re_tau, bulk, file, heights in [
        ("jhtdb", GRAHAM, 999.35, 0.99994 / 0.049968, "jhtdb/profiles.txt", 5),
        ("mkm180", MOSER_KIM_MANSOUR, 178.12, 15.680, "mkm1999/chan180/chan180.means", 9),
        ("mkm395", MOSER_KIM_MANSOUR, 392.24, 17.545, "mkm1999/chan395/chan395.means", 13),
        ("mkm590", MOSER_KIM_MANSOUR, 587.19, 18.654, "mkm1999/chan590/chan590.means", 17),
        ("lm550", LEE_MOSER, 543.50, 18.399, "lee_moser2015/LM_Channel_0550_mean_prof.dat", 0),
        ("lm1000", LEE_MOSER, 1000.51, 19.990, "lee_moser2015/LM_Channel_1000_mean_prof.dat", 0),
        ("lm5200", LEE_MOSER, 5185.9, 24.104, "lee_moser2015/LM_Channel_5200_mean_prof.dat", 0),
        ("jimenez550", DEL_ALAMO_JIMENEZ, 546.74, 18.401, "jimenez/Re550.prof", 0),
    ]
}


def data_folder() -> Path:
    """The folder that EDDYWALL_DATA names, or else the user's cache."""
    if folder := os.environ.get("EDDYWALL_DATA"):
        return Path(folder).expanduser()
    import pooch  # Slow to import, and seldom needed.

    return Path(pooch.os_cache("eddywall"))


def nearest_flow(re_bulk: float) -> KnownFlow:
    """The known flow nearest in bulk Reynolds number.

    Among those that fit it, one whose files are at hand comes first, and then one with spectra.
    """

    def preference(flow: KnownFlow) -> tuple[bool, bool, bool, float]:
        fits = flow.fits(re_bulk)
        at_hand, has_spectra = fits and flow.path.is_file(), fits and flow.spectra_heights > 0
        return fits, at_hand, has_spectra, -abs(math.log(re_bulk / flow.re_bulk))

    return max(KNOWN_FLOWS.values(), key=preference)


def how_to_get(flow: KnownFlow) -> str:
    """Tell the user how to come by a flow's files."""
    if flow.name == "jhtdb":
        return f"run `eddywall data download`, or set EDDYWALL_DATA to a folder that holds {flow.file}"
    return f"get the files of {flow.credit} and set EDDYWALL_DATA to a folder that holds {flow.file}"
