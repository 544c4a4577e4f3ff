"""A clip's line in a NeMo manifest, and the pitch statistics that go with the manifest."""

from pathlib import Path
from typing import Any

from speechbuild import Export
from speechbuild_exports.json_files import write_json
from speechbuild_exports.speakers import number_speakers

PITCH_STATS = "statistics/pitch_stats.json"
# NeMo would cut or look for the audio by these.
_RESERVED = ("audio_filepath", "audio_filename", "shard_id", "offset", "sampling_rate")


class NemoEntries:
    """Makes the entries of one export. `reserved` has more keys that a field may not have."""

    def __init__(self, export: Export, reserved: tuple[str, ...] = ()) -> None:
        self._export = export
        self._reserved = _RESERVED + reserved
        self._speaker_name_key = export.unused_name("speaker_name")
        self.speaker_numbers = number_speakers(export.dataset)

    def entry(self, scalars: dict[str, Any]) -> dict[str, Any]:
        """Return a sample's fields as a NeMo manifest has them."""
        entry = {"sampling_rate": scalars["sample_rate"]}
        for name, value in scalars.items():
            entry[self._export.field_name(name, self._reserved)] = value
        entry["speaker"] = self.speaker_numbers[scalars["speaker"] or ""]
        entry[self._speaker_name_key] = scalars["speaker"]
        # A table's cell is text, and NeMo takes any text as a reason to skip the row.
        if str(entry.get("_skipme")).lower() in ("false", "0"):
            entry["_skipme"] = False
        if entry.get("_skipme"):
            self._export.note("with `use_lhotse`, NeMo skips the rows that have `_skipme`")
        return entry

    def renumber_pitch_stats(self, folder: Path) -> None:
        """Put any pitch statistics under the numbers that the manifests give the speakers."""
        if not (folder / PITCH_STATS).exists():
            return
        pitch = self._export.dataset.info["statistics"]["pitch"]
        moments = {
            str(number): pitch["speakers"][name]
            for name, number in self.speaker_numbers.items()
            if name in pitch["speakers"]
        }
        stats = {
            key: {"pitch_mean": each["mean"], "pitch_std": each["std"]}
            for key, each in (moments | {"default": pitch}).items()
        }
        write_json(folder / PITCH_STATS, stats)
