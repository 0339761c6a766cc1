"""Studies: many runs of the driver, over cases, models and seeds, scored and compared."""
