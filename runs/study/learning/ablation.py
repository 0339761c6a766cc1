"""The paper's ablation: what the mixture, Sinkhorn balance and multi-step windows each add to a corrector."""

from eddywall.runs.study.learning.corrector import CorrectorStudy

STUDY = CorrectorStudy
