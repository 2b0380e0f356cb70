"""The MV feeders of a network, as the arrays that their power flow works on, and the way back from them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np
import pandas as pd

from voltprint.model.network import NO_ROW, PARAMETERS, Bank, Feeder, Network, by_tap, elements
from voltprint.model.notes import ErrorCode, InputError, examples
from voltprint.model.views import PHASE_V, Tree, trees
from voltprint.numerics.arrays import Bools, Floats, Ints, Texts

HIGHEST_LV_V = 1000
PLATE = ("kva", "hv_v", "lv_v", "tap_percent", "tap_step_percent")
USUAL_LOADING = 0.5
"""An MV customer has no nameplate, so its booked load is taken to be this share of a rating."""


@dataclass(frozen=True)
class Peak:
    """A feeder at the time of its highest load, with the meters' gain errors taken out."""

    at: pd.Timestamp
    zone_v: Floats
    """The voltage of the source and then of each regulator's output, line to line."""
    power_va: Floats
    """The watts and vars that leave each transformer, metered or not: (2, transformers)."""
    steps_on: Floats
    """For each of ``Feeder.banks``."""


@dataclass(frozen=True)
class Calibrated:
    """What a calibration changes in one feeder."""

    feeder: Feeder
    impedance: Floats
    """``PARAMETERS`` by branch, in ohms and siemens at these taps."""
    tap_percent: Floats
    meter: Texts
    """The id for each row of ``Measurements``, blank where there is no meter."""
    peak: Peak
    regulator_ratio: Floats
    """Each regulator's output voltage over its input at the peak."""


def energised(network: Network) -> tuple[Bools, Bools]:
    """Which lines and which transformers the sources feed at MV."""
    series = _series(network)
    walked = list(trees(network, network.sources.bus, series))
    fed = np.isin(network.node, [node for tree in walked for node in tree.feeding])
    return (
        network.switched_in("lines") & fed[network.lines.from_bus],
        network.switched_in("transformers") & fed[network.transformers.hv_bus] & ~_above_a_source(network),
    )


def feeders_of(network: Network) -> list[Feeder]:
    """What each source feeds, down to the transformers' LV terminals. A source that feeds nothing is passed over.

    Where closed lines join two sources, the later one is a generator on the earlier one's feeder.

    Raises:
        InputError: No source feeds a transformer, or a ring passes through a regulator.
    """
    series, feeders, reached = _series(network), [], set()
    for bus, tree in zip(network.sources.bus, trees(network, network.sources.bus, series), strict=True):
        if network.node[bus] not in reached:
            reached |= set(tree.feeding)
            feeders.append(_feeder(network, bus, series.iloc[tree.rows], tree))
    if not (feeders := [feeder for feeder in feeders if len(feeder.kva)]):
        cause = f"no transformer has a path to the source bus {examples(network.buses.id[network.sources.bus])}"
        raise InputError(cause, ErrorCode.BAD_NETWORK)
    return feeders


def part_of(network: Network, branches: Collection[str]) -> Feeder:
    """The feeder, or those of its outlets, that has just these branches."""
    wanted = set(branches)
    whole = next(feeder for feeder in feeders_of(network) if wanted <= set(feeder.name))
    return whole.only(np.array([name in wanted for name in whole.name]))


def feeder_of(network: Network) -> Feeder:
    """The feeder of a network that has just one."""
    [feeder] = feeders_of(network)
    return feeder


def mv_loads(network: Network) -> pd.DataFrame:
    """The loads on MV buses, with the ``name`` that each has in a feeder, where no branch may have the same."""
    loads = network.loads[network.buses.nominal_v.to_numpy()[network.loads.bus] > HIGHEST_LV_V]
    taken = loads.id.isin([*network.lines.id, *network.transformers.id]) | loads.id.duplicated()
    return loads.assign(name=loads.id.mask(taken, [f"{id_} (load {row})" for row, id_ in loads.id.items()]))


def calibrated(network: Network, parts: Iterable[Calibrated]) -> Network:
    """The network with the calibrations' values and meters written in, and with each feeder loaded as at its peak."""
    sources, lines, transformers = network.sources.copy(), network.lines.copy(), network.transformers.copy()
    shunts, customers, (own_lines, own_transformers) = network.shunts.copy(), mv_loads(network), energised(network)
    meters, loads = [elements("meters")], [elements("loads")]
    for part in parts:
        feeder, peak = part.feeder, part.peak
        ohm = part.impedance.copy()
        ohm[:, feeder.lines :] /= by_tap(part.tap_percent)
        line, row = (
            _rows(table.id[own], feeder.name) for table, own in ((lines, own_lines), (transformers, own_transformers))
        )
        lines.loc[line[line >= 0], ["r_ohm", "x_ohm"]] = ohm[:2, line >= 0].T
        regulators, row = row[list(feeder.regulators)], row[feeder.lines :]
        real = row >= 0
        transformers.loc[row[real], list(PARAMETERS)] = ohm[:, feeder.lines :][:, real].T
        transformers.loc[row[real], "tap_percent"] = part.tap_percent[real]
        transformers.loc[regulators, list(PARAMETERS)] = ohm[:, list(feeder.regulators)].T
        rated = transformers.lv_v[regulators] / transformers.hv_v[regulators]
        transformers.loc[regulators, "tap_percent"] = 100 * (rated / part.regulator_ratio - 1)
        shunts.loc[[bank.row for bank in feeder.banks], "steps_on"] = peak.steps_on.astype(int)
        own = (network.buses.id.to_numpy()[sources.bus] == feeder.bus[-1]).argmax()
        sources.loc[own, ["time", *PHASE_V]] = [peak.at.isoformat(), *[peak.zone_v[0] / sqrt(3)] * 3]
        names = feeder.name[feeder.lines :]
        at_mv = pd.Series([*customers.bus, *sources.bus], [*customers.name, *_infeed_names(network)])
        hv_bus, lv_bus = (
            np.where(real, np.r_[transformers[side], NO_ROW][row], at_mv.reindex(names, fill_value=NO_ROW))
            for side in ("hv_bus", "lv_bus")
        )
        role = ["source", *np.where(real, "head", "customer"), *["primary"] * len(row)]
        placed = {"role": role, "bus": np.r_[sources.bus[own], lv_bus, hv_bus], "transformer": np.r_[NO_ROW, row, row]}
        meters.append(elements("meters", {"id": part.meter, **placed})[part.meter != ""])
        loads.append(
            elements("loads", {"id": names, "bus": lv_bus, "p_w": peak.power_va[0], "q_var": peak.power_va[1]})
        )
    return replace(
        network,
        sources=sources[sources.time != ""].reset_index(drop=True),
        lines=lines,
        transformers=transformers,
        shunts=shunts,
        meters=pd.concat(meters, ignore_index=True),
        loads=pd.concat(loads, ignore_index=True),
    )


def _rows(ids: pd.Series, wanted: Texts) -> Ints:
    """The row of each wanted id, or ``NO_ROW``."""
    return np.r_[ids.index, NO_ROW].astype(int)[pd.Index(ids).get_indexer(wanted)]


def _above_a_source(network: Network) -> Bools:
    return np.isin(network.node[network.transformers.lv_bus], network.node[network.sources.bus])


def _regulators(network: Network) -> Bools:
    """Which transformers are switched in and feed something at MV."""
    ends = [network.lines.from_bus, network.lines.to_bus, network.transformers.hv_bus]
    onward = np.isin(network.node[network.transformers.lv_bus], network.node[np.concatenate(ends)])
    at_mv = network.transformers.lv_v.to_numpy() > HIGHEST_LV_V
    return network.switched_in("transformers") & onward & at_mv & ~_above_a_source(network)


def _series(network: Network) -> pd.DataFrame:
    """The lines and regulators that are switched in. A regulator has its ``hv_v`` and ``lv_v``."""
    lines = network.lines[network.switched_in("lines")].assign(g_siemens=0.0, b_siemens=0.0)
    regulators = network.transformers[_regulators(network)].rename(columns={"hv_bus": "from_bus", "lv_bus": "to_bus"})
    return pd.concat([lines, regulators.assign(charging_siemens=0.0)], ignore_index=True)


def _infeed_names(network: Network) -> list[str]:
    return [f"infeed at {bus}" for bus in network.buses.id[network.sources.bus]]


def _feeder(network: Network, source: int, lines: pd.DataFrame, tree: Tree) -> Feeder:
    node, nominal_v = pd.Series(network.node).map(tree.feeding), network.buses.nominal_v.to_numpy()
    fed = node.notna().to_numpy()
    own = network.switched_in("transformers") & ~_regulators(network) & ~_above_a_source(network)
    transformers = network.transformers[own & fed[network.transformers.hv_bus]]
    loads = mv_loads(network)
    infeeds = network.sources.assign(name=_infeed_names(network), p_w=np.nan, q_var=np.nan)
    loads = pd.concat([loads, infeeds[network.node[infeeds.bus] != network.node[source]]])
    # A load that is booked as zero draws nothing, but one that is not known has a meter or is an infeed.
    loads = loads[fed[loads.bus] & ((loads.p_w != 0) | (loads.q_var != 0))]
    kva = (np.hypot(loads.p_w, loads.q_var) / 1e3 / USUAL_LOADING).fillna(max(transformers.kva.sum() / 2, 1000))
    columns = {
        "id": loads.name,
        "hv_bus": loads.bus,
        "kva": kva,
        "hv_v": nominal_v[loads.bus],
        "lv_v": nominal_v[loads.bus],
    }
    transformers = pd.concat([transformers, elements("transformers", columns)]).sort_values("id")
    shunts = network.shunts[network.shunts.in_service & fed[network.shunts.bus]]
    feeder = Feeder(
        name=np.array([*lines.id, *transformers.id], object),
        parent=np.array([*tree.parent, *node[transformers.hv_bus]], int),
        booked=np.vstack([lines[list(PARAMETERS)], transformers[list(PARAMETERS)]]).T.astype(float),
        **{name: transformers[name].to_numpy() for name in PLATE},
        bus={-1: network.buses.id[source]} | dict(enumerate(network.buses.id[tree.far])),
        source_v=float(nominal_v[source]),
        rings={line: tree.feeding[far] for line, far in enumerate(tree.far) if tree.feeding[far] != line},
        regulators={line: float(nominal_v[tree.far[line]]) for line in np.flatnonzero(lines.lv_v > 0).tolist()},
        charging={line: own for line, own in enumerate(lines.charging_siemens) if own > 0},
        banks=tuple(
            Bank(one.Index, int(node[one.bus]), complex(one.g_siemens, -one.b_siemens), one.steps, one.steps_on)
            for one in shunts.itertuples()
        ),
        customers=frozenset(loads.name),
    )
    if looped := [feeder.name[line] for line in feeder.regulators if feeder.loops[:, line].any()]:
        cause = "is in a closed ring or in parallel with another, which is not modelled; open the ring in the books"
        raise InputError(f"regulator {examples(looped)} {cause}", ErrorCode.BAD_NETWORK)
    return feeder
