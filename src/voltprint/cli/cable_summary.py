"""The closing summary of a reconstruction."""

from pathlib import Path

from voltprint.cli.summary import summarise
from voltprint.data.wording import counted, examples
from voltprint.results.reconstruction import Reconstruction

ESTIMATES = {"voltage drops": "the voltage drops that were seen", "typical share": "a typical share of the energy"}


def summarise_cables(result: Reconstruction, folder: Path) -> None:
    """The summary of an identification, with what was found of the cables."""
    placed, impedances = result.assignments[result.assignments.feeder != ""], result.impedances
    feeders = len(placed[["transformer", "feeder"]].drop_duplicates())
    lines = [
        f"{counted(feeders, 'feeder')} on {counted(placed.transformer.nunique(), 'transformer')}; "
        f"loop resistance for {counted(int(impedances.loop_r_ohm.count()), 'channel')}."
    ]
    lines += [
        f"  {counted(count, 'channel')}: {note}" for note, count in impedances.note.value_counts().items() if note
    ]
    losses = result.losses.dropna(subset="technical_loss_kwh")
    if len(losses):
        lines.append(f"The cables lost {losses.technical_loss_kwh.sum():,.0f} kWh in this period.")
    lines += [
        f"  On {counted(count, 'transformer')} that is an estimate from {ESTIMATES[basis]}."
        for basis, count in losses.loss_from.value_counts().items()
        if basis in ESTIMATES
    ]
    if len(result.rephasing):
        saved = result.rephasing.drop_duplicates("transformer").plan_saves_kwh.sum()
        lines.append(
            f"Moving {counted(len(result.rephasing), 'customer')} to another phase would save {saved:,.1f} kWh."
        )
    if len(alarms := result.losses.transformer[result.losses.alarm != ""]):
        lines.append(f"Unexplained energy on {counted(len(alarms), 'transformer')}: {examples(alarms)}.")
    if len(result.joints):
        lines.append(f"Possible loose joints at {examples(result.joints.meter.unique())}.")
    summarise(result, folder, lines)
