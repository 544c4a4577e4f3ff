"""`export --to kaldi`"""

import re
import shlex
import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import Any

from speechbuild import Drop, Export, RecipeError
from speechbuild_exports.clip_list import ClipList, SampleRate
from speechbuild_exports.clips import Clip
from speechbuild_exports.text_lists import write_plain

_RESERVED_WORD = re.compile(r"(?<![A-Za-z0-9_])(</?s>|#0)(?![A-Za-z0-9_])")


class Kaldi(ClipList):
    """A Kaldi data directory for each split, and WAV files in wavs/."""

    name = "kaldi"
    run_in = "your Kaldi or ESPnet recipe"

    #: The rate of the files, in Hz.
    sample_rate: SampleRate = 16000

    def rate(self) -> int:
        return self.sample_rate

    def prepare(self, export: Export) -> None:
        super().prepare(export)
        if "|" in str(export.output):
            raise RecipeError(f"Kaldi takes the | in {export.output} for a command's")
        if " " in str(export.output):
            export.note("Kaldi's scripts fail on a path with a space. Give another --output.")

    def adapt(self, export: Export, clip: Clip, sample: dict[str, Any]) -> None:
        reserved = _RESERVED_WORD.search(clip.text)
        if reserved:
            raise Drop("reserved_word", f"Kaldi refuses a text with {reserved[0]}")
        if not clip.text.isprintable():
            for symbol in clip.text:
                if unicodedata.category(symbol) == "Cn":
                    raise Drop("unknown_symbols", f"Kaldi refuses a text with U+{ord(symbol):04X}")

    def write_list(self, export: Export, folder: Path, split: str, clips: list[Clip]) -> list[Path]:
        # A speaker has the same id in every split.
        ids = _make_ids([clip for each in self._lists.values() for clip in each])
        tables: dict[str, dict[str, str]] = defaultdict(dict)
        for clip in clips:
            utterance, speaker = ids[clip.name]
            tables["wav.scp"][utterance] = str(export.output / clip.path)
            tables["utt2spk"][utterance] = speaker
            tables["utt2dur"][utterance] = tables["reco2dur"][utterance] = f"{clip.duration:.7f}"
            if self._has_text:
                tables["text"][utterance] = clip.text
        by_speaker = defaultdict(list)
        for utterance, speaker in sorted(tables["utt2spk"].items()):
            by_speaker[speaker].append(utterance)
        tables["spk2utt"] = {speaker: " ".join(own) for speaker, own in by_speaker.items()}
        (folder / split).mkdir(exist_ok=True)
        # The order of code points is that of their bytes in UTF-8, by which Kaldi sorts.
        return [
            write_plain(folder / split / name, sorted(table.items()), " ")
            for name, table in tables.items()
        ]

    def next_command(self, export: Export) -> str:
        name = export.dataset.info["name"]
        copies = [
            ["utils/copy_data_dir.sh", str(export.output / split), f"data/{name}_{split}"]
            for split in self._lists
        ]
        return " && ".join(map(shlex.join, copies))


def _make_ids(clips: list[Clip]) -> dict[str, tuple[str, str]]:
    """Return the utterance's and the speaker's id for each clip's name.

    Utterances must sort as their speakers do. So an utterance is SPEAKER-NAME, and a speaker has
    only characters that sort after the hyphen. A clip without a speaker is its own speaker, as
    Kaldi advises.
    """
    voices = {(not clip.speaker, clip.speaker or clip.name) for clip in clips}
    speakers: dict[tuple[bool, str], str] = {}
    taken: set[str] = set()
    # Names that need no change come first, so that they keep their spelling.
    for voice in sorted(voices, key=lambda each: (each[0], _as_word(each[1]) != each[1], each)):
        word = _as_word(voice[1])
        while word in taken:
            word += "_"
        taken.add(word)
        speakers[voice] = word

    own = {clip.name: speakers[False, clip.speaker] for clip in clips if clip.speaker}
    have_prefixes = all(name.startswith(f"{speaker}-") for name, speaker in own.items())
    ids = {name: (name if have_prefixes else f"{own[name]}-{name}", own[name]) for name in own}
    for clip in clips:
        if not clip.speaker:
            ids[clip.name] = speakers[True, clip.name], speakers[True, clip.name]
    return ids


def _as_word(name: str) -> str:
    """Return a name with `_` for all but its letters, their accents and its digits."""
    return "".join(each if unicodedata.category(each)[0] in "LMN" else "_" for each in name)
