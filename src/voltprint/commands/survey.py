"""From readings and records to the cleaned LV channels that identification starts from."""

import pandas as pd

from voltprint.commands.intake import Intake
from voltprint.data.readings import Readings
from voltprint.data.records import LV_ROLES, Records
from voltprint.data.roster import roster
from voltprint.data.samples import Samples
from voltprint.data.spelling import Spelling
from voltprint.data.succession import join_replaced
from voltprint.data.wording import counted, examples
from voltprint.quality.cleaning import clean
from voltprint.quality.wiring import join_legs


def spelling_of(samples: Samples, records: Records) -> Spelling:
    return records.spelling.with_channels(samples.channel_names)


def cleaned(grid: Readings, records: Records, intake: Intake) -> Readings:
    """The LV channels mended, and the others blank."""
    intake.progress("Checking the readings", 0)
    booked = records.of(grid.keys)
    grid, joined = join_legs(grid, booked.phase.to_numpy(object))
    if len(joined):
        booked = records.of(grid.keys)
        intake.notes.append(
            f"Added up the two legs of {counted(len(joined), 'split-phase meter')}: {examples(joined)}."
        )
    grid, mended = clean(grid, booked.role.isin(LV_ROLES).to_numpy(), booked.phase.to_numpy(object))
    intake.faults += mended
    return grid


def enrol(grid: Readings, name: str, records: Records, intake: Intake) -> pd.DataFrame:
    """The roster, after joining in ``grid`` the series of replaced meters."""
    replaced = join_replaced(grid, records.installations.service_point, intake.notes)
    return roster(grid, name, records, intake.notes, intake.faults, replaced)
