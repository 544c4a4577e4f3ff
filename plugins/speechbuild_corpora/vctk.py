import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from speechbuild import BadRow, RecipeError, Utterance
from speechbuild_corpora.reading.files import is_audio
from speechbuild_corpora.reading.finding import SearchingSource
from speechbuild_corpora.reading.parts import SourceSettings
from speechbuild_corpora.reading.transcripts import paired

# Of releases 0.92 and 0.80.
_AUDIO_FOLDERS = ("wav48_silence_trimmed", "wav48")
_NAME = re.compile(r"(.*?)(?:_(mic\d))?\.\w+", re.DOTALL)


class Vctk(SearchingSource):
    """The CSTR VCTK Corpus: txt/p225/p225_001.txt, and its audio from one microphone."""

    name = "vctk"

    #: The corpus's folder, of release 0.92 or 0.80.
    path: Path
    #: The microphone. Release 0.92 has two, though p280 and p315 lack the second.
    mic: Literal["mic1", "mic2"] = "mic1"

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise a folder with txt/ and one of the releases' audio folders."""
        if _audio_folder(path) and (path / "txt").is_dir():
            return [{"path": path}]
        return []

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield an utterance for each name that has audio, a transcript or both."""
        audio = _audio_folder(self.path)
        if audio is None:
            raise RecipeError(f"{self.path} has neither {' nor '.join(_AUDIO_FOLDERS)}")
        clips: dict[str, str] = {}
        for folder, names in self._finder.walk(audio):
            for name in filter(is_audio, names):
                found = _NAME.fullmatch(name)
                if found and found[2] in (None, self.mic):
                    clips[found[1]] = f"{folder}/{name}"
        texts = {
            name.removesuffix(".txt"): f"{folder}/{name}"
            for folder, names in self._finder.walk(self.path / "txt")
            for name in names
            if name.endswith(".txt")
        }
        ending = ".wav" if audio.name == "wav48" else f"_{self.mic}.flac"
        # p315 has no transcripts, and some transcripts have no audio. Both get accounted for.
        for name in sorted(clips.keys() | texts.keys()):
            speaker = os.path.basename(os.path.dirname(clips.get(name) or texts[name]))
            clip = clips.get(name, f"{audio}/{speaker}/{name}{ending}")
            own = {"text": texts[name]} if name in texts else {}
            yield paired(name, clip, own, {"speaker": speaker})


def _audio_folder(path: Path) -> Path | None:
    return next((path / name for name in _AUDIO_FOLDERS if (path / name).is_dir()), None)
