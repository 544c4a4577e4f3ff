"""`export --to styletts2`"""

import shlex
import string
import unicodedata
from pathlib import Path
from typing import Any

import yaml

from speechbuild import Drop, Export, RecipeError
from speechbuild_exports.clip_list import ClipList, check_duration
from speechbuild_exports.clips import Clip, one_line
from speechbuild_exports.json_files import write_json
from speechbuild_exports.speakers import number_speakers
from speechbuild_exports.text_lists import write_plain

#: The symbols that StyleTTS2's models have, but for the padding. It skips any other.
_SYMBOLS = frozenset(
    string.ascii_letters + " !\"',.:;?¡«»¿—“”…"
    "æçðøħŋœǀǁǂǃɐɑɒɓɔɕɖɗɘəɚɛɜɝɞɟɠɡɢɣɤɥɦɧɨɪɫɬɭɮɯɰɱɲɳɴɵɶɸɹɺɻɽɾʀʁʂʃʄʈʉʊʋʌʍʎʏʐʑʒʔʕʘʙʛʜʝʟʡʢʤʧ"
    "ʰʱʲʴʷʼˈˌːˑ˞ˠˤβθχᵻ↑→↓↗↘ⱱ\N{COMBINING VERTICAL LINE BELOW}"
)
# Its text encoder has 512 places, and it pads both ends.
_MOST_SYMBOLS = 510
# It skips the whole batch of a clip that has under 82 frames, with the silence that it adds.
_LEAST_SECONDS = 0.6


class StyleTTS2(ClipList):
    """StyleTTS2's `file|phonemes|speaker number` for each split, and WAV files at 24 kHz."""

    name = "styletts2"
    is_for_tts = True
    run_in = "your clone of StyleTTS2"

    #: The symbols that you have added to StyleTTS2's table. A clip with any other is left out.
    extra_symbols: str = ""

    def rate(self) -> int:
        return 24000

    def arrays(self) -> list[str]:
        return ["text_tokens"]

    def prepare(self, export: Export) -> None:
        super().prepare(export)
        info = export.dataset.info
        field = info["fields"].get("text_tokens", {})
        vocabulary = info["statistics"].get(field.get("vocabulary"), {})
        if vocabulary.get("tokenizer") != "phonemes":
            raise RecipeError(
                f"--to styletts2 needs phonemes, which {export.dataset.path} lacks. Build it with "
                "the step `text: {tokenizer: phonemes}`, and keep `text_tokens` in any "
                "`shards.fields`."
            )
        self._vocabulary = vocabulary["symbols"]
        self._known = _SYMBOLS.union(self.extra_symbols) - {"|"}

    def adapt(self, export: Export, clip: Clip, sample: dict[str, Any]) -> None:
        check_duration(clip, "StyleTTS2", _LEAST_SECONDS)
        symbols = [self._vocabulary[token] for token in sample.get("text_tokens", ())]
        unknown = set(symbols) - self._known
        marks = set(filter(_is_unspoken, unknown))
        if unknown - marks:
            lacking = ", ".join(map(_describe, sorted(unknown - marks)))
            raise Drop("unknown_symbols", f"StyleTTS2 has no {lacking}. See `extra_symbols`.")
        if any(map(str.strip, marks)):
            export.note("marks that StyleTTS2 lacks, such as hyphens and brackets, are now spaces")
        clip.text = one_line("".join(" " if each in marks else each for each in symbols))
        if not clip.text:
            raise Drop("empty_text", "it has no phonemes")
        if len(clip.text) > _MOST_SYMBOLS:
            detail = f"its {len(clip.text):,} symbols are over StyleTTS2's {_MOST_SYMBOLS}"
            raise Drop("too_long", detail)

    def write(self, export: Export, folder: Path) -> None:
        super().write(export, folder)
        write_json(folder / "speakers.json", number_speakers(export.dataset))
        validation = self.split_to_validate_on(export, "train")
        data = {
            "train_data": str(export.output / self._list_name("train")),
            "val_data": str(export.output / self._list_name(validation)),
            "root_path": str(export.output / "wavs"),
            "OOD_data": "Data/OOD_texts.txt",
            "min_length": 50,
        }
        keys = {"log_dir": f"Models/{export.dataset.info['name']}", "data_params": data}
        comment = "\n# At the end of StyleTTS2's config, these keys take the place of its own.\n"
        (folder / "data_params.yml").write_text(comment + yaml.safe_dump(keys, sort_keys=False))

    def write_list(self, export: Export, folder: Path, split: str, clips: list[Clip]) -> list[Path]:
        numbers = number_speakers(export.dataset)
        rows = [(f"{clip.name}.wav", clip.text, str(numbers[clip.speaker])) for clip in clips]
        return [write_plain(folder / self._list_name(split), sorted(rows), "|")]

    def next_command(self, export: Export) -> str:
        keys = shlex.quote(str(export.output / "data_params.yml"))
        config = shlex.quote(f"Configs/speechbuild_{export.dataset.info['name']}.yml")
        return (
            f"cat Configs/config_ft.yml {keys} > {config} && "
            f"python train_finetune.py --config_path {config}"
        )

    def _list_name(self, split: str) -> str:
        if split == self.validation_split() and "val" not in self._lists:
            return "val_list.txt"
        return f"{split}_list.txt"


def _is_unspoken(symbol: str) -> bool:
    """Tell whether a symbol is a space, a control, or a mark between words."""
    return len(symbol) == 1 and (symbol == "|" or unicodedata.category(symbol)[0] in "PZC")


def _describe(symbol: str) -> str:
    return f"{symbol!r} (U+{ord(symbol):04X})" if len(symbol) == 1 else symbol
