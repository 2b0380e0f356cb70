"""Which changes to make."""

from dataclasses import dataclass

from voltprint.simulate.checks import CheckedSpec, Count


@dataclass(frozen=True, kw_only=True)
class Changes(CheckedSpec):
    """How many of each change happen during the record. No home is drawn twice, and the records never follow."""

    phase_moves: Count = 0
    transformer_moves: Count = 0
    feeder_transfers: Count = 0
    new_pv_systems: Count = 0
    tap_changes: Count = 0
    loosened_joints: Count = 0
    mv_transfers: Count = 0
