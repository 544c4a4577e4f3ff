"""The steps that `init` writes to turn long recordings into clips."""

from dataclasses import dataclass, field

from speechbuild.api.languages import Language
from speechbuild.errors import RecipeError
from speechbuild.extras import is_installed
from speechbuild.starter.purposes import Purpose
from speechbuild.starter.recognition import Corpus
from speechbuild.starter.sampling import MAX_SECONDS
from speechbuild.starter.texts import Texts, find_texts, other_language
from speechbuild.starter.yaml_text import Line

_RECOGNISER = "openai/whisper-large-v3-turbo"
_MULTILINGUAL_LISTENER = "openai/whisper-small"
_SEGMENT_IN_A_LANGUAGE = "- segment: {language: CODE}"


@dataclass
class Cutting:
    """The part of a recipe that makes clips of recordings."""

    #: The steps before `resample`.
    before: list[Line] = field(default_factory=list)
    #: The steps that score, label and transcribe the clips, as in recipes/recordings.yaml.
    after: list[Line] = field(default_factory=list)
    #: The extras that those steps need.
    extras: set[str] = field(default_factory=set)
    #: Whether the sources' texts are set to null, since `split` leaves a row with a text whole.
    clears_text: bool = False
    texts: Texts = field(default_factory=Texts)
    #: What the user is warned of.
    warnings: list[str] = field(default_factory=list)

    @property
    def steps(self) -> set[str]:
        """The names of the steps that are not comments."""
        lines = (line for line, _ in self.before + self.after if line.startswith("- "))
        return {line[2:].partition(":")[0] for line in lines}


def plan_cutting(corpus: Corpus, purpose: Purpose, language: str | None) -> Cutting:
    """Return the steps that suit a corpus's lengths. `language` is the one that the user named.

    Raise RecipeError if the corpus is nothing without a language that the user has to name.
    """
    if language and not Language.of(language).is_known:
        raise RecipeError(f"--language {language}: there is no such language")
    cutting = Cutting()
    if purpose == Purpose.classification and not any(part.is_very_long for part in corpus.parts):
        return cutting
    if not purpose.uses_text:
        if corpus.long_rows:
            cutting.before = [(f"- split{_settings(corpus, [])}", "cuts at pauses")]
            cutting.clears_text = "text" in corpus.columns
    elif corpus.has_captions and not corpus.is_mostly_long:
        _tighten(cutting, corpus, language)
    elif corpus.needs_cutting:
        cutting.texts = find_texts(corpus.long_rows)
        if cutting.texts.found and len(cutting.texts.found) >= len(cutting.texts.lacking):
            _segment(cutting, corpus, language)
        elif _set_texts_aside(cutting, corpus):
            _split_and_transcribe(cutting, corpus, purpose, language)
    over = sum(len(part.over(MAX_SECONDS)) for part in corpus.parts)
    if over and not cutting.steps:
        cutting.warnings.append(
            f"{over:,} of the sampled rows are over {MAX_SECONDS} s, which is too long for "
            "training. `segment` cuts such rows by their text, and `split` those without one."
        )
    return cutting


def _segment(cutting: Cutting, corpus: Corpus, language: str | None) -> None:
    """Add the step that cuts recordings by their texts."""
    found, lacking = cutting.texts.found, cutting.texts.lacking
    stated, settings = other_language(found), _language_setting(language)
    if stated == "" and not language:
        cause = "the text of the long recordings is not in English. Name its language"
        if corpus.is_mostly_long:
            raise RecipeError(f"{cause}, as with --language ru.")
        cutting.before = [(f"# {_SEGMENT_IN_A_LANGUAGE}", "sentences")]
        cutting.warnings.append(f"{cause} with --language, or in the recipe.")
        return
    if stated and not language:
        # Whisper follows each row's `lang`.
        settings = [f"model: {_MULTILINGUAL_LISTENER}"]
    why = "sentences; drops what is not in the text"
    cutting.before = [(f"- segment{_settings(corpus, settings)}", why)]
    cutting.extras.add("models")
    if lacking:
        cutting.warnings.append(
            f"no text was found for {len(lacking):,} of the long recordings, such as "
            f"{lacking[0].id}, and `segment` drops those. Give them a source with `split`."
        )


def _tighten(cutting: Cutting, corpus: Corpus, language: str | None) -> None:
    """Add the step that corrects the times of subtitles, as a comment unless it can run here."""
    rows = (row for part in corpus.parts for row in part.utterances)
    texts = [(row, row.fields["text"]) for row in rows if row.fields.get("text")]
    step = f"- segment{_settings(corpus, _language_setting(language))}"
    why = "corrects times; drops what is not said"
    if not language and other_language(texts) is not None:
        cutting.before = [(f"# {_SEGMENT_IN_A_LANGUAGE}", why)]
    elif language or is_installed("models"):
        cutting.before = [(step, why)]
        cutting.extras.add("models")
    else:
        cutting.before = [(f"# {step}", why), ("#   It needs the extra `models`.", "")]


def _set_texts_aside(cutting: Cutting, corpus: Corpus) -> bool:
    """Settle what becomes of the texts that `split` cannot use. Return whether it cuts any row."""
    for book in cutting.texts.books:
        cutting.texts.refused[book] = "most of the long recordings have no text, so none is used"
    long = sum(bool(row.fields.get("text")) for row, _ in corpus.long_rows)
    if not long:
        return True
    if corpus.is_mostly_long and not cutting.texts.found:
        cutting.clears_text = True
        cutting.warnings.append("the texts are too short to be transcripts, so they are not used")
        return True
    if long == len(corpus.long_rows):
        return False
    cutting.warnings.append(
        f"{long:,} of the long recordings have a text, so `split` leaves them whole and they are "
        "dropped. Give them a source with `segment`."
    )
    return True


def _split_and_transcribe(
    cutting: Cutting, corpus: Corpus, purpose: Purpose, language: str | None
) -> None:
    """Add the steps that cut recordings at their pauses, and give each clip Whisper's text."""
    settings, why = ["detector: silero"], "cuts at pauses"
    cutting.extras |= {"models", "vad"}
    # A recogniser should learn from noise and from changes of voice.
    if purpose != Purpose.asr:
        settings.append("min_duration: 2")
        cutting.extras.add("mos")
        cutting.after += [
            ("- quality", "noise, clipping, bandwidth and silence"),
            ("- filter: {where: {snr_db: {min: 15}, clipped_share: {max: 0.005}}}", ""),
            ("- mos", "how listeners would rate the sound, of 5"),
            ("- filter: {where: {mos: {min: 2.8}}}", "drops music, echo and distortion"),
        ]
        if "speaker" not in corpus.columns:
            settings.append("by_speaker: true")
            why = "cuts at pauses and changes of voice"
            cutting.extras.add("speakers")
            cutting.after += [
                ("- speaker_embedding", ""),
                ("- find_speakers", "one name for each voice, in all recordings"),
            ]
    cutting.before = [(f"- split{_settings(corpus, settings)}", why)]
    recogniser = ", ".join([f"model: {_RECOGNISER}", *_language_setting(language)])
    cutting.after += [
        (f"- transcribe: {{{recogniser}}}", "" if language else "`language: en` spares it a guess"),
        ("- filter: {where: {transcript_confidence: {min: 0.5}}}", ""),
    ]


def _language_setting(language: str | None) -> list[str]:
    return [f"language: {Language.of(language).code}"] if language else []


def _settings(corpus: Corpus, settings: list[str]) -> str:
    """Return what follows a step's name. The step leaves a publisher's short test clips whole."""
    held_out = [part for part in corpus.parts if "split" in part.settings]
    if held_out and "text" in corpus.columns and not any(part.is_long for part in held_out):
        settings = [*settings, "only: {split: train}"]
    return f": {{{', '.join(settings)}}}" if settings else ""
