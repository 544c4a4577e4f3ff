"""`export --to nemo`, laid out as by NeMo's convert_to_tarred_audio_dataset.py."""

import io
import tarfile
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from speechbuild import DatasetReader, Export, Exporter, RecipeError
from speechbuild_exports.json_files import json_line
from speechbuild_exports.nemo_entries import NemoEntries

_BUCKETS = 30


class Nemo(Exporter):
    """A tarred dataset for NeMo, in a folder for each split."""

    name = "nemo"

    def prepare(self, export: Export) -> None:
        dataset = export.dataset
        if "audio" not in export.stored_fields:
            raise RecipeError(
                f"NeMo needs audio, which {dataset.path} does not ship. Add it to `shards.fields`."
            )
        left_out = [name for name in export.stored_fields if name != "audio"]
        if left_out:
            export.note(f"NeMo's tars hold audio alone, so not {', '.join(left_out)}")
        self._entries = NemoEntries(export)

    def write(self, export: Export, folder: Path) -> None:
        for split in export.dataset.info["splits"]:
            self._write_split(export, folder / split, export.parts(split))
        self._entries.renumber_pitch_stats(folder)

    def _write_split(self, export: Export, folder: Path, parts: list[list[int]]) -> None:
        (folder / "sharded_manifests").mkdir(parents=True)
        with open(folder / "tarred_audio_manifest.json", "wb") as whole_manifest:
            for number, rows in enumerate(parts):
                manifest = self._write_tar(export, folder / f"audio_{number}.tar", number, rows)
                (folder / f"sharded_manifests/manifest_{number}.json").write_bytes(manifest)
                whole_manifest.write(manifest)
        (folder / "metadata.yaml").write_text(yaml.safe_dump(_metadata(export.dataset, parts)))

    def _write_tar(self, export: Export, path: Path, number: int, rows: list[int]) -> bytes:
        """Write the audio of these rows, and return the content of the tar's manifest."""
        lines = []
        with tarfile.open(path, "w") as tar:
            for sample in export.samples(rows, ["audio"], decode_audio=False):
                flac = sample.pop("audio")
                member = tarfile.TarInfo(f"{sample['key']}.flac")
                member.size = len(flac)
                tar.addfile(member, io.BytesIO(flac))
                entry = {"audio_filepath": member.name, "shard_id": number}
                lines.append(json_line(entry | self._entries.entry(sample)))
        return b"".join(lines)


def _metadata(dataset: DatasetReader, parts: list[list[int]]) -> dict[str, Any]:
    """Return a split's metadata.yaml. Its buckets hold equal amounts of audio, as NeMo's do."""
    durations = np.sort(dataset.index["duration"].to_numpy()[np.concatenate(parts)])
    totals = np.cumsum(durations)
    quantiles = totals[-1] * np.arange(1, _BUCKETS) / _BUCKETS
    edges = np.unique(durations[np.searchsorted(totals, quantiles)])
    return {
        "version": 0,
        "num_samples_per_shard": len(parts[-1]),
        "is_concatenated_manifest": False,
        "history": [],
        "dataset_config": {
            "num_shards": len(parts),
            "shuffle": True,
            "min_duration": float(durations[0]),
            "max_duration": float(durations[-1]),
            "sort_in_shards": False,
            "shard_manifests": True,
            "use_lhotse": True,
            "use_bucketing": True,
            "num_buckets": len(edges) + 1,
            "bucket_duration_bins": edges.tolist(),
        },
    }
