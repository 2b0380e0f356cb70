"""Technical losses in the cables, and the energy that neither they nor the meters explain."""

from collections.abc import Callable
from dataclasses import dataclass
from math import hypot

import numpy as np

from voltprint.impedance.lv_fit import Fitted
from voltprint.impedance.lv_flow import Demand, losses_w, lv_power_flow
from voltprint.model.network import Area, Circuit
from voltprint.numerics.arrays import TINY, Floats, Ints, mean_or_zero

GAIN_ERROR = 0.007
LOSS_ERROR = 0.15
GAP_ERROR = 0.5
"""Standard deviations: of a meter's energy, of the losses, and of the energy in a meter's gaps."""
UNHEARD_ERROR = 0.3
"""The further error in fitted losses, for each unit of the share of channels that have no voltage."""
TRUNK_ERROR = 0.5
"""And where no head reads the voltage, for the cable above the first junction that all meters share."""
DROP_ERROR = (0.2, 0.6)
"""Of losses from voltage drops: the method's own, and that of letting one channel stand for all the others."""
FEWEST_DROPS, FEWEST_READINGS = 3, 24
TYPICAL = {"mains": (0.015, 0.01), "services": (0.006, 0.005)}
"""The share of the customers' energy that LV cables are taken to lose where nothing shows it, and its spread.

A single-phase transformer has little but service cables.
"""


@dataclass(frozen=True)
class Losses:
    """The cables' mean loss, its standard error, and what it was worked out from."""

    watts: float = np.nan
    error_w: float = 0
    basis: str = ""


def fitted_losses(area: Area, load: Demand, fitted: Fitted) -> Losses:
    """The sum of I²R over the fitted cables."""
    watts = mean_losses_w(fitted.circuit, area.drawn, fitted.source_v, load.power_va)
    errors = LOSS_ERROR, UNHEARD_ERROR * np.mean(~area.heard), TRUNK_ERROR * (not load.headed[area.phase].any())
    return Losses(watts, watts * hypot(*errors), "cables")


def estimated_losses(area: Area, load: Demand) -> Losses:
    """With no model of the cables. All that they lose is each customer's current times its drop from the head."""
    power = load.power_va[0]
    gross = np.abs(power).mean(axis=1)
    enough = np.sum(~np.isnan(area.voltage_v), axis=1) >= FEWEST_READINGS
    rows = np.flatnonzero(enough & load.headed[area.phase] & (gross > 0))
    share, spread = TYPICAL["services" if area.single_phase else "mains"]
    typical = Losses(share * float(gross.sum()), spread * float(gross.sum()), "typical share")
    if len(rows) < min(FEWEST_DROPS, len(gross)):
        return typical
    lost = sum(_lost_w(area, load, row) for row in rows.tolist())
    watts = float(lost * gross.sum() / (gross[rows].sum() + TINY))
    error = watts * hypot(DROP_ERROR[0], DROP_ERROR[1] * np.sqrt(1 / len(rows) - 1 / len(gross)))
    return Losses(watts, error, "voltage drops") if watts > 0 else typical


def _lost_w(area: Area, load: Demand, row: int) -> float:
    """One channel's current times its drop. A drop that remains at no load is the meters' error, and is left out."""
    power, drop = load.power_va[0], load.source_v[area.phase[row]] - area.voltage_v[row]
    seen = ~np.isnan(drop)
    causes = np.stack([np.ones(len(drop)), power[row], (area.drawn == area.drawn[row]) @ power, power.sum(axis=0)])
    offset = np.linalg.lstsq(causes[:, seen].T, drop[seen], rcond=1e-9)[0][0]
    current = power[row] / load.source_v[area.phase[row]]
    return _with_peaks(lambda amps, volts: amps * volts, current[seen], drop[seen] - offset)


def mean_losses_w(circuit: Circuit, drawn: Ints, source_v: Floats, power_va: Floats) -> float:
    """The cables' mean loss in watts. The arguments are those of ``lv_power_flow``."""
    return _with_peaks(
        lambda v, va: losses_w(circuit, lv_power_flow(circuit, drawn, v, va, sweeps=2)), source_v, power_va
    )


def _with_peaks(losses: Callable[[Floats, Floats], Floats], *series: Floats) -> float:
    """A mean over an interval hides peaks, and so losses. What averaging over two intervals hides is added back."""
    read, averaged = losses(*series).mean(), losses(*((x[..., :-1:2] + x[..., 1::2]) / 2 for x in series)).mean()
    return float(read + 0.7 * max(read - averaged, 0))


@dataclass(frozen=True)
class Energy:
    """What each channel counted, as mean watts."""

    net: Floats
    variance: Floats

    @staticmethod
    def of(power_w: Floats) -> "Energy":
        """From each channel's watts, of shape (channels, times), with NaN in gaps."""
        seen = ~np.isnan(power_w)
        net, gross = mean_or_zero(power_w, 1), mean_or_zero(np.abs(power_w), 1)
        return Energy(net, (GAIN_ERROR * gross) ** 2 + (GAP_ERROR * gross * (1 - seen.mean(axis=1))) ** 2)


def unexplained_w(energy: Energy, head: Floats, customers: Floats, losses: Losses) -> tuple[float, float]:
    """The head's power less the customers' and the losses, and its standard error. The arrays weigh the channels."""
    # A head's three channels share their error.
    variance = (head @ np.sqrt(energy.variance)) ** 2 + customers**2 @ energy.variance + losses.error_w**2
    return float((head - customers) @ energy.net - np.nan_to_num(losses.watts)), float(np.sqrt(variance))
