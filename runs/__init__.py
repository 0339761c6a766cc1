"""Cases, recipes, the run driver and the command line."""
