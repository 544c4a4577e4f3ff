from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from speechbuild import Audio, Drop, Language, Model, Utterance, made_from_text, require_extra
from speechbuild_models.whisper.backend import SAMPLE_RATE, WINDOW_SECONDS
from speechbuild_models.whisper.loops import find_loop, may_loop
from speechbuild_models.whisper.recogniser import Clip, Hypothesis
from speechbuild_models.whisper.step import UnsupportedLanguage, WhisperStep
from speechbuild_models.whisper.voice_activity import Activity, Silero
from speechbuild_models.whisper.words import timed_words

# Short words reach 0.9 too, so this counts only where Silero is in doubt.
_NO_SPEECH_PROBABILITY = 0.8

Fields = dict[str, Any]


class _Candidate(NamedTuple):
    """A clip that is to be transcribed."""

    clip: Clip
    activity: Activity
    seconds: float


class Transcribe(WhisperStep):
    """Give each clip that has no transcript Whisper's. Drop clips without speech, and loops."""

    name = "transcribe"
    version = 3
    reads = ("audio",)
    libraries = (*WhisperStep.libraries, "onnxruntime", "silero-vad")
    score_directions: ClassVar = {"transcript_confidence": "higher"}
    # On a GPU, where a word's time may move by one frame.
    batch_tolerance = 0.021

    #: A hub name, or a folder.
    model: Model = "openai/whisper-large-v3-turbo"
    #: Whether to replace the transcripts that are there. They are kept as `original_text`.
    overwrite: bool = False
    #: Whether `overwrite` also empties `normalized_text`. By default, if a source has that.
    normalized: bool | None = None
    #: Columns that `overwrite` makes null. By default a source's phonemes and the like.
    other_texts: list[str] | None = None
    #: Whether to write `words`, with each word's start and end.
    words: bool = False

    @property
    def optional_reads(self) -> list[str]:
        """The fields that a row may keep, or that are saved before they are replaced."""
        return [*self._texts, *self._stale, *super().optional_reads, *self.timed_fields]

    @property
    def writes(self) -> list[str]:
        """The transcript, and what the settings add to it."""
        fields = [*self._texts, *self._stale, "transcript_confidence", *self.timed_fields]
        if self.overwrite:
            fields += [f"original_{name}" for name in self._texts]
        if not self.language:
            fields += ["lang", "detected_lang", "lang_confidence"]
        return fields

    @property
    def timed_fields(self) -> list[str]:
        """The words, if they are asked for."""
        return ["words"] if self.words else []

    @property
    def _texts(self) -> list[str]:
        # Later steps would take a `normalized_text` in place of the new transcript.
        return ["text", "normalized_text"] if self.overwrite and self.normalized else ["text"]

    @property
    def _stale(self) -> list[str]:
        return (self.other_texts or []) if self.overwrite else []

    def prepare(self, sample_rate: int | None) -> Self:
        """Check that Silero is installed, and fetch the model."""
        step = super().prepare(sample_rate)
        require_extra("vad", "it")
        return step

    def prepare_for(self, sources: Mapping[str, Iterable[Utterance]]) -> Self:
        """Settle `normalized` and `other_texts`."""
        if not self.overwrite:
            return self
        has_normalized, made = False, set()
        for rows in sources.values():
            for row in rows:
                has_normalized = has_normalized or "normalized_text" in row.fields
                made.update(made_from_text(row.fields))
        found = {"normalized": has_normalized, "other_texts": sorted(made)}
        unset = {name: value for name, value in found.items() if getattr(self, name) is None}
        return self.model_copy(update=unset)

    def setup(self, device: str) -> None:
        """Load Whisper onto the device, and Silero."""
        super().setup(device)
        self._silero = Silero()

    def process_batch(self, audio: list[Audio], **columns: list[Any]) -> Iterator[Fields | Drop]:
        """Yield each clip's fields, or why it is dropped."""
        rows = [{name: own[at] for name, own in columns.items()} for at in range(len(audio))]
        screened = list(map(self._screen, audio, rows))
        clips = [each.clip for each in screened if isinstance(each, _Candidate)]
        hypotheses = self._whisper.transcribe(clips, timed=self.words)
        for row, each in zip(rows, screened, strict=True):
            if isinstance(each, _Candidate):
                hypothesis = next(hypotheses)
                yield self._reject(each, hypothesis) or self._transcribed(row, each, hypothesis)
            else:
                yield each

    def _screen(self, audio: Audio, row: Fields) -> _Candidate | Fields | Drop:
        """Return the clip to transcribe, or else the outcome that needs no Whisper."""
        if row["text"] and row["text"].strip() and not self.overwrite:
            return self._as_given(row)
        # Whisper would silently leave out the rest of a longer clip.
        if audio.duration > WINDOW_SECONDS:
            detail = f"{audio.duration:.3f} s is over Whisper's {WINDOW_SECONDS} s."
            return Drop("too_long", f"{detail} Begin with `split`.")
        try:
            code = self._code_for(row.get("lang"))
        except UnsupportedLanguage as error:
            return Drop("unsupported_language", str(error))
        if np.ptp(audio.samples) == 0:
            return Drop("no_speech", "it is digital silence")
        samples = audio.resampled(SAMPLE_RATE).samples
        activity = self._silero.listen(samples, until_sure=not self.words)
        if not activity.may_be_speech:
            return Drop("no_speech", "Silero VAD finds none")
        return _Candidate(Clip(samples, code), activity, audio.duration)

    def _reject(self, candidate: _Candidate, hypothesis: Hypothesis) -> Drop | None:
        """Return the drop for a transcript that Whisper made up."""
        if not any(map(str.isalnum, hypothesis.text)):
            return Drop("no_speech", "Whisper heard no word")
        is_doubted = hypothesis.no_speech_probability > _NO_SPEECH_PROBABILITY
        if is_doubted and not candidate.activity.is_surely_speech:
            return Drop("no_speech", f"Silero VAD and Whisper doubt {hypothesis.text[:80]!r}")
        if not hypothesis.is_finished:
            return Drop("endless_transcript", f"Whisper did not stop: {hypothesis.text:.80}")
        if not may_loop(hypothesis.text):
            return None
        if not hypothesis.tokens:
            [hypothesis] = self._whisper.transcribe([candidate.clip], timed=True)
        phrase = find_loop(timed_words(hypothesis, candidate.seconds))
        if phrase:
            return Drop("looping_transcript", f"Whisper wrote {phrase[:80]!r} too often")
        return None

    def _as_given(self, row: Fields) -> Fields:
        """Return the fields of a row that is not transcribed, with the types of one that is."""
        fields = {"text": row["text"], "transcript_confidence": 1.0}
        if self.words:
            fields["words"] = row["words"] or []
        if not self.language:
            lang = "" if row["lang"] is None else row["lang"]
            fields |= {"lang": lang, "detected_lang": "", "lang_confidence": 1.0}
        return fields

    def _transcribed(self, row: Fields, candidate: _Candidate, hypothesis: Hypothesis) -> Fields:
        fields = self._as_given(row) | dict.fromkeys(self._texts, "")
        fields["text"] = hypothesis.text
        fields["transcript_confidence"] = round(hypothesis.confidence, 4)
        if self.overwrite:
            fields |= dict.fromkeys(self._stale)
            fields |= {f"original_{name}": row[name] or "" for name in self._texts}
        if self.words:
            words = timed_words(hypothesis, candidate.seconds, candidate.activity.is_speech)
            fields["words"] = [list(word) for word in words]
        # An English-only model detects nothing.
        if candidate.clip.language is None and len(self._codes) > 1:
            fields["detected_lang"] = hypothesis.language
            fields["lang_confidence"] = round(hypothesis.language_probability, 4)
            if not Language.of(row["lang"]).written:
                fields["lang"] = hypothesis.language
        return fields
