"""The utility's table of transformers, with its mistakes."""

import numpy as np
import pandas as pd

from voltprint.simulate.changes.stages import Stages
from voltprint.simulate.draws import pick_count
from voltprint.simulate.places import misplace
from voltprint.simulate.spec import TownSpec

COLUMNS = {
    "transformer": "transformer",
    "mv_feeder": "mv_feeder",
    "substation": "substation",
    "rated_kva": "kva",
    "phase": "phases",
    "x_m": "x",
    "y_m": "y",
}


def write_transformer_records(
    spec: TownSpec, stages: Stages, unrecorded: list[str], rng: np.random.Generator
) -> pd.DataFrame:
    """The known transformers as they were at the start. One that is transferred later is booked right until then."""
    first, last = stages[0].transformers, stages[max(stages)].transformers
    records = first.loc[~first["transformer"].isin(unrecorded), list(COLUMNS)].rename(columns=COLUMNS)
    staying = list(records.loc[first["mv_feeder"] == last["mv_feeder"], "transformer"])
    substation = first.groupby("mv_feeder")["substation"].first()
    for name in pick_count(rng, staying, spec.wrong_mv_feeders, "TownSpec.wrong_mv_feeders", "transformers"):
        row = records["transformer"] == name
        feeder = str(rng.choice(substation.index.difference(records.loc[row, "mv_feeder"])))
        records.loc[row, ["mv_feeder", "substation"]] = feeder, substation[feeder]
    return misplace(records.reset_index(drop=True), spec.wrong_place_share, rng)
