"""`export --to f5`"""

import shlex
from pathlib import Path
from typing import Any

from speechbuild import Export
from speechbuild_exports.clip_list import ClipList, check_duration
from speechbuild_exports.clips import Clip
from speechbuild_exports.text_lists import csv_name, write_quoted

# In the place of any other clip, F5-TTS trains on the next one again, and says nothing.
_SECONDS = 0.3, 30


class F5(ClipList):
    """F5-TTS's `audio_file|text` with absolute paths in metadata.csv, and WAV files at 24 kHz."""

    name = "f5"
    is_for_tts = True
    run_in = "your clone of F5-TTS"

    def rate(self) -> int:
        return 24000

    def adapt(self, export: Export, clip: Clip, sample: dict[str, Any]) -> None:
        check_duration(clip, "F5-TTS", *_SECONDS)

    def write_list(self, export: Export, folder: Path, split: str, clips: list[Clip]) -> list[Path]:
        rows = sorted((str(export.output / clip.path), clip.text) for clip in clips)
        return [write_quoted(folder / csv_name(split), [("audio_file", "text"), *rows])]

    def next_command(self, export: Export) -> str:
        name, scripts = export.dataset.info["name"], "src/f5_tts/train"
        prepare = ["python", f"{scripts}/datasets/prepare_csv_wavs.py"]
        prepare += [str(export.output / csv_name("train")), f"data/{name}_pinyin"]
        train = ["accelerate", "launch", f"{scripts}/finetune_cli.py"]
        train += ["--finetune", "--dataset_name", name]
        return f"{shlex.join(prepare)} && {shlex.join(train)}"
