"""The report of a reconstruction: that of an identification, and each transformer's cables."""

import pandas as pd

from voltprint.data.spelling import THREE_PHASE
from voltprint.report.columns import by_column
from voltprint.report.identification import IdentificationView, contents
from voltprint.report.pages import render, title_of

MOST_SEGMENTS = 30_000
"""In the page, those of the transformers with the highest losses first."""


def report(view: IdentificationView) -> str:
    """One page that needs no other file and no network."""
    tables, page = view.tables, contents(view)
    losses = tables["losses"].sort_values("technical_loss_kwh", ascending=False)
    ties = _ties(pd.concat([tables[name][["transformer", "tied_with"]] for name in ("losses", "segments")]))
    listed = [ties.get(name, [name])[0] for name, *_ in page["transformers"]]
    sizes = tables["segments"].transformer.value_counts()
    in_order = sizes.reindex(losses.transformer[losses.transformer.isin(listed)]).dropna()
    drawn = in_order.index[in_order.cumsum() <= MOST_SEGMENTS]
    single_phase = tables["assignments"].drop_duplicates("meter", keep=False).set_index("meter").phase
    single_phase = single_phase[single_phase != THREE_PHASE]
    segments = _of(tables["segments"], drawn).drop(columns=["x_ohm", "tied_with"])
    shown = {name: _of(tables[name], listed) for name in ("losses", "loading", "rephasing")}
    return render(
        "reconstruction.html",
        **page,
        cables={
            "segments": by_column(segments.assign(phase=segments.meter.map(single_phase).fillna(""))),
            **{name: by_column(table) for name, table in shown.items()},
            "ties": ties,
            "titles": {name: [(column, title_of(column)) for column in table][1:] for name, table in shown.items()},
        },
        trees_left_out=len(sizes) - len(drawn),
        losses=_without_blank_ties(losses),
        tied=bool(ties),
        alarms=losses[losses.alarm != ""],
        joints=tables["joints"][["meter", "channel", "transformer", "reason"]],
        plans=_without_blank_ties(tables["rephasing"].drop_duplicates("transformer")),
        rephased=len(tables["rephasing"]),
        limits=tables["impedances"].note[lambda note: note != ""].value_counts().to_dict(),
    )


def _ties(table: pd.DataFrame) -> dict[str, list[str]]:
    """For each tied transformer, all in its group. The tables hold the group under the first."""
    rows = table[table.tied_with != ""].drop_duplicates()
    groups = [[first, *others.split(", ")] for first, others in rows.itertuples(index=False)]
    return {name: group for group in groups for name in group}


def _without_blank_ties(table: pd.DataFrame) -> pd.DataFrame:
    """With ``tied_with`` beside the transformer, or left out if it says nothing."""
    rest = table.drop(columns="tied_with")
    if (table.tied_with != "").any():
        rest.insert(1, "tied_with", table.tied_with)
    return rest


def _of(table: pd.DataFrame, transformers: pd.Index | list[str]) -> pd.DataFrame:
    return table[table.transformer.isin(transformers)]
