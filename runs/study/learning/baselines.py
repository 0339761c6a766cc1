"""The POU-MOR corrector against a ResNet, a wavelet operator and an FNO of the same size."""

from eddywall.runs.study.learning.corrector import CorrectorStudy

STUDY = CorrectorStudy
