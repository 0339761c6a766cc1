"""Flow solvers and their MPI transforms. Defines what a closure is and imports none."""
