"""Runs a case: the time loop, its statistics, its checkpoints and its output folder."""
