"""The report on one or more runs: a terminal table, JSON, CSV, figures and one HTML page."""
