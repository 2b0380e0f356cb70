"""What ``correct`` needs of a utility's model, whatever tool it is for."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from voltprint.model.multiphase import Edit, Multiphase
from voltprint.model.network import Phasors
from voltprint.numerics.arrays import Floats


class Wording(NamedTuple):
    """An edit in the tool's own terms, as ``model_changes.csv`` shows it."""

    property: str
    """Such as ``bus1``, ``length``, ``xhl`` or ``tap_pos``."""
    before: str | float
    after: str | float


class UserModel(Protocol):
    """A model as its files, which are held in memory and never changed."""

    @property
    def name(self) -> str:
        """What to call it in a message."""

    @property
    def tool(self) -> str:
        """What ``solve`` runs it in, such as ``OpenDSS``."""

    @property
    def frequency_hz(self) -> float:
        """The frequency of its network."""

    @property
    def files(self) -> list[Path]:
        """Every file that was read."""

    @property
    def multiphase(self) -> Multiphase:
        """The model as the tool understands these files."""

    def wording(self, edit: Edit) -> Wording:
        """How one edit would change this model. Where it changes several numbers alike, this is the first."""

    def with_edits(self, edits: Sequence[Edit]) -> Self:
        """The model with the least change to its files that makes these edits, in order."""

    def contents(self) -> dict[str, bytes]:
        """Each of its files, by a relative path with forward slashes that stays within one folder."""

    def solve(self, power_va: Phasors, level: Floats) -> Floats:
        """Solve it in its own tool at some times, with its controls acting and its loads at constant power.

        Args:
            power_va: What each part of each load draws, in the order of ``multiphase.loads``: (parts, times). A tool
                that cannot load a load's parts apart gives them their mean.
            level: The sources' voltage at each time, over the booked one.

        Returns:
            The volts across each part, of the same shape. They are NaN at a time that does not converge.
        """
