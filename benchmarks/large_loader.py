"""The time and the memory of opening a loader on ten million rows.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.large_loader [--rows N]

The dataset is a build of 2,500 digits. Its index is repeated with other ids, texts and durations,
and its one shard is linked under thousands of names. It needs Linux.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from benchmarks.processes import Report, python, speechbuild
from benchmarks.scale import write_clips, write_recipe

ROWS_PER_SHARD, ROWS_PER_GROUP, WORKERS = 2500, 4096, 2
CASES: dict[str, dict[str, Any]] = {
    "fbank and tokens": {"fields": ["fbank", "text_tokens"]},
    "the same, sequential": {"fields": ["fbank", "text_tokens"], "access": "sequential"},
    "every field": {},
}


def enlarge(folder: Path, rows: int) -> None:
    """Make a dataset of one shard seem to have this many rows."""
    info, random = json.loads((folder / "dataset.json").read_text()), np.random.default_rng(0)
    index, (shard,) = pyarrow.parquet.read_table(folder / "index.parquet"), info["shards"]
    info["shards"] = [shard | {"name": f"train-{n:06d}.tar"} for n in range(rows // len(index))]
    for each in info["shards"][1:]:
        (folder / "shards" / each["name"]).symlink_to(shard["name"])
    with pyarrow.parquet.ParquetWriter(folder / "index.parquet", index.schema) as writer:
        for first in range(0, len(info["shards"]), 256):
            names = [each["name"] for each in info["shards"][first : first + 256]]
            table = pa.concat_tables([index] * len(names))
            digits = random.bytes(12 * len(table)).hex().encode()
            keys = pa.array(np.frombuffer(digits, "S24")).cast(pa.string())
            columns = {
                "key": keys,
                "id": pc.binary_join_element_wise("audio", keys, "/"),
                "text": pc.binary_join_element_wise(table["text"], keys, " "),
                "shard": pa.array(np.repeat(names, len(index))),
                "duration": pa.array(random.integers(16_000, 240_000, len(table)) / 16_000),
            }
            for name, column in columns.items():
                table = table.set_column(table.schema.get_field_index(name), name, column)
            writer.write_table(table, ROWS_PER_GROUP)
    (folder / "dataset.json").write_text(json.dumps(info))


def megabytes(file: str, name: str) -> float:
    line = next(each for each in Path(file).read_text().splitlines() if each.startswith(name))
    return int(line.split()[1]) * 1024 / 1e6


def open_loader(folder: Path, case: str) -> None:
    """Print what one rank takes until its first batch, and what a worker adds over 200 batches."""
    import multiprocessing

    import speechbuild.loader.loader

    imports, began = megabytes("/proc/self/status", "VmHWM"), time.perf_counter()
    data = speechbuild.open_dataset(folder, "train")
    loader = data.loader(max_duration=200, num_workers=WORKERS, rank=0, world_size=8, **CASES[case])
    opened, batches = time.perf_counter() - began, iter(loader)
    next(batches)
    found = {"opened": opened, "first": time.perf_counter() - began, "imports": imports}
    for _ in range(200):
        next(batches)
    workers = (f"/proc/{each.pid}/smaps_rollup" for each in multiprocessing.active_children())
    found["worker"] = max(megabytes(each, "Private_Dirty") for each in workers)
    print(json.dumps(found | {"peak": megabytes("/proc/self/status", "VmHWM")}))


def measure(work: Path, rows: int, report: Report) -> None:
    recipe = write_recipe(work, "digits", list(write_clips(work, range(ROWS_PER_SHARD))))
    speechbuild("build", recipe, "--set=validate=[]", "--set=report=false")
    folder = work / "digits/dataset"
    enlarge(folder, rows)
    print(f"{rows:,} rows, in an index of {(folder / 'index.parquet').stat().st_size / 1e6:.0f} MB")
    for case in CASES:
        found = python("-m", "benchmarks.large_loader", "--open", folder, case).summary
        detail = f"{found['opened']:.1f} s until the loader is made"
        report.at_most(f"{case}: seconds to the first batch", found["first"], 10, detail)
        detail = f"{found['peak']:.0f} with them; a worker adds {found['worker']:.0f}"
        report.at_most(
            f"{case}: MB above the imports", found["peak"] - found["imports"], 1000, detail
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--open", nargs=2, help=argparse.SUPPRESS)
    arguments, report = parser.parse_args(), Report()
    if arguments.open:
        open_loader(Path(arguments.open[0]), arguments.open[1])
    else:
        with TemporaryDirectory() as work:
            measure(Path(work), arguments.rows, report)
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
