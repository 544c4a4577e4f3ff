"""eSpeak NG's voices, and what each can read.

eSpeak says something for any input. It switches to another language, or says a letter's name or its
number in Unicode. None of that is what the speaker said.
"""

import logging
import re
import unicodedata
from functools import cache, lru_cache

from speechbuild import Language, require_extra

#: Its voice `cmn` reads its own pinyin as English.
MANDARIN = "cmn-latn-pinyin"
# These win over other voices that are as near to a language.
_FIRST_CHOICES = ("en-us", "en-gb", "fr-fr")
_SWITCH = re.compile(r"\(.+?\)")
_STRESS = str.maketrans("", "", "ˈˌ")
# The scripts that a voice reads, where its language's usual script does not tell.
_SCRIPTS = {"Jpan": "Hira Kana", "Kore": "Hang", "Hans": "Hani", "Hant": "Hani"}
_SCRIPTS_BY_LANGUAGE = {"bs": "Cyrl", "grc": "Grek", "hr": "Cyrl"}
# A letter that gives more phonemes than this is being named, as in "g breve".
_LONGEST_SYLLABLE = 5


def espeak_version() -> str:
    """Return eSpeak's version. Raise ValueError if it is missing."""
    require_extra("phonemes", "the tokenizer `phonemes`")
    from phonemizer.backend import EspeakBackend

    if not EspeakBackend.is_available():
        raise ValueError(
            "phonemes need eSpeak NG. Install the system package espeak-ng, or name its library in "
            "PHONEMIZER_ESPEAK_LIBRARY."
        )
    return ".".join(map(str, EspeakBackend.version()))


@cache
def voice_names() -> list[str]:
    """Return the names of eSpeak's voices, with each language's first choice before its others."""
    from phonemizer.backend import EspeakBackend

    names = EspeakBackend.supported_languages().keys() - {"cmn"}
    return sorted(names, key=lambda name: (name not in _FIRST_CHOICES, len(name), name))


@cache
def voice_for(language: Language) -> str | None:
    """Return the name of eSpeak's voice for a language, or None if it has none."""
    written = language.written.lower().replace("_", "-")
    for name in voice_names():
        if name.lower() == written:
            return name
    # Speech from Hong Kong and Macao that is tagged as Chinese is Cantonese.
    if written.startswith("zh") and language.tag.endswith(("-HK", "-MO")):
        language = Language.of("yue")
    # eSpeak's `py` is an invented language, and no code of Paraguay's.
    return language.among(name for name in voice_names() if name != "py")


class Voice:
    """One of eSpeak's voices."""

    def __init__(self, name: str, stress: bool) -> None:
        import icu
        from phonemizer.backend import EspeakBackend
        from phonemizer.separator import Separator

        silent = logging.Logger("phonemizer", logging.CRITICAL)
        self._backend = EspeakBackend(
            name, with_stress=stress, language_switch="keep-flags", logger=silent
        )
        self._between_phonemes = Separator(phone="|")
        language = Language.of(name)
        script = language.script or "Latn"
        own = _SCRIPTS.get(script, script), _SCRIPTS_BY_LANGUAGE.get(language.code, "")
        scripts = " ".join([*own, "Latn Zyyy Zinh"]).split()
        self._readable = icu.UnicodeSet(f"[{''.join(f'[:scx={each}:]' for each in scripts)}]")
        self._name_of = lru_cache(100_000)(self._find_name)

    def has_script_of(self, character: str) -> bool:
        """Tell whether a character is of a script that the voice may be able to read."""
        return bool(self._readable.contains(character))

    def say(self, text: str) -> list[str]:
        """Return the phonemes of each word that eSpeak says for a text."""
        said = self._backend.phonemize([unicodedata.normalize("NFC", text)], strip=True)
        return " ".join(said).split()

    def misreads(self, word: str, sound: str) -> bool:
        """Tell whether eSpeak's sound for a word is in another language, or names its letters."""
        if switches_language(sound):
            return True
        plain = sound.translate(_STRESS).replace(" ", "")
        letters = {each for each in unicodedata.normalize("NFC", word) if not each.isascii()}
        return any(name in plain for name in map(self._name_of, letters) if name)

    def _find_name(self, letter: str) -> str | None:
        """Return what the voice calls a letter, if that is too long to be the letter's sound."""
        if not letter.isalpha():
            return None
        said = self._backend.phonemize([letter], self._between_phonemes, strip=True)
        phonemes = " ".join(said).translate(_STRESS).replace("|", " ").split()
        return "".join(phonemes) if len(phonemes) > _LONGEST_SYLLABLE else None


def switches_language(sound: str) -> bool:
    """Tell whether eSpeak has marked a part of its phonemes as another language's."""
    return bool(_SWITCH.search(sound))
