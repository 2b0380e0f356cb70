"""An invented OpenDSS model, written as a planner would keep it, for trying Voltprint and for its tests."""

import os
from collections import defaultdict
from math import dist
from pathlib import Path

import numpy as np

from voltprint.model.notes import ErrorCode, InputError
from voltprint.simulate.draws import streams

MASTER = """\
! Millbrook, an invented 12.47 kV feeder. Its north and south branches meet at an open tie.
Clear
New Circuit.Millbrook bus1=Sub basekv=12.47 pu=1.02
~ r1=0.15 x1=0.9 r0=0.3 x0=1.4  ! the supply, as seen from the busbar

Redirect LineCodes.dss
Redirect MV.dss
Redirect Transformers.dss
Redirect LV.dss
Redirect Loads.dss

Set VoltageBases=[12.47 0.416 0.208]
CalcVoltageBases
BusCoords BusCoords.csv
Solve
"""
CODES = {
    "MV lines": [("AAC_120", 3, 0.27, 0.36, 330), ("ACSR_50", 3, 0.62, 0.4, 200), ("ACSR_25_1ph", 1, 1.45, 0.85, 130)],
    "LV mains": [("ABC_120", 3, 0.253, 0.08, 260), ("ABC_70", 3, 0.443, 0.085, 190), ("ABC_50", 3, 0.641, 0.09, 150)],
    "Services. A single-phase code holds the whole loop": [
        ("Duplex_16", 1, 3.82, 0.19, 80),
        ("Duplex_25", 1, 2.4, 0.18, 105),
        ("Triplex_35", 2, 0.868, 0.09, 125),
        ("Quad_25", 3, 1.2, 0.09, 95),
    ],
}
"""By heading: the name, phases, R and X in Ω/km, and rating in A."""
SITES = 4
"""The three-phase transformers on each branch."""
SITE_M, POLE_M = 900, 45
POLES, HOMES_PER_POLE = 4, 2
POLE_TRANSFORMERS, HOMES_PER_POLE_TRANSFORMER = 4, 5


def example_model(seed: int = 0) -> dict[str, str]:
    """The example's files by name, with `Master.dss` first. The seed draws its lengths, phases, sizes and taps."""
    return _Author(streams(seed, 1)[0]).files()


def write_example_model(folder: str | os.PathLike[str], seed: int = 0) -> Path:
    """Write a small OpenDSS model with 148 loads, and return the path of its master file.

    It has a 12.47 kV feeder with switches and an open tie, eight three-phase transformers with LV mains, and a
    single-phase lateral with four pole transformers, the last of them centre-tapped.

    Args:
        folder: It is made if need be. No file in it is replaced by one that differs.
        seed: Draws the lengths, phases, sizes and taps.
    """
    files = {Path(folder) / name: text.encode() for name, text in example_model(seed).items()}
    for path, data in files.items():
        if path.exists() and path.read_bytes() != data:
            raise InputError(f"{path}: is there already; choose another folder", ErrorCode.WOULD_OVERWRITE)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, data in files.items():
        path.write_bytes(data)
    return next(iter(files))


class _Author:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.homes = rng, 0
        self.lines: dict[str, list[str]] = defaultdict(list)
        self.places = {"Sub": (0.0, 0.0)}

    def files(self) -> dict[str, str]:
        self._library()
        self._branch("N", 1, 0)
        self._branch("S", -1, SITES)
        self.lines["MV"] += ["", "! The tie, in its normal state"]
        self._bus("Tie", f"N{SITES}", 200, -60)
        self._line("MV", "N_Tie", f"N{SITES}", "Tie", "ACSR_50")
        self.lines["MV"] += [f"New Line.SW_Tie bus1=Tie bus2=S{SITES} switch=yes", "Open Line.SW_Tie 1"]
        self._lateral("N2", 2)
        files = {f"{name}.dss": "\n".join(lines).strip() + "\n" for name, lines in self.lines.items()}
        coordinates = "".join(f"{bus}, {x:.1f}, {y:.1f}\n" for bus, (x, y) in self.places.items())
        return {"Master.dss": MASTER, **files, "BusCoords.csv": coordinates}

    def _library(self) -> None:
        for heading, codes in CODES.items():
            self.lines["LineCodes"] += ["", f"! {heading}"]
            for name, phases, r, x, amps in codes:
                ohms = f"r1={r} x1={x} r0={(phases + 1) * r:.4g} x0={(phases + 1) * x:.4g} c1=0 c0=0"
                ohms = f"rmatrix=[{r}] xmatrix=[{x}] cmatrix=[0]" if phases == 1 else ohms
                self.lines["LineCodes"].append(f"New LineCode.{name} nphases={phases} units=km {ohms} normamps={amps}")

    def _bus(self, name: str, start: str, east_m: float, north_m: float) -> None:
        """Place a bus about so far from another."""
        (x, y), (east, north) = self.places[start], self.rng.uniform(0.8, 1.2, 2)
        self.places[name] = x + east * east_m, y + north * north_m

    def _line(self, file: str, name: str, start: str, end: str, code: str, nodes: str = "") -> None:
        metres = 1.05 * dist(self.places[start], self.places[end])
        length = f"{metres / 1e3:.3f} units=km" if file == "MV" else f"{metres:.0f} units=m"
        self.lines[file].append(
            f"New Line.{name} bus1={start}{nodes} bus2={end}{nodes} linecode={code} length={length}"
        )

    def _branch(self, letter: str, side: int, before: int) -> None:
        self.lines["MV"] += ["", f"! {'North' if side > 0 else 'South'} branch"]
        last = "Sub"
        for site in range(1, SITES + 1):
            bus = f"{letter}{site}"
            if site > 2:
                self._bus(f"{last}s", last, 3, 0)
                self.lines["MV"].append(f"New Line.SW_{last} bus1={last} bus2={last}s switch=yes")
                last = f"{last}s"
            self._bus(bus, last, SITE_M, side * 190 * (site == 1))
            self._line("MV", f"L_{bus}", last, bus, "AAC_120" if site < 3 else "ACSR_50")
            self._substation(f"T{before + site}", bus, side)
            last = bus

    def _substation(self, name: str, bus: str, side: int) -> None:
        kva, tap = self.rng.choice([50, 100, 160]), self.rng.choice([0.975, 1, 1, 1.025])
        self.lines["Transformers"] += [
            f"New Transformer.{name} phases=3 buses=[{bus} {name}_LV] conns=[delta wye] kvs=[12.47 0.416]",
            f"~ kvas=[{kva} {kva}] xhl=3.7 %loadloss=1.5 %noloadloss=0.2",
            f"~ wdg=1 tap={tap:g} mintap=0.95 maxtap=1.05 numtaps=4",
        ]
        self._bus(f"{name}_LV", bus, 0, 2)
        for file in ("LV", "Loads"):
            self.lines[file] += ["", f"! {name}"]
        for main, (east, north) in {"a": (POLE_M, 0), "b": (0, -side * POLE_M)}.items():
            last = f"{name}_LV"
            for k in range(1, POLES + 1):
                pole = f"{name}_{main}{k}"
                self._bus(pole, last, east, north)
                self._line("LV", f"M_{pole}", last, pole, "ABC_120" if k == 1 else "ABC_70")
                for _ in range(HOMES_PER_POLE):
                    phase = self.rng.integers(1, 4)
                    if self.rng.random() < 0.06:
                        self._home(pole, "Quad_25", "", "phases=3 kv=0.416", 2)
                    else:
                        self._home(pole, self.rng.choice(["Duplex_16", "Duplex_25"]), f".{phase}")
                last = pole

    def _lateral(self, last: str, phase: int) -> None:
        for file in ("MV", "Transformers", "LV", "Loads"):
            self.lines[file] += ["", "! Mill Lane, a single-phase lateral"]
        for k in range(1, POLE_TRANSFORMERS + 1):
            bus, name = f"Lane{k}", f"P{k}"
            self._bus(bus, last, 20, 160)
            self._line("MV", f"L_{bus}", last, bus, "ACSR_25_1ph", f".{phase}")
            self._bus(f"{name}_LV", bus, 1, 0)
            if k < POLE_TRANSFORMERS:
                windings = [f"~ wdg=1 bus={bus}.{phase} kv=7.2 kva=25", f"~ wdg=2 bus={name}_LV.1 kv=0.24 kva=25"]
                self.lines["Transformers"] += [f"New Transformer.{name} phases=1 xhl=2 %loadloss=1.4", *windings]
            else:
                self.lines["Transformers"] += [
                    f"New Transformer.{name} phases=1 windings=3  ! centre-tapped, 120/240 V",
                    f"~ buses=[{bus}.{phase} {name}_LV.1.0 {name}_LV.0.2] kvs=[7.2 0.12 0.12] kvas=[37.5 37.5 37.5]",
                    "~ %rs=[0.65 1.3 1.3] xhl=2.1 xht=2.1 xlt=1.4",
                ]
            for _ in range(HOMES_PER_POLE_TRANSFORMER):
                self._home(f"{name}_LV", *(("Duplex_25", ".1") if k < POLE_TRANSFORMERS else ("Triplex_35", ".1.2")))
            last = bus

    def _home(self, pole: str, code: str, nodes: str, supply: str = "phases=1 kv=0.24", size: int = 1) -> None:
        self.homes += 1
        name, angle = f"M{self.homes:03d}", self.rng.uniform(0, 2 * np.pi)
        self._bus(f"H_{name}", pole, *(self.rng.uniform(12, 30) * np.array([np.cos(angle), np.sin(angle)])))
        self._line("LV", f"S_{name}", pole, f"H_{name}", code, nodes)
        kw = size * self.rng.choice([2, 2.5, 3, 4])
        self.lines["Loads"].append(f"New Load.{name} bus1=H_{name}{nodes} {supply} kw={kw:g} pf=0.95")
