"""Write an OpenDSS script. No text of the user's reaches it but through ``_spell``."""

import re
from collections.abc import Iterator
from math import sqrt

from voltprint.io.network.elements import (
    FREQUENCY_HZ,
    PHASES,
    Bus,
    CentreTapped,
    Element,
    Grid,
    Line,
    Load,
    Shunt,
    Source,
    Transformer,
    Written,
    unique_names,
)
from voltprint.model.network import ACROSS, PAIRED

LONGEST_NAME = 48
CONSTANT_POWER = "model=1 vlowpu=0.4 vminpu=0.5 vmaxpu=1.5"
"""By default a load turns into an impedance outside 0.95 to 1.05 pu."""
STIFF_WINDINGS = "kvas=[100 100 100] %rs=[0 0 0] xhl=2e-4 xht=2e-4 xlt=2e-4 %noloadloss=0 %imag=0 ppm_antifloat=0"


def write(grid: Grid) -> Written:
    grid = grid.with_source_for_each_phase()
    names = unique_names(grid.elements, _spell)
    return Written("Master.dss", "\n".join(_script(grid, names)) + "\n", names, [])


def _spell(text: str) -> str:
    """OpenDSS ignores case, and gives a meaning to most punctuation."""
    return re.sub("[^a-z0-9_]", "_", text.lower())[:LONGEST_NAME] or "_"


def _script(grid: Grid, names: dict[Element, str]) -> Iterator[str]:
    yield "! Written by Voltprint. names.csv gives the id behind each name."
    yield "Clear"
    yield f"Set DefaultBaseFrequency={FREQUENCY_HZ}"
    yield f"New Circuit.voltprint bus1={names[grid.sources[0].bus]}"
    yield "! The circuit's own source is balanced, so one source for each phase takes its place."
    yield "Edit Vsource.source enabled=no"
    yield from (_source(one, names) for one in grid.sources)
    yield from (_line(one, names) for one in grid.lines)
    yield from (_transformer(one, names) for one in grid.transformers)
    yield from (_centre_tapped(one, names) for one in grid.centre_tapped)
    yield from (_shunt(one, names) for one in grid.shunts)
    yield from (_load(one, names) for one in grid.loads)
    yield f"Set VoltageBases=[{' '.join(f'{v / 1e3:.10g}' for v in sorted({bus.nominal_v for bus in grid.buses}))}]"
    yield "CalcVoltageBases"
    yield "Set Tolerance=1e-7 MaxIterations=100"
    yield "Solve"


def _source(source: Source, names: dict[Element, str]) -> str:
    phase, base_v = PHASES.index(source.channel), source.bus.nominal_v / sqrt(3)
    return (
        f"New Vsource.{names[source]} phases=1 bus1={names[source.bus]}.{phase + 1} basekv={base_v / 1e3:.10g} "
        f"pu={source.phase_v[phase] / base_v:.10g} angle={0 - source.phase_deg[phase] * source.rotation:.10g} "
        f"r1=0 r0=0 x1={source.bus.least_ohm:.4g} x0={source.bus.least_ohm:.4g}"
    )


def _line(line: Line, names: dict[Element, str]) -> str:
    return (
        f"New Line.{names[line]} phases={line.end.phases} bus1={names[line.start]} bus2={names[line.end]} "
        f"r1={line.z1_ohm.real:.10g} x1={line.z1_ohm.imag:.10g} r0={line.z0_ohm.real:.10g} x0={line.z0_ohm.imag:.10g} "
        "c1=0 c0=0 length=1 units=none"
    )


def _transformer(one: Transformer, names: dict[Element, str]) -> str:
    step = one.tap_step_percent / 100
    return (
        f"New Transformer.{names[one]} phases=3 windings=2 buses=[{names[one.hv]} {names[one.lv]}] "
        f"conns=[delta wye] leadlag=lead kvs=[{one.hv_v / 1e3:.10g} {one.lv.nominal_v / 1e3:.10g}] "
        f"kvas=[{one.kva:.10g} {one.kva:.10g}] taps=[{1 + one.tap_position * step:.10g} 1] "
        f"%loadloss={100 * one.z_pu.real:.10g} xhl={100 * one.z_pu.imag:.10g} %noloadloss=0 %imag=0 ppm_antifloat=0"
    )


def _centre_tapped(one: CentreTapped, names: dict[Element, str]) -> str:
    (hv, hv_kv), (_, leg_kv), lv = _across(one.hv, one.connection, names), _across(one.lv, 0, names), names[one.lv]
    return (
        f"New Transformer.{names[one]} phases=1 windings=3 buses=[{hv} {lv}.1.0 {lv}.0.2] "
        f"kvs=[{hv_kv:.10g} {leg_kv:.10g} {leg_kv:.10g}] {STIFF_WINDINGS}"
    )


def _across(bus: Bus, connection: int, names: dict[Element, str]) -> tuple[str, float]:
    """The bus with the nodes of a connection, and that connection's rated kV."""
    nodes = "".join(f".{phase + 1}" for sign in (1, -1) for phase in range(3) if ACROSS[connection, phase] == sign)
    between = 2 / sqrt(3) if bus.phases == 2 else 1
    return names[bus] + nodes, bus.nominal_v / 1e3 * (between if PAIRED[connection] else 1 / sqrt(3))


def _shunt(shunt: Shunt, names: dict[Element, str]) -> str:
    ohm = 1 / shunt.siemens
    return f"New Reactor.{names[shunt]} phases=3 bus1={names[shunt.bus]} r={ohm.real:.10g} x={ohm.imag:.10g}"


def _load(load: Load, names: dict[Element, str]) -> str:
    kva = load.power_va / 1e3
    if load.phase is None:
        place = f"phases=3 bus1={names[load.bus]} kv={load.bus.nominal_v / 1e3:.10g}"
    else:
        nodes, kv = _across(load.bus, load.phase, names)
        place = f"phases=1 bus1={nodes} kv={kv:.10g}"
    return f"New Load.{names[load]} {place} kw={kva.real:.10g} kvar={kva.imag:.10g} {CONSTANT_POWER}"
