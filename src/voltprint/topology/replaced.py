"""A replaced meter and its successor are one series: the method hears both records, and both get its answer."""

import pandas as pd

from voltprint.data.arrays import Ints
from voltprint.data.records import KEY
from voltprint.topology.assignments import Names, judged


def inherited(usable: pd.DataFrame, replaced: pd.DataFrame) -> pd.DataFrame:
    """The usable channels, with a predecessor's record where a new meter has none."""
    if replaced.empty:
        return usable
    record = replaced[["transformer", "own_phase"]]
    earlier = record.groupby(usable.index[_heirs(usable, replaced)]).last().reindex(usable.index, fill_value="")
    blank = (usable.transformer == "") & (usable.own_phase == "")
    return usable.assign(**{name: usable[name].mask(blank, earlier[name]) for name in record})


def with_predecessors(found: pd.DataFrame, usable: pd.DataFrame, replaced: pd.DataFrame, names: Names) -> pd.DataFrame:
    """The answers, and the same for each replaced channel, whose status is judged by its own record."""
    if replaced.empty:
        return found
    heirs = _heirs(usable, replaced)
    own, heir = found.iloc[heirs].set_axis(replaced.index), usable.iloc[heirs].set_axis(replaced.index)
    evidence = "Replaced by meter " + heir.meter + ", and judged with it. " + own.evidence
    return pd.concat([found, judged(replaced, own, names).assign(evidence=evidence)])


def _heirs(usable: pd.DataFrame, replaced: pd.DataFrame) -> Ints:
    """Where in ``usable`` each replaced channel's series goes on."""
    wanted = pd.MultiIndex.from_frame(replaced[["continued_by", "channel"]])
    return pd.MultiIndex.from_frame(usable[KEY]).get_indexer(wanted)
