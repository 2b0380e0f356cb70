"""A calibrated network: all that ``predict``, ``export`` and a later update need."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voltprint.impedance.mv_flow import mv_power_flow
from voltprint.impedance.mv_model import Fitted
from voltprint.model.feeders import Calibrated, Peak, calibrated, feeders_of
from voltprint.model.holidays import Holidays
from voltprint.model.network import Feeder, Measurements, Network
from voltprint.model.notes import ErrorCode, InputError, examples
from voltprint.model.records import Installations
from voltprint.preprocess.feeder_meters import Metering


@dataclass(frozen=True)
class FeederModel:
    """One feeder's calibration."""

    feeder: Feeder
    """As booked."""
    metering: Metering
    fitted: Fitted
    peak: Peak
    """What ``export`` loads the feeder with."""

    @property
    def calibrated(self) -> Calibrated:
        """What this changes in the network."""
        feeder, peak, value = self.feeder, self.peak, self.fitted.estimates.value
        state = peak.zone_v[:, None], peak.power_va[..., None], None, peak.steps_on[:, None]
        ratio = peak.zone_v[1:] / mv_power_flow(feeder, value[..., None], *state).voltage[list(feeder.regulators), 0]
        return Calibrated(feeder, value, self.fitted.taps.last, self.metering.meter, peak, ratio)


@dataclass(frozen=True)
class NetworkModel:
    """The books, and the calibration of each of their feeders that had readings."""

    books: Network
    feeders: tuple[FeederModel, ...]
    holidays: Holidays
    method: str
    start: pd.Timestamp
    """With ``end``, the period of all the readings behind it."""
    end: pd.Timestamp
    installations: Installations
    channel_names: dict[str, str]
    """How the user writes L1, L2 and L3."""

    @property
    def network(self) -> Network:
        """The books with the estimates, the last taps, the meters and the peak's loads written in."""
        return calibrated(self.books, [one.calibrated for one in self.feeders])

    def on_same_clock(self, measurements: Measurements, name: str) -> Measurements:
        """New readings in the calibration's time zone, so that hours of the day and tap changes line up."""
        times, zone = measurements.times, self.end.tz
        if (times.tz is None) != (zone is None):
            has, had = ("no", "did") if times.tz is None else ("a", "did not")
            cause = f"its timestamps have {has} time zone, but those of the calibration {had}"
            raise InputError(f"{name}: {cause}", ErrorCode.WRONG_RESULT)
        return measurements if zone is None else replace(measurements, times=times.tz_convert(zone))

    def check_update(self, books: Network, method: str, regimes: bool | None, name: str) -> None:
        """Refuse to carry this calibration on with another method or another network."""
        old, new = _books(self.books), _books(books)
        changed = sorted({*old} ^ {*new}) or [one for one in old if not np.allclose(old[one], new[one], 1e-6, 0)]
        if method != self.method:
            cause = f"was made with method {self.method!r}, so method {method!r} cannot update it"
        elif regimes is not None and any(regimes != (one.fitted.regimes is not None) for one in self.feeders):
            cause = f"was made {'without' if regimes else 'with'} regimes, and an update keeps that"
        elif changed:
            cause = f"was made with a different network, at {examples(changed)}; calibrate afresh"
        else:
            return
        raise InputError(f"{name}: {cause}", ErrorCode.WRONG_RESULT)

    def check_later(self, part: FeederModel, later: Measurements, name: str) -> None:
        """Refuse anything but later readings of the same meters."""
        if moved := {*enumerate(part.metering.meter)} ^ {*enumerate(later.meter)}:
            meters = examples(sorted({meter for _, meter in moved if meter}))
            cause = f"was made with different meters, at {meters}; calibrate afresh"
        elif later.times[0] <= self.end:
            cause = (
                f"already holds readings up to {self.end}, and the new ones start at {later.times[0]}; "
                "give only later readings, so that none counts twice"
            )
        else:
            return
        raise InputError(f"{name}: {cause}", ErrorCode.WRONG_RESULT)


def _books(network: Network) -> dict[str, list[float]]:
    """Each element's place and booked values."""
    books: dict[str, list[float]] = {}
    for feeder in feeders_of(network):
        plates = np.stack([feeder.kva, feeder.hv_v, feeder.lv_v, feeder.tap_percent, feeder.tap_step_percent])
        branches = np.arange(len(feeder.name))
        joined = [feeder.rings.get(branch, branch) for branch in branches.tolist()]
        values = np.vstack(
            [branches, feeder.parent, joined, feeder.booked, np.pad(plates, ((0, 0), (feeder.lines, 0)))]
        )
        books |= dict(zip(feeder.name, values.T.tolist(), strict=True))
    return books
