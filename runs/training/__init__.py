"""`eddywall train`, for each role that a network can play."""
