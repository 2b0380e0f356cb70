"""Match ids between two inputs, one of which has been through a spreadsheet that took them for numbers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.data.samples import Samples
from voltprint.data.wording import counted, examples


def same_but_for_zeros(ids: Iterable[str], others: Iterable[str], what: str, notes: list[str]) -> dict[str, str]:
    """For each of ``ids`` that is not in ``others``, the one there with the same number, if no third id has it."""
    ids, others = _distinct(ids), _distinct(others)
    if not any(name.isdecimal() for name in ids - others):
        return {}
    own, other = _by_number(ids), _by_number(others)
    apart = [(own[number], other[number]) for number in sorted(own.keys() & other) if not own[number] <= other[number]]
    matched = {min(mine): min(theirs) for mine, theirs in apart if len(mine) == len(theirs) == 1}
    if matched:
        first, second = min(matched.items())
        count = counted(len(matched), f"{what} id")
        notes.append(f"Matched {count} with and without leading zeros, such as {first!r} and {second!r}.")
    if unclear := sorted(name for mine, theirs in apart for name in mine - theirs - matched.keys()):
        notes.append(f"Did not match {what} {examples(unclear)}: several ids differ only in their leading zeros.")
    return matched


def rejoined(samples: Samples, recorded: Iterable[str], notes: list[str]) -> Samples:
    """One meter for an id that some files have with its zeros and some without.

    Two ids are two meters if the records list both, or if they ever give different voltages for one time.
    """
    listed = _distinct(recorded)
    pairs = [sorted(ids, key=len) for ids in _by_number(samples.meter).values() if len(ids) == 2 and not ids <= listed]
    if not (fuller := {short: long for short, long in pairs if not short.startswith("0")}):
        return samples
    both = renamed(samples.take(np.isin(samples.meter, [*fuller, *fuller.values()])), fuller)
    volts = pd.Series(both.values["voltage"]).groupby([both.channel_of, both.instant_of])
    differ = (volts.max() > volts.min()).groupby(level=0).any()
    distinct = set(both.meter[differ.index[differ]])
    if same := {short: long for short, long in fuller.items() if long not in distinct}:
        count = counted(len(same), "meter")
        notes.append(f"Joined the readings of {count} written with and without leading zeros: {examples(same)}.")
    return renamed(samples, same)


def renamed(samples: Samples, names: Mapping[str, str]) -> Samples:
    """The samples with some meters under other ids. Channels that then have one name are one."""
    if not names:
        return samples
    keys = pd.MultiIndex.from_arrays([[names.get(own, own) for own in samples.meter], samples.channel])
    position, distinct = keys.factorize(sort=True)
    meter, channel = (distinct.get_level_values(level).to_numpy(object) for level in (0, 1))
    return replace(samples, meter=meter, channel=channel, channel_of=position.astype(np.int32)[samples.channel_of])


def _distinct(ids: Iterable[str]) -> set[str]:
    return set(ids.tolist() if isinstance(ids, pd.Series) else ids)  # A series is slow to walk through.


def _by_number(ids: Iterable[str]) -> dict[str, set[str]]:
    groups = defaultdict(set)
    for name in ids:
        if name.isdecimal():
            groups[name.lstrip("0")].add(name)
    return groups
