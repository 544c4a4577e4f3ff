"""Pairs audio files with their transcripts, which are files of their own or the lines of a list."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from speechbuild import BadRow, Origin, RecipeError, Recording, Utterance
from speechbuild_corpora.reading.columns import tidied
from speechbuild_corpora.reading.files import composed
from speechbuild_corpora.reading.keyed_lines import read_keyed_lines
from speechbuild_corpora.reading.lines import StrPath, read_transcript


def paired(
    name: str, audio: str, transcripts: Mapping[str, str], fields: Mapping[str, Any]
) -> Utterance | BadRow:
    """Return the utterance for an audio file. `transcripts` has the file for each text field."""
    texts = {}
    for field, file in transcripts.items():
        try:
            text = read_transcript(file)
        except FileNotFoundError:
            text = BadRow(Origin(file), "it is a link to a file that is not there")
        except RecipeError as error:
            text = BadRow(Origin(file), str(error).removeprefix(file).lstrip(": "))
        if isinstance(text, BadRow):
            return BadRow(text.origin, text.detail, composed(name))
        texts[field] = text
    return Utterance(composed(name), Recording(audio), tidied({**fields, **texts}), Origin(audio))


def listed(
    file: StrPath,
    parse: Callable[[str], tuple[str, str]],
    clips: Mapping[str, str],
    expected: Callable[[str], str],
    fields_of: Callable[[str], Mapping[str, Any]],
    id_prefix: str = "",
) -> Iterator[Utterance | BadRow]:
    """Yield a row for each line of a list of transcripts, and then for each clip that it lacks.

    `parse` returns a line's name and text, or raises ValueError. `clips` has the audio by name, and
    `expected` gives the path of a clip that is missing.
    """
    unlisted = dict(clips)
    for item in read_keyed_lines(file):
        if isinstance(item, BadRow):
            yield item
            continue
        origin, line = item
        try:
            name, text = parse(line)
        except ValueError as error:
            yield BadRow(origin, str(error))
            continue
        unlisted.pop(name, None)
        recording = Recording(clips.get(name) or expected(name))
        fields = tidied({**fields_of(name), "text": text})
        yield Utterance(composed(id_prefix + name), recording, fields, origin)
    for name, clip in unlisted.items():
        yield paired(id_prefix + name, clip, {}, fields_of(name))
