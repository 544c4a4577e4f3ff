"""Writes the text of a first recipe."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from speechbuild.dataset.format import EXPORTED, read_description
from speechbuild.errors import DatasetError
from speechbuild.starter.cutting import Cutting
from speechbuild.starter.purposes import Purpose
from speechbuild.starter.recognition import Corpus
from speechbuild.starter.sampling import MAX_SECONDS
from speechbuild.starter.yaml_text import Line, as_yaml, commented

#: A publisher's held-out clips are kept up to this length, so that scores can be compared.
_MAX_HELD_OUT_SECONDS = 60
#: Of fewer recordings, a share of 5% may well be none, or far too much.
_FEWEST_RECORDINGS_TO_SHARE = 100
_RATES = {"tts": 22050, "asr": 16000, "codec-lm": 24000, "vocoder": 22050, "classification": 16000}
_TEXT = "text: {tokenizer: chars}", "a token for each character"
_FBANK = "fbank: {num_mel_bins: 80}", "Kaldi's filter banks, 100 frames a second"
_STEPS = {
    "tts": [_TEXT, ("features: {kinds: [log_mel, energy, pitch]}", "n_fft 1024, hop 256, 80 mels")],
    "asr": [_TEXT, _FBANK],
    "codec-lm": [_TEXT, ("snac: {model: hubertsiuzdak/snac_24khz}", "downloaded on first use")],
    "vocoder": [("features: {kinds: [log_mel]}", "n_fft 1024, hop 256, 80 mels")],
    "classification": [_FBANK],
}


def name_beside_export(name: str, corpus: Path) -> str:
    """Return another name if the corpus is an export of this name, which no such recipe reads."""
    with suppress(DatasetError):
        if (corpus / EXPORTED).exists() and read_description(corpus).get("name") == name:
            return f"{name}-2"
    return name


def recipe_text(
    corpus: Corpus,
    purpose: Purpose,
    name: str,
    folder: Path,
    cutting: Cutting,
    cleaning: Sequence[Line],
) -> str:
    """Return the YAML of a first recipe. `folder` is where the recipe will be saved."""
    name = re.sub(r"[^\w.-]+", "-", name).strip("-.")[:100] or "corpus"
    trial = "a few clips by building with `--limit 100`"
    if corpus.long_rows:
        trial = "one recording by building with `--limit 1`"
    lines = [
        f"# A first recipe for {purpose}. Try it on {trial}.",
        "# Then change what you like: a rebuild redoes only what a change touches.",
    ]
    if cutting.extras:
        lines.append(f"# It needs these extras: {', '.join(sorted(cutting.extras))}.")
    steps = _steps(corpus, purpose, cutting, cleaning)
    lines += [
        f"name: {as_yaml(name, folder)}",
        "",
        "sources:",
        *_sources(corpus, cutting, folder),
        "",
        "steps:",
        *(commented(f"  {line}", why) for line, why in steps),
        "",
        *_splits(corpus, cutting),
        commented("shards: {max_size: 500MB}", "or `count`, for a fixed number"),
    ]
    if corpus.max_faulty:
        limit = f"max_faulty: {corpus.max_faulty:g}"
        lines.append(commented(limit, "this share of the rows cannot be read today"))
    if purpose == Purpose.asr:
        lines += ["", "validate:", commented("  - rnnt", "`probe: true` finds wrong transcripts")]
    return "\n".join(lines) + "\n"


def _sources(corpus: Corpus, cutting: Cutting, folder: Path) -> Iterator[str]:
    for part in corpus.parts:
        yield f"  - {corpus.kind}:"
        for key, value in part.settings.items():
            yield f"      {key}: {as_yaml(value, folder)}"
        if cutting.clears_text:
            yield commented("      set: {text: null}", "`split` leaves a row with a text whole")
        needed = {fault.needs_setting for fault in part.faults}
        if "lang" in needed:
            yield "      # Some audio has subtitles in several languages. Name the spoken one:"
            yield "      # lang: en"
        if "allow_commands" in needed:
            yield "      # Its audio comes from shell commands. If you trust them, add:"
            yield "      # allow_commands: true"


def _steps(
    corpus: Corpus, purpose: Purpose, cutting: Cutting, cleaning: Sequence[Line]
) -> Iterator[Line]:
    yield from cutting.before
    yield f"- resample: {{sample_rate: {_RATES[purpose]}}}", "decodes, and mixes to mono"
    if purpose in (Purpose.tts, Purpose.codec_lm):
        yield "- trim: {top_db: 60}", "cuts silence from both ends"
    # A class may take long to show, as a genre does.
    is_bounded = purpose != Purpose.classification or corpus.median_seconds < MAX_SECONDS * 2 / 3
    most = _MAX_HELD_OUT_SECONDS if corpus.has_own_splits else MAX_SECONDS
    if is_bounded:
        yield f"- filter: {{min_duration: 0.1, max_duration: {most}, min_peak_db: -70}}", ""
    else:
        yield "- filter: {min_duration: 0.1, min_peak_db: -70}", "drops blips and silence"
    yield from cutting.after
    yield from cleaning
    if is_bounded and corpus.has_own_splits:
        yield (
            f"- filter: {{max_duration: {MAX_SECONDS}, only: {{split: train}}}}",
            "seconds; longer clips batch badly",
        )
    has_text = "text" in corpus.columns or cutting.steps & {"segment", "transcribe"}
    for step, why in _STEPS[purpose]:
        if (step, why) != _TEXT or has_text:
            yield f"- {step}", why


def _splits(corpus: Corpus, cutting: Cutting) -> Iterator[str]:
    if corpus.has_own_splits:
        yield "# Held-out data comes from the sources that have a `split`."
        return
    share = 0.01 if corpus.parts[0].rows >= 1000 else 0.05
    is_cut = corpus.long_rows and cutting.steps & {"segment", "split"}
    if is_cut and corpus.parts[0].rows < _FEWEST_RECORDINGS_TO_SHARE:
        comment = "too few recordings to hold out whole ones"
        yield commented(f"splits: {{valid: {share}, by: piece}}", comment)
        return
    comment = "the rest is train"
    if corpus.speakers > 1:
        comment = "`by: speaker` keeps each voice in one split"
    yield commented(f"splits: {{valid: {share}}}", comment)
