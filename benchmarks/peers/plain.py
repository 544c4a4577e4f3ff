"""The script that people write: a pool of processes, each of which writes a shard.

python -m benchmarks.peers.plain MANIFEST OUTPUT SETTINGS_JSON
"""

import json
import multiprocessing
import sys
from pathlib import Path
from typing import Any

import webdataset

from benchmarks.peers.clip_work import Settings, members_of, read_rows


def write_shard(rows: list[dict[str, Any]], path: Path, settings: Settings) -> None:
    with webdataset.TarWriter(str(path), encoder=False) as shard:
        for row in rows:
            shard.write({"__key__": row["id"]} | members_of(row, settings))


def main(manifest: Path, output: Path, settings: Settings) -> None:
    rows, count = read_rows(manifest), settings["processes"]
    size = -(-len(rows) // count)
    shards = [(rows[at * size :][:size], output / f"{at}.tar", settings) for at in range(count)]
    with multiprocessing.get_context("fork").Pool(count) as pool:
        pool.starmap(write_shard, shards, chunksize=1)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), json.loads(sys.argv[3]))
