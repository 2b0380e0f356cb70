"""Take a solved circuit out of the OpenDSS engine, conductor by conductor."""

from dataclasses import replace
from math import pi, sin
from typing import NamedTuple

import numpy as np

from voltprint.io.network import opendss_engine as engine
from voltprint.io.network.opendss_engine import Engine
from voltprint.io.network.opendss_script import Script
from voltprint.model.multiphase import EARTH, Element, Kind, Load, Multiphase, Nameplate, Terminal
from voltprint.model.network import Phasors
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, examples

METRES = {"mi": 1609.344, "kft": 304.8, "km": 1e3, "m": 1.0, "ft": 0.3048, "in": 0.0254, "cm": 0.01, "mm": 1e-3}
UNITS = ["none", *METRES]
"""By the engine's numbers."""
PASSIVE = ("vsource", "line", "transformer", "capacitor", "reactor", "autotrans", "fault", "gictransformer")
CUSTOMERS = ("load", "generator", "pvsystem", "storage", "indmach012")
UNMODELLED = ("isource", "vccs", "upfc", "vsconverter", "gicline", "gicsource")
TAP_STEP, TAP_REACH = 0.025, 0.05
"""Of a transformer whose taps the model does not describe."""
REACTANCES = ("xhl", "xht", "xlt")
SOLID_SIEMENS = 1e6
"""The engine's admittance for a neutral that is earthed through no impedance."""


class Circuit(NamedTuple):
    """A model as the engine understands it."""

    multiphase: Multiphase
    values: dict[str, dict[str, float]]
    """For each line, code and transformer, the numbers that an edit starts from, in the units of the script."""
    units: dict[str, str]
    """The unit of each line's length, which may be its code's, and the unit that each code's ohms are for."""
    frequency_hz: float


def read_circuit(script: Script, notes: list[Note]) -> Circuit:
    """Run a script's commands, solve it, and read every element as it would be when closed."""
    with engine.engine() as dss:
        engine.run(dss, script.commands)
        if why := engine.power_flow(dss):
            raise _no_solution(dss, script, why)
        return _Reader(dss, script, notes).read()


def _no_solution(dss: Engine, script: Script, why: str) -> InputError:
    """Name the control that acted last, or else the load that takes most power through the weakest supply."""
    where = ""
    if "control" in why.lower():
        events = " ".join(dss.Solution.EventLog()[-1:]).lower()
        controls = [key for key in script.history if key.startswith(("regcontrol.", "capcontrol.", "invcontrol."))]
        where = max(controls, key=lambda key: f".{key.partition('.')[2]}," in events, default="")
        why = "its controls do not settle"
    elif "converge" in why and dss.Loads.Count():
        # As impedances the loads always have a solution, in which the one that cannot be supplied sags most.
        engine.rejection(dss, "solve loadmodel=admittance controlmode=off")
        shares = {}
        for load in dss.Loads:
            drawn_kva, booked_kva = engine.phasors(dss.CktElement.Powers()).sum(), complex(load.kW(), load.kvar())
            shares[f"load.{load.Name()}"] = abs(drawn_kva / booked_kva) if drawn_kva and booked_kva else np.inf
        where = min(shares, key=shares.__getitem__, default="")
    where = where and f"; look at {script.place(where)}"
    return InputError(f"{script.files.master}: OpenDSS cannot solve it: {why}{where}", ErrorCode.NO_SOLUTION)


class _Reader:
    def __init__(self, dss: Engine, script: Script, notes: list[Note]) -> None:
        self.dss, self.script, self.notes = dss, script, notes
        self.values: dict[str, dict[str, float]] = {}
        self.units: dict[str, str] = {}
        self.buses: dict[str, str] = {}
        self.earthing: dict[str, dict[int, complex]] = {}
        self.earthed_loads: list[str] = []
        self.regulated: dict[str, int] = {}

    def read(self) -> Circuit:
        loads = [load for key in self._keys(*CUSTOMERS) if (load := self._load(key))]
        unmodelled = {
            "the current of": [self.script.names[key] for key in self._keys(*UNMODELLED)],
            "the neutral's earthing (rneut, xneut) at": self.earthed_loads,
        }
        if listed := "; ".join(f"{what} {examples(names)}" for what, names in unmodelled.items() if names):
            self._note(f"this is not modelled: {listed}", NoteCode.NOT_USED)
        for control in self.dss.RegControls:
            self.regulated[f"transformer.{control.Transformer().lower()}"] = control.TapWinding() - 1
        states = {key: self._close(key) for key in self._keys(*PASSIVE)}
        if partly := [self.script.names[key] for key, closed in states.items() if closed is None]:
            self._note(f"these are open on some phases, and used as they are: {examples(partly)}", NoteCode.ASSUMED)
        probes = self._probes()
        if why := engine.build_admittances(self.dss):
            message = f"{self.script.files.master}: with every element in service, OpenDSS says: {why}"
            raise InputError(message, ErrorCode.BAD_NETWORK)
        self.library = {name: self._ohm_per_metre(probe) for name, probe in probes.items()}
        elements = [one for key, closed in states.items() for one in self._elements(key, closed)]
        places = {self.buses[bus]: xy for bus, xy in self.script.coordinates.items() if bus in self.buses}
        multiphase = Multiphase({e.name: e for e in elements}, {x.name: x for x in loads}, places, self.library)
        return Circuit(multiphase, self.values, self.units, self.dss.Solution.Frequency())

    def _note(self, text: str, code: NoteCode) -> None:
        self.notes.append(Note(f"{self.script.files.master}: {text}.", code))

    def _keys(self, *kinds: str) -> list[str]:
        return [key for key in self.script.history if key.partition(".")[0] in kinds]

    def _number(self, name: str) -> float:
        return float(self.dss.Properties.Value(name))

    def _terminals(self) -> tuple[Terminal, ...]:
        nodes, count = list(map(int, self.dss.CktElement.NodeOrder())), self.dss.CktElement.NumConductors()
        buses = [name.partition(".")[0].lower() for name in self.dss.CktElement.BusNames()]
        spelled = [self.buses.setdefault(bus, self.script.buses.get(bus, bus)) for bus in buses]
        return tuple(Terminal(bus, tuple(nodes[k * count : (k + 1) * count])) for k, bus in enumerate(spelled))

    def _admittance(self) -> Phasors:
        values = engine.phasors(self.dss.CktElement.YPrim())
        return values.reshape(round(len(values) ** 0.5), -1).T

    def _load(self, key: str) -> Load | None:
        element, kind = self.dss.CktElement, key.partition(".")[0]
        self.dss.Circuit.SetActiveElement(key)
        if not element.Enabled() or element.IsOpen(1, 0):
            return None
        terminal, phases = self._terminals()[0], element.NumPhases()
        if kind in ("load", "generator"):
            kva = complex(self._number("kw"), self._number("kvar")) * (1 if kind == "load" else -1)
        else:
            kva = complex(engine.phasors(element.Powers()).sum())
        count = len(terminal.conductors)
        delta = self.dss.Properties.Value("conn").lower() == "delta" or count == phases
        if kind == "load" and not delta and terminal.conductors[-1] != EARTH and self._number("rneut") >= 0:
            self.earthed_loads.append(self.script.names[key])
        across = tuple((k, (k + 1) % count if delta else phases) for k in range(phases))
        return Load(self.script.names[key], terminal, across, 1e3 * kva)

    def _close(self, key: str) -> bool | None:
        """Put an element in service, and say whether it was. One that is open on only some phases is left so."""
        dss, element = self.dss, self.dss.CktElement
        dss.Circuit.SetActiveElement(key)
        closed, phases = element.Enabled(), range(1, element.NumPhases() + 1)
        opened = [end for end in range(1, element.NumTerminals() + 1) if element.IsOpen(end, 0)]
        if closed and opened and not any(all(element.IsOpen(end, k) for k in phases) for end in opened):
            return None
        if not closed:
            element.Enabled(True)
        for end in opened:
            element.Close(end, 0)
        kind, _, name = key.partition(".")
        if kind == "capacitor":
            dss.Capacitors.Name(name)
            if not any(states := dss.Capacitors.States()):
                dss.Properties.Value("states", f"[{' 1' * len(states)}]")
                return False
        if kind == "transformer":
            self._take_earthing(key)
        return closed and not opened

    def _take_earthing(self, key: str) -> None:
        """A neutral's impedance to earth becomes an element of its own, as no tap or rating changes it."""
        transformer = self.dss.Transformers
        transformer.Name(key.partition(".")[2])
        for winding in range(transformer.NumWindings()):
            transformer.Wdg(winding + 1)
            if transformer.Rneut() >= 0 and not transformer.IsDelta():
                ohm = complex(transformer.Rneut(), transformer.Xneut())
                self.earthing.setdefault(key, {})[winding] = 1 / ohm if ohm else SOLID_SIEMENS
                self.dss.Properties.Value("rneut", "-1")

    def _probes(self) -> dict[str, str]:
        """Add a line of each code and geometry, since only a line shows what the engine makes of them."""
        from opendssdirect import DSSException

        dss = self.dss
        probes: dict[str, str] = {}
        used: dict[str, set[str]] = {}
        for line in dss.Lines:
            used.setdefault(f"linecode.{line.LineCode().lower()}", set()).add(UNITS[line.Units()])
        for key in self._keys("linecode", "linegeometry"):
            kind, _, name = key.partition(".")
            try:
                if kind == "linecode":
                    dss.LineCodes.Name(name)
                    own = UNITS[dss.LineCodes.Units()]
                    units = {own} if own != "none" else used.get(key, {own})
                    self.values[key] = {"own_units": own != "none"}
                    usable = np.any(dss.LineCodes.Rmatrix()) or np.any(dss.LineCodes.Xmatrix())
                else:
                    dss.LineGeometries.Name(name)
                    units = {"m"}
                    usable = np.any(dss.LineGeometries.Zmatrix(dss.Solution.Frequency(), 1, UNITS.index("m")))
            except DSSException:
                continue
            if usable and len(units) == 1 and "none" not in units:
                unit, probe = units.pop(), f"line.voltprint-probe-{len(probes)}"
                words = f'{kind.replace("linegeo", "geo")}="{name}" length={1 / METRES[unit]!r} units={unit}'
                if not engine.rejection(dss, f"new {probe} bus1=voltprint-a bus2=voltprint-b {words}"):
                    probes[self.script.names[key]], self.units[key] = probe, unit
        return probes

    def _ohm_per_metre(self, probe: str) -> Phasors:
        self.dss.Circuit.SetActiveElement(probe)
        admittance = self._admittance()
        return -np.linalg.inv(admittance[: len(admittance) // 2, len(admittance) // 2 :])

    def _elements(self, key: str, closed: bool | None) -> list[Element]:
        self.dss.Circuit.SetActiveElement(key)
        element = Element(
            self.script.names[key], Kind.OTHER, self._terminals(), self._admittance(), closed is not False
        )
        if not np.isfinite(element.admittance).all():
            raise InputError(f"{self.script.place(key)}: its impedance is zero or not a number", ErrorCode.BAD_NETWORK)
        match key.partition(".")[0] if closed is not None else "":
            case "vsource":
                element = replace(element, kind=Kind.SOURCE, emf=self._emf(key, element.closed))
            case "line":
                element = self._line(key, element)
            case "transformer":
                kind = Kind.REGULATOR if key in self.regulated else Kind.TRANSFORMER
                element = replace(element, kind=kind, plate=self._plate(key))
            case "capacitor":
                element = replace(element, kind=Kind.CAPACITOR)
        found = [element]
        for winding, siemens in self.earthing.get(key, {}).items():
            bus, (*_, neutral) = element.terminals[winding]
            if neutral != EARTH:
                name, admittance = f"{element.name} earthing {winding + 1}", np.array([[siemens]], complex)
                found.append(Element(name, Kind.OTHER, (Terminal(bus, (neutral,)),), admittance, element.closed))
        return found

    def _emf(self, key: str, closed: bool) -> Phasors:
        phases = self.dss.CktElement.NumPhases()
        volts = 1e3 * self._number("basekv") * self._number("pu") / (2 * sin(pi / phases) if phases > 1 else 1)
        turn = {"p": -1, "n": 1, "z": 0}[self.dss.Properties.Value("sequence")[0].lower()]
        own_hz, solved_hz = self._number("frequency"), self.dss.Solution.Frequency()
        if closed and abs(own_hz - solved_hz) > 1e-3:
            raise InputError(
                f"{self.script.place(key)}: gives no voltage, as it is at {own_hz:g} Hz in a {solved_hz:g} Hz circuit; "
                f"put 'Set DefaultBaseFrequency={own_hz:g}' before 'New Circuit'",
                ErrorCode.BAD_NETWORK,
            )
        return volts * np.exp(1j * (np.radians(self._number("angle")) + turn * 2 * pi * np.arange(phases) / phases))

    def _line(self, key: str, element: Element) -> Element:
        line = self.dss.Lines
        line.Name(key.partition(".")[2])
        code = f"linegeometry.{line.Geometry()}" if line.Geometry() else f"linecode.{line.LineCode()}"
        length, unit = line.Length(), UNITS[line.Units()]
        self.units[key] = unit = self.units.get(code.lower(), unit) if unit == "none" else unit
        self.values[key] = {"length": length, "switch": line.IsSwitch(), "own_units": line.Units() > 0}
        self.values[key] |= {"r1": line.R1(), "x1": line.X1(), "r0": line.R0(), "x0": line.X0()}
        length_m = np.nan if line.IsSwitch() else length * METRES.get(unit, np.nan)
        kind = Kind.SWITCH if line.IsSwitch() or not element.closed else Kind.LINE
        conductor, count = self.script.names.get(code.lower(), ""), len(element.admittance) // 2
        ohm = self.library.get(conductor)
        # A line's own earth resistivity, or a change to its code after it was defined, sets it apart from the library.
        if not (
            ohm is not None
            and len(ohm) == count
            and abs(length_m * ohm @ element.admittance[:count, count:] + np.eye(count)).max() < 1e-4
        ):
            conductor = ""
        return replace(element, kind=kind, length_m=length_m, conductor=conductor, rating_a=line.NormAmps())

    def _plate(self, key: str) -> Nameplate:
        one, values = self.dss.Transformers, self.values.setdefault(key, {})
        one.Name(key.partition(".")[2])
        values |= dict(
            zip(REACTANCES, map(float, self.dss.Properties.Value("xscarray").strip("[] ").split()), strict=False)
        )
        rows = []
        for k in range(one.NumWindings()):
            one.Wdg(k + 1)
            rows.append((1e3 * one.kV(), one.IsDelta(), one.Tap(), one.MinTap(), one.MaxTap(), one.NumTaps()))
            values |= {f"kva{k}": one.kVA(), f"%r{k}": self._number("%r"), f"tap{k}": one.Tap()}
        volts, delta, taps, lowest, highest, counts = zip(*rows, strict=True)
        described = self._described_windings(key, len(rows))
        tapped = described | {k for k, tap in enumerate(taps) if tap != 1}
        winding = self.regulated.get(key, max(sorted(described or tapped or range(len(rows))), key=volts.__getitem__))
        tap, low, high = taps[winding], lowest[winding], highest[winding]
        step = round((high - low) / counts[winding], 12) if counts[winding] > 0 else 0.0
        if winding not in described and key not in self.regulated:
            step, low, high = TAP_STEP, 1 - TAP_REACH, 1 + TAP_REACH
        phases, reach = self.dss.CktElement.NumPhases(), (min(low, tap), max(high, tap))
        return Nameplate(values["kva0"], phases, volts, delta, tap, winding, step, reach)

    def _described_windings(self, key: str, count: int) -> set[int]:
        """Those for which the script gives the number or range of the taps, itself or through a code or a copy."""
        described: set[int] = set()
        winding, followed = 0, [key]
        while followed:
            history = self.script.history.get(key := followed.pop(), [])
            for setting in history:
                if setting.name == "wdg" and setting.value.isdigit():
                    winding = int(setting.value) - 1
                elif setting.name in ("buses", "conns", "kvs", "kvas", "taps", "%rs"):
                    winding = count - 1
                elif setting.name in ("numtaps", "mintap", "maxtap"):
                    described.add(winding)
                elif setting.name in ("like", "xfmrcode"):
                    parent = (
                        f"{key.partition('.')[0] if setting.name == 'like' else 'xfmrcode'}.{setting.value.lower()}"
                    )
                    if self.script.history[parent][0].step.order < history[0].step.order or setting.name != "like":
                        followed.append(parent)
            winding = 0
        return described & set(range(count))
