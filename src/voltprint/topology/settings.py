"""Every constant of the default method, with its origin. Users tune none of them.

*Prior* marks a value that is only a starting point: the method learns the real one from the grid at hand.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    memory: float = 0.8
    drift_readings: int = 96
    background_edge: float = 1.1
    background_left: float = 0.75
    background_rounds: int = 5
    background_rank: int = 48
    alike: float = 0.4
    beyond_chance: float = 5.5
    crowd: int = 3
    passes: int = 3
    wrong_transformer: float = 0.05
    wrong_phase: float = 0.1
    least_wrong: float = 0.05
    prior_records: int = 30
    wrong_together: float = 0.001
    each_together: float = 0.25
    lone_tie: float = 0.3
    far_apart: float = 0.001
    wrong_lettering: float = 0.0005
    wrong_head: float = 0.005
    wrong_check: float = 1e-4
    wrong_meter: float = 1e-4
    mv_lettering: float = 0.02
    mv_misleading: float = 0.01
    mv_sharpness: float = 0.7
    mv_ridge: float = 0.1
    mv_apart: float = 6.0
    mv_lettering_among_poles: float = 0.3
    mv_caution: float = 2.0
    deserted: float = 0.2
    nearby: int = 16
    unrecorded: float = 0.05
    terminal: float = 0.015
    strays: float = 0.03
    lone_home: float = 3.0
    stray_link: float = 1e-3
    few_readings: int = 8
    candidates: int = 3
    unseen_move: float = 2e-6
    impedance_weight: float = 0.5
    disputed: float = 0.05
    record_stands: float = 0.5
    clear_break: float = 5.5
    recent_move: float = 1e-4
    left_after_break: float = 0.45
    clear_transfer: float = 5.2
    faint_break: float = 2.3
    one_cable: float = 0.65
    akin: float = 0.25
    rounds_of_breaks: int = 3
    stayed: float = 0.3
    most: float = 0.9999
    without: frozenset[str] = frozenset()


SETTINGS = Settings()
