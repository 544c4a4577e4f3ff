"""`export --to piper`"""

import shlex
from pathlib import Path
from typing import Any

from speechbuild import Export, Language, RecipeError
from speechbuild_exports.clip_list import ClipList, SampleRate, check_duration
from speechbuild_exports.clips import Clip
from speechbuild_exports.speakers import number_speakers
from speechbuild_exports.text_lists import csv_name, write_quoted

_WINDOW = 1024
#: eSpeak's voices for the languages that have several, or one that is not named by their code.
_VOICES = {
    "en-US": "en-us",
    "en-GB": "en",
    "es": "es",
    "es-419": "es-419",
    "pt-PT": "pt",
    "pt-BR": "pt-br",
    "zh": "cmn",
    "zh-HK": "yue",
    "no": "nb",
}


class Piper(ClipList):
    """Piper's `file|text` or `file|speaker|text` in metadata.csv, and the files in wavs/."""

    name = "piper"
    is_for_tts = True
    run_in = "Piper's environment"

    #: The rate of the files, in Hz. Piper's voices of low quality have 16000.
    sample_rate: SampleRate = 22050
    #: The eSpeak voice for Piper's phonemes. By default that of the dataset's language.
    espeak_voice: str | None = None

    def rate(self) -> int:
        return self.sample_rate

    def prepare(self, export: Export) -> None:
        super().prepare(export)
        self._voice = self.espeak_voice or _choose_voice(export)

    def adapt(self, export: Export, clip: Clip, sample: dict[str, Any]) -> None:
        check_duration(clip, "Piper", _WINDOW / self.sample_rate)

    def write_list(self, export: Export, folder: Path, split: str, clips: list[Clip]) -> list[Path]:
        # Piper numbers the speakers as they appear, so a new speaker must come last.
        numbers = number_speakers(export.dataset)
        clips = sorted(clips, key=lambda clip: (numbers[clip.speaker], clip.name))
        rows = [[f"{clip.name}.wav", clip.text] for clip in clips]
        if self._count_speakers() > 1:
            rows = [[f"{clip.name}.wav", clip.speaker, clip.text] for clip in clips]
        return [write_quoted(folder / csv_name(split), rows)]

    def next_command(self, export: Export) -> str:
        name = export.dataset.info["name"]
        options = {
            "--data.voice_name": name,
            "--data.csv_path": export.output / csv_name("train"),
            "--data.audio_dir": export.output / "wavs",
            "--data.espeak_voice": self._voice,
            "--data.cache_dir": self.cache_folder(export),
            "--data.config_path": export.output / f"{name}.onnx.json",
            "--model.sample_rate": self.sample_rate,
            "--model.num_speakers": self._count_speakers(),
        }
        words = [str(word) for option in options.items() for word in option]
        return shlex.join(["python3", "-m", "piper.train", "fit", *words])

    def _count_speakers(self) -> int:
        return len({clip.speaker for clip in self._lists["train"]})


def _choose_voice(export: Export) -> str:
    """Return eSpeak's voice for the language that the `text` step or the training clips name."""
    steps, index = export.dataset.info["provenance"]["steps"], export.dataset.index
    stated = {step["settings"].get("language") for step in steps if step["name"] == "text"}
    if not any(stated) and "lang" in index.column_names:
        pairs = index.group_by(["split", "lang"]).aggregate([]).to_pylist()
        stated = {each["lang"] for each in pairs if each["split"] in export.training_splits}
    languages = [each for each in map(Language.of, stated) if each.written]
    voices = sorted(set(map(_voice_of, languages)))
    if len(voices) > 1:
        raise RecipeError(
            f"Piper reads all texts with one eSpeak voice, and these clips need "
            f"{', '.join(voices)}. Keep one language with the step `filter`, or choose with "
            f"--set espeak_voice={voices[0]}."
        )
    if not voices:
        export.note(
            "the dataset names no language, so the command has American English. For another "
            "language, add --set espeak_voice=NAME."
        )
    return voices[0] if voices else "en-us"


def _voice_of(language: Language) -> str:
    written = language.written.lower()
    # Such names as en-gb-x-rp and en-gb-scotland are voices already.
    if not language.is_known or (written.startswith("en-") and written.count("-") > 1):
        return written
    nearest = language.among(_VOICES)
    return _VOICES[nearest] if nearest else language.code
