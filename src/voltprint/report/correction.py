"""What the report and the summary say of a corrected model: the proof, and the changes."""

import numpy as np
import pandas as pd

from voltprint.correction.proof import Proof
from voltprint.report.identification import IdentificationView, contents
from voltprint.report.pages import render

MOST_CHANGES = 300
"""In each of the page's two tables, the most important first."""
SHARES = np.linspace(0, 100, 101)
"""The percentiles of the channels' errors that the chart draws."""


def correction_report(view: IdentificationView, proof: Proof) -> str:
    """One page that needs no other file and no network: the proof, the changes, and then the identification."""
    changes = view.tables["model_changes"]
    models = {"The model as it was": proof.before} | ({"With the changes": proof.after} if proof.changed else {})
    solved = {name: errors for name, errors in models.items() if np.isfinite(errors.mean_v)}
    spreads = {name: np.nanpercentile(errors.by_channel_v, SHARES).round(3).tolist() for name, errors in solved.items()}
    return render(
        "correction.html",
        **contents(view),
        proof=proof,
        verdict=verdict(proof),
        solved=solved,
        spreads={"shares": SHARES.tolist(), "errors": spreads},
        kinds=change_counts(changes),
        made=changes[changes.applied].drop(columns="applied"),
        listed=changes[~changes.applied].drop(columns="applied"),
        most_changes=MOST_CHANGES,
    )


def verdict(proof: Proof) -> str:
    """Both models' errors on the held-back days, and whether the changes were kept."""
    before, after = (f"{own.mean_v:.2f} V" for own in (proof.before, proof.after))
    days = " to ".join(dict.fromkeys(f"{time:%Y-%m-%d}" for time in proof.times[[0, -1]]))
    where = f"On the held-back days ({days}), solved in {proof.tool},"
    if not np.isfinite(proof.before.mean_v):
        old = "the model as it was gives no voltage to hold against the meters"
        if proof.better:
            return f"{where} the corrected model misses the meters by {after} on average, and {old}."
        return f"Nothing was changed. {where} {old}."
    if proof.better:
        return f"{where} the model's mean error at the meters falls from {before} to {after}."
    error = f"{where} the model's mean error at the meters is {before}"
    if not proof.changed:
        return f"Nothing was changed, as no change is sure. {error}."
    tried = f"would be {after} with them" if np.isfinite(proof.after.mean_v) else "it does not solve with them"
    return f"Nothing was changed, as the changes do not make the model clearly better. {error}, and {tried}."


def change_counts(changes: pd.DataFrame) -> pd.DataFrame:
    """For each ``property`` in ``model_changes``, how many changes were ``made`` and how many only ``listed``."""
    counts = pd.DataFrame({"property": changes["property"], "made": changes.applied, "listed": ~changes.applied})
    return counts.groupby("property", sort=False, as_index=False).sum()
