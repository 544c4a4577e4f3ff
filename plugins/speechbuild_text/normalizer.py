"""NeMo's text normaliser."""

import importlib.metadata
import importlib.util
import logging
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from speechbuild import Drop, Language, require_extra

LIBRARY = "nemo_text_processing"
_MARKUP = "} tokens {"


def check_language(language: Language) -> None:
    """Raise ValueError if the normaliser is missing, or lacks a language that is stated."""
    require_extra("nemo", "the normalizer")
    if language.written and not language.among(_languages()):
        known = ", ".join(_languages())
        raise ValueError(f"the normalizer has no language {language.written!r}, only {known}")


def normalize(text: str, language: Language) -> str:
    """Return the text with numbers and abbreviations spelt out. Raise Drop if NeMo fails.

    A text in a language that NeMo lacks stays as it is, unless it has digits to spell out.
    """
    code = language.among(_languages()) if language.written else "en"
    if code is None:
        if any(character.isdecimal() for character in text):
            detail = f"it has digits, and NeMo's normaliser has no language {language.written!r}"
            raise Drop("not_normalized", detail)
        return text
    normalizer = _load(code)
    try:
        spoken = str(normalizer.normalize(text, punct_pre_process=True, punct_post_process=True))
    except (MemoryError, OSError):
        raise
    except Exception as error:
        raise Drop("not_normalized", f"NeMo's normaliser fails on it: {error!r:.200}") from None
    # Some of its grammars let their own markup through.
    if _MARKUP in spoken and _MARKUP not in text:
        raise Drop("not_normalized", f"NeMo's normaliser garbles it: {spoken!r:.200}")
    return spoken


@cache
def _languages() -> list[str]:
    """Return the codes of the normaliser's languages, without its slow import."""
    spec = importlib.util.find_spec(LIBRARY)
    assert spec is not None
    grammars = Path(str(spec.origin)).parent.glob("text_normalization/*/taggers")
    # Its Russian gives several readings, and no single one.
    return sorted({each.parent.name for each in grammars} - {"ru"})


@cache
def _load(language: str) -> Any:
    """Return the normaliser. Its grammars take a minute to compile, so they are cached on disk."""
    from nemo_text_processing.text_normalization.normalize import Normalizer

    # It sets its own level again on every call.
    logging.getLogger("NeMo-text-processing").addFilter(lambda each: each.levelno > logging.INFO)
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "speechbuild")
    kept = home / f"nemo-{importlib.metadata.version(LIBRARY)}-{language}"
    # The cache may be read-only, and some languages cannot read their own files back.
    with suppress(OSError, KeyError):
        if kept.exists():
            return Normalizer("cased", language, cache_dir=str(kept))
        home.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=home) as folder:
            normalizer = Normalizer("cased", language, cache_dir=f"{folder}/grammars")
            with suppress(OSError):
                os.rename(f"{folder}/grammars", kept)
            return normalizer
    return Normalizer("cased", language)
