"""The one error for an optional library that is not installed."""

from importlib.util import find_spec

from speechbuild.errors import RecipeError

#: The module that each extra in pyproject.toml installs.
_MODULES = {
    "cuda": "numba_cuda",
    "distillmos": "distillmos",
    "http": "aiohttp",
    "lhotse": "lhotse",
    "lightning": "lightning",
    "models": "transformers",
    "mos": "speechmos",
    "nemo": "nemo_text_processing",
    "phonemes": "phonemizer",
    "review": "polars",
    "s3": "s3fs",
    "speakers": "resemblyzer",
    "trainer": "accelerate",
    "vad": "silero_vad",
}


class MissingExtra(RecipeError, ValueError, ImportError):
    """An optional library is not installed.

    The bases let each caller report it in its usual way: a command exits with status 2, a step's
    `prepare` refuses the recipe at the step's line, and a Python program can catch ImportError.
    """


def is_installed(extra: str) -> bool:
    """Tell whether the library of one of speechbuild's extras is there, without importing it."""
    return find_spec(_MODULES[extra]) is not None


def require_extra(extra: str, needed_by: str) -> None:
    """Raise an error that gives the install command, unless speechbuild's `extra` is installed.

    `needed_by` is the subject of the message, as in `require_extra("models", "this tokenizer")`.
    The error is a RecipeError, a ValueError and an ImportError. The library is not imported, so a
    step can call this in `prepare`.
    """
    if not is_installed(extra):
        raise MissingExtra(
            f"{needed_by} needs an extra. In your clone of speechbuild, run: "
            f"pip install '.[{extra}]'"
        )
