"""Statistics, reference data, scores, figures and reports. Needs neither MPI nor Dedalus."""
