"""Published channel statistics: their catalogue, their file formats and their download."""

from eddywall.postprocess.references.loading import load_reference
from eddywall.postprocess.references.reference import Reference, ReferenceDataError

__all__ = ["Reference", "ReferenceDataError", "load_reference"]
