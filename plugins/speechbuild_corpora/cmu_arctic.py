import os
import re
from collections.abc import Iterator
from pathlib import Path

from speechbuild import BadRow, RecipeError, Source, Utterance
from speechbuild_corpora.reading.files import is_audio
from speechbuild_corpora.reading.parts import SourceSettings
from speechbuild_corpora.reading.transcripts import listed

_PROMPTS = "etc/txt.done.data"
_PROMPT = re.compile(r'\s*\(\s*([^\s"]+)\s*"(.*)"\s*\)\s*')
_VOICE = re.compile(r"cmu_us_(.+)_arctic")


class CmuArctic(Source):
    """CMU Arctic, and other Festvox voices: wav/, with the prompts in etc/txt.done.data."""

    name = "cmu_arctic"

    #: A voice's folder, such as cmu_us_slt_arctic, or a folder of voices.
    path: Path

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise one voice or a folder of voices."""
        if path.match(_PROMPTS):
            path = path.parent.parent
        return [{"path": path}] if any((each / "wav").is_dir() for each in _voices(path)) else []

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each prompt of each voice, and then each clip that has no prompt."""
        voices = _voices(Path(os.path.abspath(self.path)))
        if not voices:
            raise RecipeError(f"neither {self.path} nor a folder in it has {_PROMPTS}")
        for voice in voices:
            yield from _rows(voice)


def _rows(voice: Path) -> Iterator[Utterance | BadRow]:
    found = _VOICE.fullmatch(voice.name)
    speaker = found[1] if found else voice.name
    files = sorted((voice / "wav").glob("[!.]*"))
    return listed(
        voice / _PROMPTS,
        _parse,
        clips={file.stem: str(file) for file in files if is_audio(file.name)},
        expected=lambda name: f"{voice}/wav/{name}.wav",
        fields_of=lambda name: {"speaker": speaker},
        id_prefix=f"{speaker}_",
    )


def _voices(path: Path) -> list[Path]:
    if (path / _PROMPTS).is_file():
        return [path]
    return sorted(file.parent.parent for file in path.glob(f"[!.]*/{_PROMPTS}"))


def _parse(line: str) -> tuple[str, str]:
    """Return the name and the text of a prompt, whose text is a string of Scheme."""
    found = _PROMPT.fullmatch(line)
    if not found:
        raise ValueError(f'expected ( name "text" ), not {line!r:.60}')
    return found[1], re.sub(r'\\(["\\])', r"\1", found[2]).strip()
