"""The errors of a list that can be read in two ways."""

from speechbuild import Origin, RecipeError


class AmbiguityError(ValueError):
    """The values allow two readings. The message shows each, with its setting."""


class AmbiguousListError(RecipeError):
    """A file is a list of audio, and only a setting can say how to read it."""


def refusal(origin: Origin, error: ValueError) -> RecipeError:
    """Return the error that refuses a list, with the file and the line."""
    kind = AmbiguousListError if isinstance(error, AmbiguityError) else RecipeError
    return kind(f"{origin.file}:{origin.line}: {error}")
