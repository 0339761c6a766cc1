"""The channel equations in velocity-vorticity form (Kim, Moin & Moser 1987), as a Dedalus problem.

The unknowns are v, the wall-normal vorticity eta = dz u - dx w, and the plane means U and W.
This is the discrete scheme of `channel`, and the place to add physics.
"""

from typing import Any, NamedTuple

from eddywall.solver.dedalus_backend.domain import Domain, Operand
from eddywall.solver.dedalus_backend.library import Copy, d3
from eddywall.solver.flow import Flow

type Vector = tuple[Operand, Operand, Operand]


class Equations(NamedTuple):
    problem: Any
    velocity: Vector  # in terms of the unknowns
    force: Vector  # fields to set between steps
    multipliers: list[Operand]  # unknowns that enforce a constraint; their past values have no effect on the flow


def channel_equations(domain: Domain, flow: Flow) -> Equations:
    """The initial-value problem. Dedalus treats each left side implicitly, and each right side explicitly."""
    dx, dy, dz, lap, lift, mean = domain.dx, domain.dy, domain.dz, d3.lap, domain.lift, domain.plane_mean
    dt, nu = d3.TimeDerivative, float(flow.viscosity)

    v, eta, U, W = domain.field("v"), domain.field("eta"), domain.field("U", "y"), domain.field("W", "y")
    tau_v, tau_lap_v, tau_eta = (_taus(domain, name, "xz") for name in ("v", "lap_v", "eta"))
    tau_U, tau_W = (_taus(domain, name, "") for name in ("U", "W"))
    drive = domain.field("drive", "")  # -dP/dx
    multipliers = [*tau_v, *tau_lap_v, *tau_eta, *tau_U, *tau_W, drive]
    problem = d3.IVP([v, eta, U, W, *multipliers])

    # Continuity and the definition of eta give the other two components.
    u = domain.solve_planes(dz(eta) - dx(dy(v)), mean=U)
    w = domain.solve_planes(-dx(eta) - dz(dy(v)), mean=W)

    # Copy keeps an unknown in coefficient space while its values go to the grid.
    frame = domain.field("frame")
    frame["g"] = flow.frame_velocity
    advection = _cross((u - frame, Copy(v), w), (dy(w) - dz(v), Copy(eta), dx(v) - dy(u)))
    # Coeff transforms each sum of products once, and spares the force a trip to the grid and back.
    force = domain.field("force_x"), domain.field("force_y"), domain.field("force_z")
    N_x, N_y, N_z = (d3.Coeff(a) + d3.Coeff(f) for a, f in zip(advection, force, strict=True))

    N_v = dx(dx(N_y)) + dz(dz(N_y)) - dy(dx(N_x) + dz(N_z))
    problem.add_equation((dt(lap(v)) - nu * lap(lap(v) + lift(tau_v)) + lift(tau_lap_v), N_v))
    problem.add_equation((dt(eta) - nu * lap(eta) + lift(tau_eta), dz(N_x) - dx(N_z)))
    problem.add_equation((dt(U) - nu * dy(dy(U)) + lift(tau_U) - drive, mean(N_x)))
    problem.add_equation((dt(W) - nu * dy(dy(W)) + lift(tau_W), mean(N_z)))

    # No slip. The sum and the difference of the two walls keep even and odd modes apart, which halves the fill-in.
    for vanishing in (v, dy(v), eta, U, W):
        problem.add_equation((vanishing(y=1) + vanishing(y=-1), 0))
        problem.add_equation((vanishing(y=1) - vanishing(y=-1), 0))

    if flow.pressure_gradient is None:
        problem.add_equation((d3.Integrate(U) / 2, 1))
    else:
        problem.add_equation((drive, flow.pressure_gradient))
    return Equations(problem, (u, Copy(v), w), force, multipliers)


def _taus(domain: Domain, name: str, axes: str) -> tuple[Operand, Operand]:
    return domain.field(f"tau_{name}_1", axes), domain.field(f"tau_{name}_2", axes)


def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
