"""Writes the text of a first recipe."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

from speechbuild.errors import RecipeError
from speechbuild.starter.cleaning import Line
from speechbuild.starter.recognition import Corpus

_MAX_SECONDS = 30
_COMMENT_COLUMN = 54


class Purpose(StrEnum):
    """The kind of model that a first recipe is for."""

    tts = "tts"
    asr = "asr"
    codec_lm = "codec-lm"
    vocoder = "vocoder"
    classification = "classification"


_RATES = {"tts": 22050, "asr": 16000, "codec-lm": 24000, "vocoder": 22050, "classification": 16000}
_NEEDS = {"tts": "text", "asr": "text", "classification": "label"}
_TEXT = "text: {tokenizer: chars}", "a token for each character"
_FBANK = "fbank: {num_mel_bins: 80}", "Kaldi's filter banks, 100 frames a second"
_STEPS = {
    "tts": [_TEXT, ("features: {kinds: [log_mel, energy, pitch]}", "n_fft 1024, hop 256, 80 mels")],
    "asr": [_TEXT, _FBANK],
    "codec-lm": [_TEXT, ("snac: {model: hubertsiuzdak/snac_24khz}", "downloaded on first use")],
    "vocoder": [("features: {kinds: [log_mel]}", "n_fft 1024, hop 256, 80 mels")],
    "classification": [_FBANK],
}


def choose_purpose(corpus: Corpus, asked: Purpose | None) -> Purpose:
    """Return the purpose that was asked for if the corpus can serve it, or else a default."""
    possible = [each for each in Purpose if _NEEDS.get(each, "") in {"", *corpus.columns}]
    # Speakers are classes too, and rows that could not be read may have anything.
    if asked in possible or (asked and not corpus.columns and corpus.faults):
        return asked
    if asked == Purpose.classification and "speaker" in corpus.columns:
        return asked
    if asked:
        raise RecipeError(
            f"--for {asked} needs a {_NEEDS[asked]} for each clip, and this {corpus.kind} source "
            f"gives {', '.join(sorted(corpus.columns)) or 'only audio'}. Choose from: "
            f"{', '.join(possible)}."
        )
    return next(
        each for each in (Purpose.tts, Purpose.classification, Purpose.vocoder) if each in possible
    )


def recipe_text(
    corpus: Corpus, purpose: Purpose, name: str, folder: Path, cleaning: Sequence[Line]
) -> str:
    """Return the YAML of a first recipe. `folder` is where the recipe will be saved."""
    name = re.sub(r"[^\w.-]+", "-", name).strip("-.")[:100] or "corpus"
    lines = [
        f"# A first recipe for {purpose}. Try it on a few clips by building with `--limit 100`.",
        "# Then change what you like: a rebuild redoes only what a change touches.",
        f"name: {_as_yaml(name, folder)}",
        "",
        "sources:",
        *_sources(corpus, folder),
        "",
        "steps:",
        *(_commented(f"  {line}", why) for line, why in _steps(corpus, purpose, cleaning)),
        "",
        *_splits(corpus),
        _commented("shards: {max_size: 500MB}", "or `count`, for a fixed number"),
    ]
    if corpus.max_faulty:
        limit = f"max_faulty: {corpus.max_faulty:g}"
        lines.append(_commented(limit, "this share of the rows cannot be read today"))
    if purpose == Purpose.asr:
        lines += ["", "validate:", _commented("  - rnnt", "`probe: true` finds wrong transcripts")]
    return "\n".join(lines) + "\n"


def _sources(corpus: Corpus, folder: Path) -> Iterator[str]:
    for part in corpus.parts:
        yield f"  - {corpus.kind}:"
        for key, value in part.settings.items():
            yield f"      {key}: {_as_yaml(value, folder)}"
        if any(fault.needs_setting == "allow_commands" for fault in part.faults):
            yield "      # Its audio comes from shell commands. If you trust them, add:"
            yield "      # allow_commands: true"


def _steps(corpus: Corpus, purpose: Purpose, cleaning: Sequence[Line]) -> Iterator[Line]:
    yield f"- resample: {{sample_rate: {_RATES[purpose]}}}", "decodes, and mixes to mono"
    if purpose in (Purpose.tts, Purpose.codec_lm):
        yield "- trim: {top_db: 60}", "cuts silence from both ends"
    yield "- filter: {min_duration: 0.1, min_peak_db: -70}", "drops blips and silence"
    yield from cleaning
    if corpus.median_seconds < _MAX_SECONDS * 2 / 3:
        yield (
            f"- filter: {{max_duration: {_MAX_SECONDS}, only: {{split: train}}}}",
            "seconds; longer clips batch badly",
        )
    for step, why in _STEPS[purpose]:
        if (step, why) != _TEXT or "text" in corpus.columns:
            yield f"- {step}", why


def _splits(corpus: Corpus) -> Iterator[str]:
    if any("split" in part.settings for part in corpus.parts):
        yield "# Held-out data comes from the sources that have a `split`."
        return
    share = 0.01 if corpus.parts[0].rows >= 1000 else 0.05
    comment = "the rest is train"
    if corpus.speakers > 1:
        comment = "`by: speaker` keeps each voice in one split"
    yield _commented(f"splits: {{valid: {share}}}", comment)


def _commented(line: str, comment: str) -> str:
    if not comment:
        return line.rstrip()
    return f"{line:<{_COMMENT_COLUMN}}  # {comment}"


def _path_text(path: Path, folder: Path) -> str:
    """Return a path relative to the recipe's folder, unless it is far from that folder."""
    relative = os.path.relpath(path, folder)
    if relative.startswith("../../"):
        return str(path)
    if relative.startswith("~"):
        return f"./{relative}"
    return relative


def _as_yaml(value: Any, folder: Path) -> str:
    """Return YAML that reads back as exactly this value, whatever characters a path has."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(_as_yaml(each, folder) for each in value)}]"
    if isinstance(value, dict):
        items = (f"{key}: {_as_yaml(each, folder)}" for key, each in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, Path):
        value = _path_text(value, folder)
    if not isinstance(value, str):
        return json.dumps(value)
    if re.fullmatch(r"[A-Za-z/][\w./-]*", value) and value.lower() not in ("true", "false", "null"):
        return value
    if re.search(r"\$\{[A-Za-z_]\w*\}|[\ud800-\udfff]", value):
        raise RecipeError(f"a recipe cannot hold the path {value!a}. Rename it, or link to it.")
    escaped = (
        each if each.isprintable() and each not in '"\\' else f"\\U{ord(each):08x}"
        for each in value
    )
    return f'"{"".join(escaped)}"'.replace("\\U00000009", "\\t")
