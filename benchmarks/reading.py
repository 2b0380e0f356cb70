"""Time the reading of long CSV files of two sizes: uv run python benchmarks/reading.py [ROWS]."""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from voltprint.io.readings.reader import read_samples

TIMES = pd.date_range("2025-03-01", periods=2000, freq="15min")
FORMS = {"plain": (",", ".", "%Y-%m-%d %H:%M:%S"), "semicolons": (";", ",", "%d.%m.%Y %H:%M")}


def write(path: Path, rows: int, form: str) -> None:
    separator, mark, spelling = FORMS[form]
    rng, times = np.random.default_rng(0), pa.array(list(TIMES.strftime(spelling)))
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
    with path.open("wb") as file:
        file.write(separator.join(["timestamp", "meter", "voltage", "p_kw\n"]).encode())
        for meter in range(rows // len(TIMES)):
            values = rng.normal(230, 3, len(TIMES)).round(1), rng.exponential(1, len(TIMES)).round(3)
            texts = [pc.replace_substring(pa.array(column).cast(pa.string()), ".", mark) for column in values]
            ids = pa.repeat(f"{meter:08}", len(TIMES))
            pyarrow.csv.write_csv(pa.table([times, ids, *texts], names=list("abcd")), file, options)


def measure(path: Path) -> tuple[float, float, float]:
    """The best of three wall and CPU times, and the peak memory in MB (as Linux counts it)."""
    runs = []
    for _ in range(3):
        wall, cpu = time.perf_counter(), time.process_time()
        read_samples([path], [])
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    return *np.min(runs, axis=0), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    base = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    print("| Form | Rows | Wall, s | CPU, s | Million rows a second | Peak MB |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for form in FORMS:
            for rows in (base, 10 * base):
                write(path := Path(folder) / "readings.csv", rows, form)
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                    wall, cpu, peak = fresh.submit(measure, path).result()
                print(f"| {form} | {rows:,} | {wall:.2f} | {cpu:.2f} | {rows / wall / 1e6:.1f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
