"""Download JHTDB's channel statistics, checking every file against its SHA-256."""

from pathlib import Path

import pooch

from eddywall.postprocess.references.catalogue import data_folder
from eddywall.postprocess.references.reference import ReferenceDataError

JHTDB_URL = (
    "https://raw.githubusercontent.com/sciserver/turbulence-web/"
    "aa2ce2cd9ea1b16c6a3dd9c948af6bfd173f77b8/public/docs/channel/"
)

# profiles.txt marks the set as present, so it comes last: a download that is cut short leaves no half set.
JHTDB_SHA256 = {
    "re-tau.txt": "caf9b78f7cfcfb84cde95328cbf1e8964b062aa24ab4884b6c2c35bbf3a27045",
    "spectra-kx-yplus-10.11.txt": "c75e6de4cdd867ae71e87a8d3e25eaff1e26d5759065d89a04b34d5944dcbe0b",
    "spectra-kx-yplus-29.89.txt": "18bc158e0c211f56451166609bcca84e60438163967b322f9af8ee82b3688a40",
    "spectra-kx-yplus-371.6.txt": "c6c2de889eaceeb809e473cbaed8e6ef128b1f329c3e5a79dac55b45945264f4",
    "spectra-kx-yplus-99.75.txt": "c1a61821350398f7a14351bb2eb5db92b43ac0c441407a4716a79e34882548e7",
    "spectra-kx-yplus-999.7.txt": "fcda8e621ca04bd4babd2b9915a83e634c314595413401e24f67d1f8c18cc9d0",
    "spectra-kz-yplus-10.11.txt": "3221a105330126d491756f9102737846cd2f1e2a23a22dd396f3515b2952989a",
    "spectra-kz-yplus-29.89.txt": "31d0a9eae81132562b6f806a33b1f070029df5ece9fecffb079863e6e84f3c25",
    "spectra-kz-yplus-371.6.txt": "3ecc33058726bb00f19536be0517a746f6a39070e18b5890254b098476553d71",
    "spectra-kz-yplus-99.75.txt": "63c3a5ecb3c5b9281e549b4d4838bec4fa5e753e6a0bfdad29d1b3c103221b49",
    "spectra-kz-yplus-999.7.txt": "7e23340d1137b3bf680951e037f58729853272a1bbffbe18c082d4baeede706b",
    "y-knots.txt": "732271dde5bd20c425327099221fb489ba4acf923fc0605c689f2687b5adf297",
    "y.txt": "c1d05eff31e2db85d63f9d1f8566875a3c2dac092e5ef1ed43a67cceca0d7a00",
    "profiles.txt": "9d0af90d4f7e439fe82a926c3d0859a0e6346c795482bd1c93cee25e6b65c340",
}


def download_jhtdb(folder: Path | None = None, *, base_url: str = JHTDB_URL, retries: int = 2) -> Path:
    """Fetch what is missing or damaged into `jhtdb` under `folder` (the data folder), and return that place."""
    target = (folder or data_folder()) / "jhtdb"
    store = pooch.create(target, base_url, registry=JHTDB_SHA256, retry_if_failed=retries)
    for name in JHTDB_SHA256:
        try:
            store.fetch(name, downloader=pooch.HTTPDownloader(timeout=30))
        except OSError as error:
            raise ReferenceDataError(f"could not download {name}: {' '.join(str(error).split())}") from error
        except ValueError as error:
            cause = "the reply has the wrong checksum" if "SHA256" in str(error) else str(error)
            raise ReferenceDataError(f"could not download {store.get_url(name)}: {cause}") from error
    return target
