"""Carry out a re-phasing plan before the record starts."""

from collections.abc import Mapping

from voltprint.data.errors import InputError
from voltprint.simulate.changes.events import Change, Event, apply_event
from voltprint.simulate.grid import Grid, phases_like


def rephase(grid: Grid, phases: Mapping[str, str]) -> Grid:
    """The grid with each of these single-phase meters on its given phase."""
    homes = grid.channels[grid.channels["channel"] == ""].set_index("meter")
    feeding = homes["transformer"].map(grid.transformers.set_index("transformer")["phase"])
    for meter, phase in phases.items():
        if meter not in homes.index:
            raise InputError(f"Cannot re-phase {meter!r}: the town has no single-phase home of that name")
        offered = phases_like(homes["phase"][meter]) if feeding[meter] == "ABC" else (feeding[meter],)
        if phase not in offered:
            raise InputError(f"Cannot put {meter} on phase {phase!r}: its transformer has {', '.join(offered)}")
        grid = apply_event(grid, Event(Change.PHASE_MOVE, meter, 0, to_phase=phase))
    return grid
