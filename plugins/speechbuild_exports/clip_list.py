"""What the exports of audio files and lists share. A subclass writes one trainer's lists."""

import hashlib
import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
from xxhash import xxh3_64, xxh3_128_hexdigest

from speechbuild import DatasetError, Drop, Export, Exporter, RecipeError
from speechbuild_exports.clips import Clip, convert, name_files, one_line
from speechbuild_exports.json_files import write_json_lines

SampleRate = Annotated[int, Field(ge=1000, le=384_000)]
#: The clips of each list, by the name of its split.
Lists = dict[str, list[Clip]]

#: Has what the lists cannot hold, such as ids and speakers. The source `export` reads it.
_CLIPS = ".speechbuild-clips.jsonl"


class ClipList(Exporter):
    """Writes a file for each clip, and has the subclass list the files of each split."""

    #: Raise this when `convert` gives other files.
    version = 1
    #: Whether the trainer learns to speak. Each clip then needs a text, and all the training splits
    #: go into one list, `train`.
    is_for_tts: ClassVar[bool] = False
    extension: ClassVar[str] = "wav"

    def rate(self) -> int | None:
        """Return the rate of the files, or None to keep each clip's own."""
        return None

    def folder_of(self, split: str) -> str:
        """Return the folder for a split's audio."""
        return "wavs"

    def arrays(self) -> list[str]:
        """Return the arrays that `adapt` and `write_beside` need."""
        return []

    def adapt(self, export: Export, clip: Clip, sample: dict[str, Any]) -> None:
        """Change the clip's text to suit the list. Raise Drop if the trainer cannot take it."""

    def write_beside(
        self, export: Export, folder: Path, clip: Clip, sample: dict[str, Any]
    ) -> None:
        """Write any files that a clip has beside its audio."""

    def write_list(self, export: Export, folder: Path, split: str, clips: list[Clip]) -> list[Path]:
        """Write one split's list, and return its files. The clips are in a fixed random order."""
        raise NotImplementedError

    def prepare(self, export: Export) -> None:
        dataset = export.dataset
        if "audio" not in export.stored_fields:
            raise RecipeError(
                f"--to {self.name} needs audio, which {dataset.path} does not ship. Add it to "
                "`shards.fields`."
            )
        if not str(export.output).isprintable():
            raise RecipeError(f"a list cannot hold the path {str(export.output)!r}")
        self._has_text = any(dataset.index["text"].unique().to_pylist())
        if self.is_for_tts and not self._has_text:
            raise RecipeError(
                f"--to {self.name} needs a text for each clip, and {dataset.path} has none. Add "
                "the step `transcribe` to the recipe."
            )
        if self.is_for_tts and not export.training_splits:
            raise RecipeError(f"{dataset.path} is all held out, so there is nothing to train on")
        if self.is_for_tts and "metadata" in dataset.info["splits"]:
            raise RecipeError(f"--to {self.name} has no list for a split 'metadata'. Rename it.")
        self._note_upsampling(export)

    def write(self, export: Export, folder: Path) -> None:
        self._lists = self._write_clips(export, folder)
        if not self._lists or (self.is_for_tts and "train" not in self._lists):
            first = export.left_out[0]
            raise DatasetError(
                f"--to {self.name} can take none of the clips for training. {first['id']} is "
                f"{first['reason']}: {first['detail']}"
            )
        checksums = {}
        for split, clips in self._lists.items():
            for file in self.write_list(export, folder, split, clips):
                name = str(file.relative_to(folder))
                checksums[name] = hashlib.sha256(file.read_bytes()).hexdigest()
        clips = [clip for each in self._lists.values() for clip in each]
        records = ({"audio": clip.path, "fields": clip.fields} for clip in clips)
        write_json_lines(folder / _CLIPS, [{"lists": checksums}, *records])
        untranscribed = sum(not clip.text for clip in clips)
        if self._has_text and untranscribed:
            export.note(f"{untranscribed:,} clips have an empty text. `transcribe` gives them one.")

    def validation_split(self) -> str | None:
        """Return the held-out split that may guide training. That is never a test set."""
        held_out = [each for each in self._lists if not each.startswith("train")]
        usable = [each for each in held_out if not re.search("test|eval", each, re.IGNORECASE)]
        return min(usable, key=lambda each: not re.match("val|dev", each), default=None)

    def split_to_validate_on(self, export: Export, training_split: str) -> str:
        """Return the validation split for a trainer that must have one, or else its own list."""
        split = self.validation_split()
        if split is None:
            export.note(
                "there is no validation split, so the trainer will validate on clips that it "
                "trains on. Add `splits: {valid: 0.05}` to the recipe."
            )
        return split or training_split

    def cache_folder(self, export: Export) -> Path:
        """Return a folder for the trainer's cache, whose name changes with the clips.

        Trainers find a cached clip by its name or its line, and never notice that it has changed.
        """
        digest = xxh3_64(self.model_dump_json().encode())
        for split, clips in self._lists.items():
            for clip in clips:
                row = split, clip.name, clip.digest, clip.text, clip.speaker
                digest.update(json.dumps([*row, clip.fields.get("speaker_id")]).encode())
        return export.output / "cache" / digest.hexdigest()[:12]

    def _write_clips(self, export: Export, folder: Path) -> Lists:
        """Write the audio of each clip that the trainer can take, and account for the others."""
        index, training = export.dataset.index, export.training_splits
        names = name_files(index["key"].to_pylist(), index["id"].to_pylist())
        lists: Lists = defaultdict(list)
        for sample in export.samples(arrays=["audio", *self.arrays()], decode_audio=False):
            clip = self._make_clip(names[sample["key"]], sample)
            try:
                if self.is_for_tts:
                    check_text(clip)
                self.adapt(export, clip, sample)
            except Drop as drop:
                export.leave_out(sample, drop.reason, drop.detail)
                continue
            self._write_audio(export, folder, clip, sample["audio"])
            self.write_beside(export, folder, clip, sample)
            is_joined = self.is_for_tts and sample["split"] in training
            lists["train" if is_joined else sample["split"]].append(clip)
        return {
            split: sorted(lists[split], key=lambda clip: clip.fields["key"])
            for split in sorted(lists)
        }

    def _make_clip(self, name: str, sample: dict[str, Any]) -> Clip:
        own_rate = sample["sample_rate"]
        rate = self.rate() or own_rate
        return Clip(
            name=name,
            path=f"{self.folder_of(sample['split'])}/{name}.{self.extension}",
            sample_rate=rate,
            length=-(-round(sample["duration"] * own_rate) * rate // own_rate),
            digest=xxh3_128_hexdigest(sample["audio"]),
            fields={k: v for k, v in sample.items() if not isinstance(v, bytes | np.ndarray)},
            text=one_line(sample["text"]),
        )

    def _write_audio(self, export: Export, folder: Path, clip: Clip, flac: bytes) -> None:
        # A list may go into this folder, even if no audio does.
        (folder / clip.path).parent.mkdir(exist_ok=True)
        if export.reuse(clip.path, clip.digest, clip.sample_rate, self.version):
            return
        content = flac
        if self.extension != "flac" or clip.sample_rate != clip.fields["sample_rate"]:
            content = convert(flac, clip.sample_rate, self.extension)
        (folder / clip.path).write_bytes(content)

    def _note_upsampling(self, export: Export) -> None:
        rate, lowest = self.rate(), min(export.dataset.index["sample_rate"].unique().to_pylist())
        if rate and lowest < rate:
            export.note(
                f"the audio goes from {lowest:,} up to {rate:,} Hz, which adds no treble. If the "
                f"recordings have more, build with `resample: {{sample_rate: {rate}}}`."
            )


def check_text(clip: Clip) -> None:
    """Raise Drop if the clip has no text."""
    if not clip.text:
        raise Drop("empty_text", "it has no text. The step `transcribe` gives it one.")


def check_duration(clip: Clip, trainer: str, least: float, most: float = float("inf")) -> None:
    """Raise Drop if the clip is shorter or longer than the trainer takes."""
    if clip.duration < least:
        raise Drop("too_short", f"{clip.duration:.3f} s is under {trainer}'s {least:.3g} s")
    if clip.duration > most:
        raise Drop("too_long", f"{clip.duration:.3f} s is over {trainer}'s {most:.3g} s")
