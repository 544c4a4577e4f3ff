"""`export --to f5`"""

import re
import shlex
import unicodedata
from pathlib import Path
from typing import Any

from speechbuild import Drop, Export, RecipeError, read_text
from speechbuild_exports.clip_list import ClipList, check_duration
from speechbuild_exports.clips import Clip
from speechbuild_exports.text_lists import csv_name, write_quoted

# In the place of any other clip, F5-TTS trains on the next one again, and says nothing.
_SECONDS = 0.3, 30
# F5-TTS turns these into pinyin, so its vocabulary does not list them.
_HAN = re.compile("[\u3400-\u4dbf\u4e00-\u9fff]")
#: What the published model surely reads. It has only some letters of any other alphabet.
_SURELY_KNOWN = frozenset(map(chr, [*range(128), *range(ord("ß"), ord("ý") + 1)])) - {"÷"}
_PUBLISHED_VOCABULARY = "data/Emilia_ZH_EN_pinyin/vocab.txt"


class F5(ClipList):
    """F5-TTS's `audio_file|text` with absolute paths in metadata.csv, and WAV files at 24 kHz."""

    name = "f5"
    is_for_tts = True
    run_in = "your clone of F5-TTS"

    #: The model's vocab.txt. A clip with a letter that it lacks is left out. It is needed for a
    #: text with letters other than ASCII, Chinese and `ß` to `ý`.
    vocabulary: Path | None = None

    def rate(self) -> int:
        return 24000

    def prepare(self, export: Export) -> None:
        super().prepare(export)
        self._known = _SURELY_KNOWN
        if self.vocabulary:
            try:
                self._known = frozenset(read_text(self.vocabulary.expanduser()).split("\n"))
            except OSError as error:
                raise RecipeError(f"cannot read {self.vocabulary}: {error.strerror}") from None
            return
        for text in export.dataset.index["text"].unique().to_pylist():
            unknown = self._find_unknown(text or "")
            if unknown:
                raise RecipeError(
                    f"F5-TTS takes a character that its vocabulary lacks for a space, and it may "
                    f"lack {unknown}. Name the file to check the texts against: --set "
                    f"vocabulary=YOUR_CLONE/{_PUBLISHED_VOCABULARY}"
                )

    def adapt(self, export: Export, clip: Clip, sample: dict[str, Any]) -> None:
        check_duration(clip, "F5-TTS", *_SECONDS)
        unknown = self._find_unknown(clip.text)
        if unknown:
            raise Drop("unknown_symbols", f"{self.vocabulary} has no {unknown}")

    def write_list(self, export: Export, folder: Path, split: str, clips: list[Clip]) -> list[Path]:
        rows = sorted((str(export.output / clip.path), clip.text) for clip in clips)
        return [write_quoted(folder / csv_name(split), [("audio_file", "text"), *rows])]

    def next_command(self, export: Export) -> str:
        name, scripts = export.dataset.info["name"], "src/f5_tts/train"
        prepare = ["python", f"{scripts}/datasets/prepare_csv_wavs.py"]
        prepare += [str(export.output / csv_name("train")), f"data/{name}_pinyin"]
        train = ["accelerate", "launch", f"{scripts}/finetune_cli.py"]
        train += ["--finetune", "--dataset_name", name]
        commands = [prepare, train]
        if self.vocabulary:
            # The first command puts the published vocabulary there.
            vocabulary = str(self.vocabulary.expanduser().absolute())
            commands.insert(1, ["cp", vocabulary, f"data/{name}_pinyin/vocab.txt"])
        return " && ".join(map(shlex.join, commands))

    def _find_unknown(self, text: str) -> str:
        """Return a list of the spoken characters of a text that the vocabulary lacks, if any."""
        unknown = sorted(filter(_is_spoken, set(_HAN.sub("", text)) - self._known))
        return ", ".join(f"{each!r} (U+{ord(each):04X})" for each in unknown)


def _is_spoken(character: str) -> bool:
    """Tell whether a space would be wrong in a character's place. It serves for punctuation."""
    return character not in "<^`|" and unicodedata.category(character)[0] not in "PZC"
