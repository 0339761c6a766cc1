"""Velocity fields of JHTDB's channel, from its cutout service or from files, as training data."""

SERVICE_URL = "https://web.idies.jhu.edu/turbulence-svc/cutout/api/local"
TOKEN_VARIABLE = "JHTDB_TOKEN"
DEFAULT_POINTS, DEFAULT_RETRIES, DEFAULT_TIMEOUT = 128**3, 8, 600.0
