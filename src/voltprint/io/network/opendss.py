"""Write a network as an OpenDSS script. No text of the user's reaches the script except through ``_spell``."""

import re
from collections.abc import Iterator
from dataclasses import replace
from math import sqrt

import numpy as np

from voltprint.io.network.exporting import (
    Names,
    Row,
    Written,
    least_ohm,
    lines_for_export,
    name_table,
    note_zero_sequence,
    per_unit_impedance,
    transformers_for_export,
    unique_names,
)
from voltprint.model.network import ACROSS, PAIRED, Network
from voltprint.model.supply import CONNECTIONS, PHASES, THREE_PHASE

LONGEST_NAME = 48
CONSTANT_POWER = "model=1 vlowpu=0.4 vminpu=0.5 vmaxpu=1.5"
"""By default a load turns into an impedance outside 0.95 to 1.05 pu."""
STIFF_WINDINGS = "kvas=[100 100 100] %rs=[0 0 0] xhl=2e-4 xht=2e-4 xlt=2e-4 %noloadloss=0 %imag=0 ppm_antifloat=0"


def write(network: Network) -> Written:
    """``Master.dss`` for a network from ``exportable``. Each source becomes three, so that its phases may differ."""
    sources = network.sources.loc[network.sources.index.repeat(len(PHASES))].reset_index(drop=True)
    network = replace(network, sources=sources.assign(channel=PHASES * len(network.sources)))
    names = unique_names(network, _spell)
    # A switch is a Line in OpenDSS. No spelled name has a hyphen, so these cannot clash with a line's.
    names["switches"] = [f"switch-{name}" for name in names["switches"]]
    script = "\n".join(_script(network, names)) + "\n"
    return Written("Master.dss", script, name_table(network, names), note_zero_sequence(network, "OpenDSS"))


def _spell(text: str) -> str:
    """OpenDSS ignores case, and gives a meaning to most punctuation."""
    return re.sub("[^a-z0-9_]", "_", text.lower())[:LONGEST_NAME] or "_"


def _script(network: Network, names: Names) -> Iterator[str]:
    buses = list(network.buses.assign(name=names["buses"]).itertuples())
    yield "! Written by Voltprint. names.csv gives the id behind each name."
    yield "Clear"
    yield f"New Circuit.voltprint bus1={buses[network.sources.bus[0]].name}"
    # DefaultBaseFrequency would outlive Clear, and change the user's next circuit.
    yield f"Set BaseFrequency={network.frequency_hz:g}"
    yield "! The circuit's own source is balanced, so one source for each phase takes its place."
    yield "Edit Vsource.source enabled=no"
    rows = {"lines": lines_for_export(network), "transformers": transformers_for_export(network)}
    for table, kind, describe in (
        ("sources", "Vsource", _source),
        ("lines", "Line", _line),
        ("transformers", "Transformer", _transformer),
        ("switches", "Line", _switch),
        ("shunts", "Reactor", _reactor),
        ("loads", "Load", _load),
    ):
        for name, row in zip(names[table], rows.get(table, network.tables[table].itertuples()), strict=True):
            if table == "shunts" and row.g_siemens == 0 and row.b_siemens < 0:
                yield f"New Capacitor.{name} {_capacitor(row, buses)}"
            else:
                yield f"New {kind}.{name} {describe(row, buses)}"
    yield f"Set VoltageBases=[{' '.join(f'{v / 1e3:.10g}' for v in sorted({*network.buses.nominal_v}))}]"
    yield "CalcVoltageBases"
    yield from (f"SetBusXY bus={bus.name} x={bus.x:.12g} y={bus.y:.12g}" for bus in buses if np.isfinite(bus.x + bus.y))
    yield "Set Tolerance=1e-7 MaxIterations=100"
    yield "Solve"


def _source(source: Row, buses: list[Row]) -> str:
    phase, bus = PHASES.index(source.channel), buses[source.bus]
    volts, degrees = (source.a_v, source.b_v, source.c_v)[phase], (0, source.b_deg, source.c_deg)[phase]
    base_v, ohm = bus.nominal_v / sqrt(3), least_ohm(bus.nominal_v)
    return (
        f"phases=1 bus1={bus.name}.{phase + 1} basekv={base_v / 1e3:.10g} pu={volts / base_v:.10g} "
        f"angle={0 - degrees * source.rotation:.10g} r1=0 r0=0 x1={ohm:.4g} x0={ohm:.4g}"
    )


def _line(line: Row, buses: list[Row]) -> str:
    start, end = buses[line.from_bus], buses[line.to_bus]
    r1, x1, r0, x0 = (ohm / line.km for ohm in (line.r_ohm, line.x_ohm, line.r0_ohm, line.x0_ohm))
    nf = 1e9 * line.farad / line.km
    rating = f" normamps={line.rating_a:.10g} emergamps={line.rating_a:.10g}" if line.rating_a > 0 else ""
    return (
        f"phases={2 if end.split_phase else 3} bus1={start.name} bus2={end.name} "
        f"r1={r1:.10g} x1={x1:.10g} r0={r0:.10g} x0={x0:.10g} c1={nf:.10g} c0={nf:.10g} "
        f"length={line.km:.10g} units={'km' if line.length_m > 0 else 'none'}{rating}{_unless(line.in_service)}"
    )


def _unless(closed: bool) -> str:
    return "" if closed else " enabled=no"


def _switch(switch: Row, buses: list[Row]) -> str:
    ohm = least_ohm(buses[switch.bus].nominal_v)
    return (
        f"phases=3 bus1={buses[switch.bus].name} bus2={buses[switch.other_bus].name} switch=yes "
        f"r1=0 x1={ohm:.4g} r0=0 x0={ohm:.4g} c1=0 c0=0 length=1{_unless(switch.closed)}"
    )


def _transformer(one: Row, buses: list[Row]) -> str:
    hv, lv = buses[one.hv_bus], buses[one.lv_bus]
    if one.phases != THREE_PHASE:
        (primary, hv_kv), (_, leg_kv) = _across(hv, one.phases), _across(lv, PHASES[0])
        return (
            f"phases=1 windings=3 buses=[{primary} {lv.name}.1.0 {lv.name}.0.2] "
            f"kvs=[{hv_kv:.10g} {leg_kv:.10g} {leg_kv:.10g}] {STIFF_WINDINGS}"
        )
    # OpenDSS has Dyn1 and Dyn11. Dyn7 and Dyn5 are those with the LV windings reversed.
    delta = f"conns=[delta wye] leadlag={'lag' if one.shift_deg % 180 == 30 else 'lead'}"
    z_pu, windings = per_unit_impedance(one), "conns=[wye wye]" if one.regulator else delta
    return (
        f"phases=3 windings=2 buses=[{hv.name} {lv.name}] "
        f"{windings} kvs=[{one.hv_v / 1e3:.10g} {one.lv_v / 1e3:.10g}] "
        f"kvas=[{one.kva:.10g} {one.kva:.10g}] taps=[{1 + one.tap_percent / 100:.10g} 1] "
        f"%loadloss={100 * z_pu.real:.10g} xhl={100 * z_pu.imag:.10g} %noloadloss=0 %imag=0 ppm_antifloat=0"
    )


def _reactor(shunt: Row, buses: list[Row]) -> str:
    """A reactor has no steps in OpenDSS, so it stands for those that are on."""
    ohm = 1 / complex(shunt.g_siemens, -shunt.b_siemens) / max(shunt.steps_on, 1)
    return f"phases=3 bus1={buses[shunt.bus].name} r={ohm.real:.10g} x={ohm.imag:.10g}{_unless(shunt.steps_on > 0)}"


def _capacitor(shunt: Row, buses: list[Row]) -> str:
    bus, steps = buses[shunt.bus], range(shunt.steps)
    kvar = " ".join(f"{-shunt.b_siemens * bus.nominal_v**2 / 1e3:.10g}" for _ in steps)
    states = " ".join(f"{step < shunt.steps_on:d}" for step in steps)
    return (
        f"phases=3 bus1={bus.name} kv={bus.nominal_v / 1e3:.10g} numsteps={shunt.steps} kvar=[{kvar}] states=[{states}]"
    )


def _load(load: Row, buses: list[Row]) -> str:
    bus = buses[load.bus]
    if load.phases == THREE_PHASE:
        place = f"phases=3 bus1={bus.name} kv={bus.nominal_v / 1e3:.10g}"
    else:
        nodes, kv = _across(bus, load.phases)
        place = f"phases=1 bus1={nodes} kv={kv:.10g}"
    return f"{place} kw={load.p_w / 1e3:.10g} kvar={load.q_var / 1e3:.10g} {CONSTANT_POWER}"


def _across(bus: Row, phases: str) -> tuple[str, float]:
    """The bus with the nodes of a phase or pair, and the rated kV across them."""
    connection = CONNECTIONS.index(phases)
    nodes = "".join(f".{phase + 1}" for sign in (1, -1) for phase in range(3) if ACROSS[connection, phase] == sign)
    between = 2 / sqrt(3) if bus.split_phase else 1
    return bus.name + nodes, bus.nominal_v / 1e3 * (between if PAIRED[connection] else 1 / sqrt(3))
