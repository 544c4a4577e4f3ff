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

from speechbuild import Drop, require_extra

LIBRARY = "nemo_text_processing"
_MARKUP = "} tokens {"


def check_language(language: str) -> None:
    """Raise ValueError if the normaliser lacks a language. Its slow import is avoided."""
    require_extra("nemo", "the normalizer")
    spec = importlib.util.find_spec(LIBRARY)
    assert spec is not None
    grammars = Path(str(spec.origin)).parent.glob("text_normalization/*/taggers")
    # Its Russian gives several readings, and no single one.
    known = sorted({each.parent.name for each in grammars} - {"ru"})
    if _without_region(language) not in known:
        raise ValueError(f"the normalizer has no language {language!r}, only {', '.join(known)}")


def normalize(text: str, language: str) -> str:
    """Return the text with numbers and abbreviations spelt out. Raise Drop if NeMo fails."""
    normalizer = _load(_without_region(language))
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


def _without_region(language: str) -> str:
    return language.partition("-")[0]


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
