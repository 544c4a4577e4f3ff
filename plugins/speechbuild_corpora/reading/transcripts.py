"""Pairs audio files with transcripts that are files of their own."""

from collections.abc import Mapping
from typing import Any

from speechbuild import BadRow, Origin, RecipeError, Recording, Utterance
from speechbuild_corpora.reading.columns import tidied
from speechbuild_corpora.reading.files import composed
from speechbuild_corpora.reading.lines import read_transcript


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
