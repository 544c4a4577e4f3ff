"""`export --to nemo`, laid out as by NeMo's convert_to_tarred_audio_dataset.py."""

import io
import json
import tarfile
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from speechbuild import DatasetReader, Export, Exporter, RecipeError
from speechbuild_exports.json_files import write_json

# NeMo would cut or look for the audio by these.
_RESERVED = ("audio_filepath", "audio_filename", "shard_id", "offset", "sampling_rate")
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
        self._speaker_numbers = _number_speakers(dataset)
        self._speaker_name_key = export.unused_name("speaker_name")

    def write(self, export: Export, folder: Path) -> None:
        for split in export.dataset.info["splits"]:
            self._write_split(export, folder / split, export.parts(split))
        pitch_stats = folder / "statistics/pitch_stats.json"
        if pitch_stats.exists():
            write_json(pitch_stats, self._pitch_stats(export.dataset))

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
                entry |= self._manifest_entry(export, sample)
                lines.append(f"{json.dumps(entry, ensure_ascii=False)}\n".encode())
        return b"".join(lines)

    def _manifest_entry(self, export: Export, scalars: dict[str, Any]) -> dict[str, Any]:
        """Return a sample's fields as a NeMo manifest has them."""
        entry = {"sampling_rate": scalars["sample_rate"]}
        entry |= {export.field_name(name, _RESERVED): value for name, value in scalars.items()}
        entry["speaker"] = self._speaker_numbers[scalars["speaker"] or ""]
        entry[self._speaker_name_key] = scalars["speaker"]
        # A table's cell is text, and NeMo takes any text as a reason to skip the row.
        if str(entry.get("_skipme")).lower() in ("false", "0"):
            entry["_skipme"] = False
        if entry.get("_skipme"):
            export.note("with `use_lhotse`, NeMo skips the rows that have `_skipme`")
        return entry

    def _pitch_stats(self, dataset: DatasetReader) -> dict[str, dict[str, float]]:
        """Return the pitch statistics under the numbers that the manifests give the speakers."""
        pitch = dataset.info["statistics"]["pitch"]
        moments = {
            str(number): pitch["speakers"][name]
            for name, number in self._speaker_numbers.items()
            if name in pitch["speakers"]
        }
        return {
            key: {"pitch_mean": each["mean"], "pitch_std": each["std"]}
            for key, each in (moments | {"default": pitch}).items()
        }


def _number_speakers(dataset: DatasetReader) -> dict[str, int]:
    """Return the dataset's own numbers for its speakers, or else their alphabetical places."""
    for numbering in dataset.numberings.values():
        if numbering.field == "speaker":
            return numbering.numbers
    names = {name or "" for name in dataset.index["speaker"].unique().to_pylist()}
    return {name: number for number, name in enumerate(sorted(names))}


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
