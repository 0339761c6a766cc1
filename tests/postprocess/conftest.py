"""A made-up channel flow in closed form: as a reference, as its files, and as the run of a perfect LES."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad

from eddywall.postprocess.references.reference import Reference, Spectra
from eddywall.postprocess.statistics import Averages, Gates, History, Provenance, Slice, Statistics


class ModelFlow:
    """Wall units, as functions of the wall distance d. Spectra are geometric series, so their shares are exact."""

    re_tau = 500.0
    heights = np.array([0.02, 0.06, 0.2, 1.0])
    decay_x, decay_z = 0.8, 0.9

    def mean_u(self, d):
        s = self.re_tau * d * (1 - d / 2)
        return np.log1p(0.41 * s) / 0.41 + 7.8 * (1 - np.exp(-s / 11) - s / 11 * np.exp(-s / 3))

    def variances(self, d):
        s = self.re_tau * d * (1 - d / 2)
        rise = s**2 / (s**2 + 100)
        return np.stack([rise * (1 + 12 * np.exp(-s / 60)), rise**2, 1.5 * rise])

    @property
    def bulk_velocity(self):
        return quad(self.mean_u, 0, 1, limit=200)[0]

    def spectrum(self, d, decay, modes):
        return self.variances(d)[..., None] * (1 - decay) * decay ** np.arange(modes)

    def reference(self):
        d = 1 - np.cos(np.linspace(0, np.pi / 2, 129))
        k = np.arange(200.0)
        x, z = (self.spectrum(self.heights, decay, len(k)) for decay in (self.decay_x, self.decay_z))
        return Reference(
            name="model",
            credit="made up",
            re_tau=self.re_tau,
            bulk_velocity=self.bulk_velocity,
            wall_distance=d,
            mean_u=self.mean_u(d),
            variances=self.variances(d),
            spectra=Spectra(heights=self.heights, kx=k, kz=2 * k, x=x, z=z),
        )

    def run(self, *, ny=48, bulk_velocity=1.0, batches=8, duration=25.0, **changes):
        y = np.concatenate([[-1], -np.cos(np.pi * (np.arange(ny) + 0.5) / ny), [1]])
        u_tau = bulk_velocity / self.bulk_velocity
        average = self._average(y, u_tau, duration / bulk_velocity)
        time, x, z = np.linspace(0, 300, 61), np.linspace(0, 6, 16), np.linspace(0, 3, 16)
        ones = np.ones_like(time)
        statistics = Statistics(
            y=y,
            kx=np.arange(8.0),
            kz=2 * np.arange(8.0),
            viscosity=u_tau / self.re_tau,
            box=(2 * np.pi, np.pi),
            modes=(16, ny, 16),
            batches=[average] * batches,
            history=History(
                time=time, bulk_velocity=bulk_velocity * ones, wall_shear_stress=u_tau**2 * ones, dt=ones, cfl=ones
            ),
            slice=Slice(
                x=x, y=y, z=z, u_xy=np.outer(2 + np.sin(x), 1 - y**2), u_xz=np.outer(np.sin(x), z), height=0.03
            ),
            gates=Gates(names=["wall", "zero"], weights=np.stack([y**2, 1 - y**2])),
            provenance=Provenance(case='{"seed": 1}', version="0.1.0", closure="perfect"),
        )
        return replace(statistics, **changes)

    def _average(self, y, u_tau, duration):
        d = 1 - np.abs(y)
        share_x, share_z = 1 - self.decay_x**8, 1 - self.decay_z**8
        uu, vv, ww = u_tau**2 * self.variances(d) * share_x * share_z
        shear = -np.sign(y) * u_tau * (self.mean_u(d + 1e-7) - self.mean_u(d)) / 1e-7
        turbulent = u_tau**2 * y + u_tau / self.re_tau * shear
        return Averages(
            duration=duration,
            bulk_velocity=u_tau * self.bulk_velocity,
            wall_shear_stress=u_tau**2,
            mean_u=u_tau * self.mean_u(d),
            mean_shear=shear,
            uu=uu,
            vv=vv,
            ww=ww,
            uv=0.75 * turbulent,
            subgrid_stress=np.outer([0, 0, 0, 0.25, 0, 0], turbulent),
            spectrum_x=u_tau**2 * self.spectrum(d, self.decay_x, 8) * share_z,
            spectrum_z=u_tau**2 * self.spectrum(d, self.decay_z, 8) * share_x,
        )

    def write_files(self, folder):
        """Save the reference as Moser, Kim & Mansour lay theirs out, and return the folder."""
        folder.mkdir(parents=True, exist_ok=True)
        reference = self.reference()
        d, spectra = reference.wall_distance, reference.spectra

        def save(suffix, header, columns):
            np.savetxt(folder / f"model.{suffix}", np.column_stack(columns), fmt="%.8e", header=header)

        save("means", "y y+ Umean", [d, d * self.re_tau, reference.mean_u])
        save("reystress", "y y+ R_uu R_vv R_ww", [d, d * self.re_tau, *reference.variances])
        for index, y_plus in enumerate(self.heights * self.re_tau):
            for axis, k, energy in (("x", spectra.kx, spectra.x), ("z", spectra.kz, spectra.z)):
                header = f"y = {y_plus / self.re_tau}, y+ = {y_plus}\nk_{axis} E_uu E_vv E_ww"
                save(f"{axis}spec.{y_plus:.0f}", header, [k, *energy[:, index]])
        return folder


@pytest.fixture(scope="session")
def model():
    return ModelFlow()


@pytest.fixture
def no_reference_data(tmp_path, monkeypatch):
    """An empty data folder."""
    monkeypatch.setenv("EDDYWALL_DATA", str(tmp_path / "data"))
    return tmp_path / "data"
