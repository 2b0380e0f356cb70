"""Identify each customer's transformer and phase."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, get_args

from voltprint.commands.intake import Intake, Sources
from voltprint.commands.running import Placement, run
from voltprint.commands.solving import Job
from voltprint.data.errors import InputError
from voltprint.data.options import Method, Progress, silent
from voltprint.data.reading_options import DateOrder, Moment, ReadingOptions
from voltprint.io.sources import Source
from voltprint.results.identification import Identification
from voltprint.topology.findings import Choice

if TYPE_CHECKING:
    from voltprint.topology.paper import DCTCSettings


def identify(
    readings: Sources,
    meters: Source | None = None,
    *,
    transformer_records: Source | None = None,
    method: Method = "auto",
    transformers: int | None = None,
    settings: "DCTCSettings | None" = None,
    timezone: str | None = None,
    start: Moment | None = None,
    end: Moment | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: DateOrder | None = None,
    scheduler: str | None = None,
    work: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> Identification:
    """Find the transformer and phase of every customer channel.

    ``timezone``, ``start``, ``end``, ``columns`` and ``date_order`` say how to read the inputs, as for ``inspect``.

    Args:
        readings: Files, folders of them, or frames, with each meter's voltage, or else its energy, over time.
        meters: The records, with ``meter``, ``transformer`` and, where known, ``phase`` and ``role``.
        transformer_records: A table with ``transformer`` and any of ``mv_feeder``, ``substation``, ``kva``, ``phases``
            and coordinates.
        method: ``auto``, or ``dctc`` or one of its baselines.
        transformers: How many transformers a method other than ``auto`` looks for. By default, as many as recorded.
        settings: The network and its training, for a method other than ``auto``.
        scheduler: The address of a Dask scheduler. By default, a large run uses this machine's cores.
        work: A folder in which a large run keeps its finished parts, so that it can be resumed. By default, a
            temporary one. Dask's workers must see it.
        progress: Called with each step's name and the share of it that is done.

    Raises:
        InputError: The input or an option cannot be used.
    """
    _check_options(method, transformers, settings)
    intake = Intake(ReadingOptions(columns or {}, timezone, start, end, date_order), progress)
    job = Job(Choice(method, transformers, settings))
    return Identification(**run(readings, meters, transformer_records, job, intake, Placement(scheduler, work)))


def _check_options(method: Method, transformers: int | None, settings: "DCTCSettings | None") -> None:
    if method not in get_args(Method):
        raise InputError(f"method {method!r} is not one of {', '.join(get_args(Method))}")
    if method == "auto" and (transformers is not None or settings is not None):
        raise InputError(
            "method 'auto' takes no transformer count or settings; leave them out or choose another method"
        )
    if transformers is not None and transformers < 1:
        raise InputError(f"the number of transformers must be at least 1, not {transformers}")
