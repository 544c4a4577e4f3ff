"""The script's work under `datasets.map`, which writes Arrow files.

python -m benchmarks.peers.hf_map MANIFEST OUTPUT SETTINGS_JSON
"""

import json
import sys
from pathlib import Path
from typing import Any

import datasets

from benchmarks.peers.clip_work import Settings, members_of, read_rows


def process(batch: dict[str, list[Any]], settings: Settings) -> dict[str, list[bytes]]:
    rows = (dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True))
    samples = [members_of(row, settings) for row in rows]
    return {name: [sample[name] for sample in samples] for name in samples[0]}


def main(manifest: Path, output: Path, settings: Settings) -> None:
    datasets.disable_progress_bars()
    datasets.Dataset.from_list(read_rows(manifest)).map(
        process,
        fn_kwargs={"settings": settings},
        batched=True,
        batch_size=settings["batch_size"],
        writer_batch_size=settings["batch_size"],
        num_proc=settings["processes"] if settings["processes"] > 1 else None,
        cache_file_name=str(output / "clips.arrow"),
        new_fingerprint="benchmark",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), json.loads(sys.argv[3]))
