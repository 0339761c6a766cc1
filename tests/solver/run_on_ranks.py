"""`mpirun -n N python run_on_ranks.py FILE STEPS` steps one flow on every back end, for `test_ranks` to compare."""

import sys

import torch
from mpi4py import MPI

from eddywall.closure.catalogue import load_closure
from eddywall.solver.dedalus_engine import DedalusEngine
from eddywall.solver.engine import TorchEngine
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid
from eddywall.solver.initial import turbulent_start
from eddywall.solver.moments import plane_moments
from eddywall.solver.periodic.axis import PeriodicAxis
from eddywall.solver.periodic.grid import PeriodicGrid
from eddywall.solver.ranks import Ranks
from eddywall.solver.simulation import Simulation
from eddywall.solver.stability import advection_rate

# Neither 2 nor 3 divides the 7 kx or the 17 planes, and on 3 ranks the back ends divide kx differently.
MODES, BOX, FLOW = (14, 17, 10), (6.0, 3.0), Flow(5e-5)
DT = 0.04


def whole(columns):
    return torch.cat(MPI.COMM_WORLD.allgather(columns), dim=-1)


def outcome(engine):
    grid = engine.grid
    start = turbulent_start(grid, FLOW, seed=3)
    engine.set_velocity(start)
    simulation = Simulation(engine, load_closure("pou-mor")[0])
    for _ in range(int(sys.argv[2])):
        simulation.step(DT)
    velocity = simulation.velocity()
    return {
        "start": whole(start),
        "velocity": whole(velocity),
        "mean_stress": grid.ranks.sum(simulation.mean_stress),
        "damping_rate": grid.ranks.max(simulation.damping_rate),
        "advection_rate": advection_rate(grid, FLOW, velocity),
        **{name: grid.ranks.sum(share) for name, share in plane_moments(grid, velocity)._asdict().items()},
    }


if __name__ == "__main__":
    ranks, axis = Ranks(MPI.COMM_WORLD), PeriodicAxis(MODES[1], 2, penetration=0.002)
    ribbed = PeriodicGrid(MODES, BOX, axis, lambda x, y, z: (x < 1) & (y < z / 10 - 0.8), ranks=ranks)
    outcomes = {
        "torch": outcome(TorchEngine(Grid(MODES, BOX, ranks=ranks), FLOW)),
        "dedalus": outcome(DedalusEngine(MODES, BOX, FLOW, ranks=ranks)),
        "penalized": outcome(TorchEngine(ribbed, Flow(FLOW.viscosity, frame_velocity=0))),
    }
    if ranks.rank == 0:
        torch.save({"ranks": ranks.size, **outcomes}, sys.argv[1])
