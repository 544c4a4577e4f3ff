"""Decides the field of each column of a list. Every function raises ValueError if it cannot."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import TypeVar

from speechbuild_corpora.guessing import values
from speechbuild_corpora.guessing.values import Column
from speechbuild_corpora.reading.columns import AUDIO, Aliases, as_written, plain_name
from speechbuild_corpora.reading.spans import Cutting, channel_number, is_time_column

#: Tells whether the cells of a column name files that exist, with or without an extension.
FileTest = Callable[[Column], bool]

Key = TypeVar("Key")

# Columns of sentences that are not what the audio says.
_NOT_TRANSCRIPTS = (
    *("answer", "caption", "comment", "description", "instruction", "label", "note", "pred"),
    *("prompt", "summary", "title", "translation", "wav_opts"),
)
# These names count only where the values agree, since they also have other meanings.
_SPEAKERS = (
    *("voice", "sprecher", "spreker", "locuteur", "locutor", "hablante", "parlante"),
    *("диктор", "спикер", "说话人", "話者", "화자"),
)
_WORDS = ("word", "words", "wort", "mot", "palabra", "слово", "texte", "texto", "txt", "текст")
_CHANNELS = re.compile(
    r"(ch|chan|channel|side|track|[kc]anal|канал|声道)_?(id|idx|index|no|num|number|selector)?"
)


def choose_headers(
    table: Mapping[str, Column], aliases: Aliases, stated: Mapping[str, str | None], exist: FileTest
) -> dict[str, str | None]:
    """Return `stated`, and the header of each field that the columns' names alone do not settle.

    `table` has the columns by their plain names.
    """
    chosen = dict(stated)
    taken = {plain_name(header) for header in stated.values() if header}
    free = {name: column for name, column in table.items() if name not in taken}
    lacking = []
    for field, others in aliases.items():
        candidates = [name for name in free if name in others]
        if field in stated or field in free:
            free.pop(field, None)
        elif candidates:
            chosen[field] = _only(field, candidates, free)
            del free[str(chosen[field])]
        else:
            lacking.append(field)
    if AUDIO in lacking:
        candidates = _audio_columns(free, exist)
        if not candidates and "id" in table and exist(table["id"]):
            candidates = ["id"]
        if not candidates:
            raise ValueError(
                f"no column names audio files, among {', '.join(table)!r:.200}. Choose one with "
                "`columns: {audio: NAME}`."
            )
        chosen[AUDIO] = _only(AUDIO, candidates, table)
        free.pop(str(chosen[AUDIO]), None)
    audio = table.get(plain_name(chosen.get(AUDIO) or AUDIO), ())
    if values.repeats(audio):
        chosen = _unnamed_channel(free) | chosen
        if "offset" not in stated:
            chosen |= _unnamed_span(free, audio)
    # A list with NeMo's name for the audio has its name for the text too, if it has any text.
    if {"text", "normalized_text"} <= set(lacking) and AUDIO in aliases and AUDIO not in table:
        texts = unnamed_texts(free)
        if texts:
            chosen["text"] = _only("text", texts, free)
    # Headers that needed a guess are in another language, so the speaker's may be too.
    if "speaker" in lacking and any(chosen.get(field) for field in {AUDIO, "text"} & {*lacking}):
        names = [name for name in free if name in _SPEAKERS]
        if not names and {AUDIO, "text"} <= set(lacking) and "text" in chosen:
            names = [name for name in free if _could_be_speakers(name, free[name])]
        if len(names) == 1:
            chosen["speaker"] = names[0]
    return chosen


def name_columns(table: Sequence[Column], exist: FileTest) -> list[str]:
    """Return the field of each column of a list that has no header."""
    free = {at: column for at, column in enumerate(table) if any(column)}
    fields: dict[int, str] = {}

    def take(field: str, candidates: Sequence[int]) -> None:
        for at in candidates[:1]:
            fields[at] = field
            del free[at]

    paths = _audio_columns(free, exist)
    if not paths:
        raise ValueError(
            "there is no header, and no column names audio files. Name the columns in order, as "
            "in `columns: [audio, text]`, and set `audio_root`."
        )
    if len(paths) > 1:
        raise _two_readings(table, {paths[0]: AUDIO}, {paths[1]: AUDIO})
    take(AUDIO, paths)
    for first, second in pairwise(list(free)):
        if {first, second} <= free.keys() and _are_spans(
            free[first], free[second], table[paths[0]]
        ):
            take("start", [first])
            take("end", [second])
            break
    fractions = [at for at in free if values.are_fractions(free[at])]
    if len(fractions) > 1:
        take("start", fractions[:1])
    take("duration", fractions[1:] or fractions)
    sizes = [at for at in free if at and values.are_sizes(free[at])]
    if sizes and len(sizes) == len(free):
        raise _two_readings(table, {**fields, sizes[0]: "text"}, fields)
    free = {at: column for at, column in free.items() if at not in sizes}
    take("text", _text_column(table, free, fields))
    for text in [at for at, field in fields.items() if field == "text"]:
        later = [at for at in free if at > text]
        take("normalized_text", [at for at in later if values.are_alike(table[text], free[at])])
        if later and later[0] in free and values.continues(table[text], free[later[0]]):
            table = table[: text + 1]
    free = {at: column for at, column in free.items() if at < len(table)}
    # MeloTTS has speakers called EN-US, before the language.
    take("lang", [at for at in reversed(free) if values.are_languages(free[at])])
    take("id", [at for at in free if at == 0 and _tells_rows_apart(free[at])])
    # Beside only a file and a text, `male` and `female` are the speakers.
    if len(table) > 3:
        take("gender", [at for at in free if values.are_genders(free[at])])
    names = [at for at in free if not values.are_all_different(free[at])]
    for text in [at for at, field in fields.items() if field == "text"]:
        names = [at for at in names if not values.number_the_texts(free[at], table[text])]
    names = [at for at in names if not values.are_spelt_out(free[at])]
    names = [at for at in names if values.repeats(free[at]) or not values.are_sentences(free[at])]
    take("speaker", sorted(names, key=lambda at: not values.repeats(free[at])))
    # Two such numbers may be scores, unless rows give several texts for one file.
    if len(fractions) > 1 and not ("text" in fields.values() and values.repeats(table[paths[0]])):
        raise _two_readings(table, fields, {at: fields[at] for at in fields.keys() - fractions})
    return _in_order(table, fields)


def check_listed(listed: Sequence[str], table: Sequence[Column], exist: FileTest) -> None:
    """Raise ValueError if the recipe lists transcripts as speakers or as languages."""
    columns = dict(zip(listed, table, strict=False))
    text = columns.get("text")
    for field in ("speaker", "lang"):
        column = columns.get(field, ())
        if values.share(values.is_sentence, column) < 0.75 or values.repeats(column):
            continue
        if text is None or not values.are_sentences(text) or values.are_alike(text, column):
            raise ValueError(
                f"`columns` makes {next(filter(None, column))!r:.60} a {field}, and that column "
                f"holds sentences. Its values fit `{as_setting(name_columns(table, exist))}`."
            )


def as_setting(names: Sequence[str]) -> str:
    """Return fields in order as a recipe has them."""
    return f"columns: [{', '.join(map(as_written, names))}]"


def _audio_columns(table: Mapping[Key, Column], exist: FileTest) -> list[Key]:
    with_extension = [key for key in table if values.are_paths(table[key])]
    if with_extension:
        return with_extension
    for key, column in table.items():
        if not values.are_sentences(column) and exist(column):
            return [key]
    return []


def _text_column(
    table: Sequence[Column], free: Mapping[int, Column], fields: Mapping[int, str]
) -> list[int]:
    """Return the column of the transcripts, or nothing if there is none."""
    shares = {at: values.share(values.is_sentence, column) for at, column in free.items()}
    candidates = [at for at in free if not values.are_spelt_out(free[at])] or list(free)
    best = max((shares[at] for at in candidates), default=0)
    candidates = [at for at in candidates if 2 * shares[at] >= best]
    # Each test sets aside what is not a transcript, unless that leaves nothing.
    tests: list[Callable[[Column], bool]] = [
        lambda column: not values.are_languages(column),
        lambda column: not values.are_codes(column),
        lambda column: not values.repeats(column),
    ]
    for test in tests:
        candidates = [at for at in candidates if test(free[at])] or candidates
    if len(candidates) < 2:
        return candidates
    first, second = candidates[:2]
    if values.are_alike(free[first], free[second]) or values.continues(free[first], free[second]):
        return [first]
    if shares[first]:
        raise _two_readings(table, {**fields, first: "text"}, {**fields, second: "text"})
    if values.are_numbers(free[second]) and not values.are_numbers(free[first]):
        return [first]
    raise _two_readings(
        table,
        {**fields, first: "text", second: "speaker"},
        {**fields, first: "speaker", second: "text"},
    )


def unnamed_texts(table: Mapping[str, Column]) -> list[str]:
    """Return the headers whose names are unknown, and whose columns could be the transcripts."""
    names = [name for name in table if not name.startswith(_NOT_TRANSCRIPTS)]
    names = [name for name in names if not values.repeats(table[name])]
    sentences = [name for name in names if values.are_sentences(table[name])]
    return sentences or [name for name in names if name in _WORDS]


def _unnamed_channel(table: Mapping[str, Column]) -> dict[str, str]:
    """Return the header of a column that picks a channel, if it is not called `channel`."""
    if "channel" not in table:
        for name in filter(_CHANNELS.fullmatch, table):
            if {channel_number(cell) for cell in table[name] if cell} in ({0, 1}, {1, 2}):
                return {"channel": name}
    return {}


def _unnamed_span(table: Mapping[str, Column], audio: Column) -> dict[str, str]:
    """Return the headers of a start and an end whose names are unknown."""
    if not any(map(is_time_column, table.keys() - {"duration"})):
        for first, second in pairwise(table):
            if _are_spans(table[first], table[second], audio):
                return {"start": first, "end": second}
    return {}


def _are_spans(starts: Column, ends: Column, audio: Column) -> bool:
    if not (values.are_times(starts) and values.are_times(ends)):
        return False
    if len(set(audio)) == len(audio) and not any(map(values.are_fractions, (starts, ends))):
        return False
    times, cutting = 0, Cutting(comma_is_decimal=True)
    for start, end in zip(starts, ends, strict=True):
        if values.are_times([start]) and values.are_times([end]):
            first, last = (cutting.time({"at": cell}, "at", None) or 0 for cell in (start, end))
            times += last > first
    return times >= 0.9 * len(starts)


def _could_be_speakers(name: str, column: Column) -> bool:
    if name.startswith(_NOT_TRANSCRIPTS) or all(len(cell) < 2 for cell in column):
        return False
    return values.repeats(column) and not (values.are_times(column) or values.are_languages(column))


def _tells_rows_apart(column: Column) -> bool:
    return len(set(column)) == len(column) and values.share(_has_digit, column) == 1


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _only(field: str, candidates: list[str], table: Mapping[str, Column]) -> str:
    """Return the one header among the candidates, or the first if it makes no difference."""
    if field == AUDIO:
        candidates = [name for name in candidates if values.are_paths(table[name])] or candidates
    first = candidates[0]
    for other in candidates[1:]:
        pairs = set(zip(table[first], table[other], strict=True))
        is_same = all(one == another for one, another in pairs)
        if field in ("speaker", "lang"):
            is_same = len(pairs) == len(set(table[first])) == len(set(table[other]))
        if not is_same:
            shown = as_written(field)
            readings = [
                f"  `columns: {{{shown}: {name}}}` reads {table[name][0]!r:.60}"
                for name in (first, other)
            ]
            cause = f"both {first!r} and {other!r} could be the {shown}. Choose one:"
            raise ValueError("\n".join([cause, *readings]))
    return first


def _two_readings(table: Sequence[Column], *readings: Mapping[int, str]) -> ValueError:
    lines = ["there is no header, and its columns can be read in two ways. Choose one:"]
    for fields in readings:
        cells = (f"{as_written(fields[at])} {table[at][0]!r:.40}" for at in sorted(fields))
        shown = ", ".join(cells)
        lines.append(f"  `{as_setting(_in_order(table, fields))}` reads {shown}")
    return ValueError("\n".join(lines))


def _in_order(table: Sequence[Column], fields: Mapping[int, str]) -> list[str]:
    return [fields.get(at, f"column_{at + 1}") for at in range(len(table))]
