"""An export sets its own frequency, and leaves the user's default alone."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import opendssdirect as dss
import pytest

from voltprint import export
from voltprint.simulate import FeederSpec, simulate_feeder


@pytest.mark.parametrize(("own_hz", "default_hz"), [(60, 50), (50, 60)])
def test_the_next_circuit_keeps_its_frequency(tmp_path, own_hz, default_hz):
    spec = FeederSpec(transformers=3, days=1, future_days=0, cable_share=1, fixed_capacitors=1)
    network = replace(simulate_feeder(spec, seed=0).true_network, frequency_hz=own_hz)
    export(SimpleNamespace(model=network), "opendss").save(tmp_path)
    volts = []
    for hertz in (own_hz, default_hz):
        dss.Text.Commands(
            ["clear", f"set defaultbasefrequency={hertz}", *(tmp_path / "Master.dss").read_text("utf-8").split("\n")]
        )
        assert dss.Solution.Frequency() == own_hz
        volts.append(np.array(dss.Circuit.AllBusMagPu()))
        dss.Text.Commands(["clear", "new circuit.next"])
        assert dss.Solution.Frequency() == hertz
    assert volts[0] == pytest.approx(volts[1], rel=1e-9)
    assert volts[0].min() > 0.9
