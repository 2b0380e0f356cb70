"""Planted failing neutrals. Their physics is held against OpenDSS in ``test_against_opendss``."""

from dataclasses import replace

import pytest

from voltprint.model.notes import InputError
from voltprint.simulate import FailingNeutral, TownSpec, simulate_town

SPEC = TownSpec(transformers=2, homes=(12, 16), days=1)


def test_a_fault_changes_only_its_own_transformer_and_only_while_it_is_on():
    sound = simulate_town(SPEC, 1)
    town = simulate_town(replace(SPEC, failing_neutrals=(FailingNeutral(ohm=3, timing="on and off"),)), 1)
    assert sound.neutrals.empty
    assert town.records.equals(sound.records)
    assert town.truth.equals(sound.truth)
    shifted = town.readings[(town.readings.voltage - sound.readings.voltage).abs() > 3]
    assert set(shifted.meter) == set(town.neutrals.meter)
    assert shifted.timestamp.min() >= town.neutrals.since[0]
    assert shifted.timestamp.nunique() < 0.9 * (SPEC.interval_ends >= town.neutrals.since[0]).sum()


def test_a_fault_that_cannot_be_planted_is_refused():
    with pytest.raises(InputError, match="place must be one of"):
        FailingNeutral(place="pole")
    with pytest.raises(InputError, match="only 0 suitable places"):
        simulate_town(replace(SPEC, three_phase_share=0, failing_neutrals=(FailingNeutral(place="service"),)))
