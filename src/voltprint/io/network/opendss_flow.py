"""Solve a user's OpenDSS model in the engine at many times, with every load at constant power."""

import numpy as np

from voltprint.io.network import opendss_engine as engine
from voltprint.io.network.opendss_circuit import CUSTOMERS
from voltprint.io.network.opendss_script import Script
from voltprint.model.multiphase import EARTH, Multiphase
from voltprint.model.network import Phasors
from voltprint.numerics.arrays import Floats

IDLE = (
    *("invcontrol", "expcontrol", "storagecontroller", "gendispatcher", "espvlcontrol"),
    *("fuse", "relay", "recloser", "monitor", "energymeter", "sensor"),
)
"""What would steer the given powers, trip on them, or only take time."""
COLLAPSE = 0.4
"""Below this share of its booked voltage the engine turns a load into an impedance, so that is no solution."""
DEAD_V = 1.0


def solve(script: Script, model: Multiphase, power_va: Phasors, level: Floats) -> Floats:
    """See ``UserModel.solve``. Each part of each load gives way to a single-phase load of its own.

    Args:
        script: Builds the circuit.
        model: What the script gives, for its loads.
        power_va: In VA, as (parts, times).
        level: The sources' voltage at each time, over the booked one.
    """
    parts = [
        (load.terminal.bus.lower(), load.terminal.conductors[start], load.terminal.conductors[end])
        for load in model.loads.values()
        for start, end in load.across
    ]
    if np.shape(power_va) != (len(parts), len(level)):
        raise ValueError(f"power_va has the shape {np.shape(power_va)}, for {len(parts)} parts and {len(level)} times")
    with engine.engine() as dss:
        engine.run(dss, script.commands)
        engine.power_flow(dss)
        booked_v = _across(dss, _ends(dss, parts))
        first = dss.Loads.Count() + 1
        commands = [f"disable {kind}.*" for kind in CUSTOMERS + IDLE] + ["set loadmult=1"]
        commands += [
            f'new load.voltprint-part-{k} phases=1 bus1="{bus}.{start}.{end}" kv={max(volts, DEAD_V) / 1e3} kw=1e-6 '
            f"kvar=0 model=1 status=fixed vlowpu={COLLAPSE / 2} vminpu={COLLAPSE} vmaxpu=10"
            for k, ((bus, start, end), volts) in enumerate(zip(parts, booked_v, strict=True))
        ]
        engine.run(dss, [(command, str(script.files.master)) for command in [*commands, engine.SOLVE]])
        ends, live = _ends(dss, parts), booked_v > DEAD_V
        sources = {source.Name(): source.PU() for source in dss.Vsources}
        kva, volts = power_va * live[:, None] / 1e3, np.full(power_va.shape, np.nan)
        choose, set_kw, set_kvar = dss.Loads.Idx, dss.Loads.kW, dss.Loads.kvar
        for time in np.flatnonzero(np.isfinite(kva).all(axis=0) & np.isfinite(level)):
            for name, per_unit in sources.items():
                dss.Vsources.Name(name)
                dss.Vsources.PU(per_unit * level[time])
            for number, drawn in enumerate(kva[:, time].tolist(), first):
                choose(number)
                set_kw(drawn.real)
                set_kvar(drawn.imag)
            if not engine.snapshot(dss) and ((solved := _across(dss, ends)) > COLLAPSE * booked_v)[live].all():
                volts[:, time] = solved
            else:
                dss.YMatrix.SolutionInitialized(False)
    return volts


def _ends(dss: engine.Engine, parts: list[tuple[str, int, int]]) -> list[list[int]]:
    numbers = engine.node_numbers(dss)
    return [[0 if part[end] == EARTH else numbers[f"{part[0]}.{part[end]}"] for part in parts] for end in (1, 2)]


def _across(dss: engine.Engine, ends: list[list[int]]) -> Floats:
    volts = engine.node_volts(dss)
    return abs(volts[ends[0]] - volts[ends[1]])
