"""`export --to ljspeech`"""

import shlex
from pathlib import Path
from typing import Any

from speechbuild import Drop, Export
from speechbuild_exports.clip_list import ClipList, SampleRate
from speechbuild_exports.clips import Clip, one_line
from speechbuild_exports.json_files import write_json
from speechbuild_exports.text_lists import csv_name, write_plain


class LJSpeech(ClipList):
    """The LJ Speech layout: `id|text|normalised text` in metadata.csv, and wavs/ID.wav."""

    name = "ljspeech"
    is_for_tts = True
    run_in = "an environment with Coqui TTS"

    #: The rate of the files, in Hz.
    sample_rate: SampleRate = 22050

    def rate(self) -> int:
        return self.sample_rate

    def adapt(self, export: Export, clip: Clip, sample: dict[str, Any]) -> None:
        if "|" in clip.text:
            export.note("LJ Speech's list has no quoting, so each | in a text is now a space")
        clip.text = _cell(clip.text)
        if not clip.text:
            raise Drop("empty_text", "its text is only |")

    def write(self, export: Export, folder: Path) -> None:
        super().write(export, folder)
        write_json(folder / "coqui.json", self._coqui_config(export))
        speakers = {clip.speaker for clip in self._lists["train"]}
        if len(speakers) > 1:
            export.note(
                f"this layout has no speakers, so a trainer takes these {len(speakers):,} for one "
                "voice. `piper`, `styletts2` and `nemo-manifest` keep speakers apart."
            )

    def write_list(self, export: Export, folder: Path, split: str, clips: list[Clip]) -> list[Path]:
        rows = [
            (clip.name, _cell(clip.fields.get("raw_text") or "") or clip.text, clip.text)
            for clip in clips
        ]
        return [write_plain(folder / csv_name(split), sorted(rows), "|")]

    def next_command(self, export: Export) -> str:
        config = export.output / "coqui.json"
        return shlex.join(["python", "-m", "TTS.bin.train_tts", "--config_path", str(config)])

    def _coqui_config(self, export: Export) -> dict[str, Any]:
        """Return the settings under which Coqui trains VITS on the characters of these texts."""
        validation, training = self.validation_split(), self._lists["train"]
        dataset = {
            "formatter": "ljspeech",
            "path": str(export.output),
            "meta_file_train": csv_name("train"),
            "meta_file_val": csv_name(validation) if validation else "",
        }
        # Coqui discards any character that its config lacks.
        texts = (clip.text.lower() for clips in self._lists.values() for clip in clips)
        symbols = sorted({symbol for text in texts for symbol in text} | {" "})
        characters = {
            "characters_class": "TTS.tts.models.vits.VitsCharacters",
            "pad": "<PAD>",
            "characters": "".join(filter(str.isalnum, symbols)),
            "punctuations": "".join(each for each in symbols if not each.isalnum()),
        }
        return {
            "model": "vits",
            "run_name": export.dataset.info["name"],
            "datasets": [dataset],
            # Without a list for validation, Coqui holds out this share, which must be a whole clip.
            "eval_split_size": max(0.01, 1.5 / len(training)),
            "audio": {"sample_rate": self.sample_rate},
            "text_cleaner": "basic_cleaners",
            "characters": characters,
            "test_sentences": [[training[0].text]],
        }


def _cell(text: object) -> str:
    return one_line(str(text).replace("|", " "))
