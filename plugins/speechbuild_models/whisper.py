"""Greedy decoding of one clip by Whisper."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import torch

from speechbuild import Audio
from speechbuild_models.network import exact_inference, load

# Whisper's prompt: the start, the language, the task, and the mark for no timestamps.
_PROMPT = 4
# No speech is this fast, in any script. A model that loops is stopped here.
_TOKENS_PER_SECOND, _SPARE_TOKENS = 30, 20


class Hypothesis(NamedTuple):
    text: str
    #: The geometric mean of its tokens' probabilities.
    confidence: float
    is_finished: bool
    #: Whisper's code for the language that was given or detected.
    language: str
    #: It is 1 for a language that was given.
    language_probability: float


class Whisper:
    def __init__(self, folder: Path, device: str) -> None:
        model, self._processor = load(folder, "WhisperForConditionalGeneration", "WhisperProcessor")
        self._model, self._device = model.eval().to(device), device
        self._is_multilingual = getattr(model.generation_config, "is_multilingual", False)
        self._sample_rate = int(self._processor.feature_extractor.sampling_rate)
        self.max_seconds = float(self._processor.feature_extractor.chunk_length)

    def transcribe(self, audio: Audio, language: str | None) -> Hypothesis:
        """Return the greedy transcript of one clip. Without a language's code, it is detected."""
        samples = audio.resampled(self._sample_rate).samples
        inputs = self._processor(samples, sampling_rate=self._sample_rate, return_tensors="pt")
        most = min(
            round(audio.duration * _TOKENS_PER_SECOND) + _SPARE_TOKENS,
            self._model.config.max_target_positions - _PROMPT,
        )
        chosen: list[float] = []

        def note(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            chosen.append(float(scores.log_softmax(-1).max()))
            return scores

        task, probability = {}, 1.0
        with exact_inference():
            encoded = self._model.get_encoder()(inputs["input_features"].to(self._device))
            if self._is_multilingual:
                if language is None:
                    language, probability = self._detect_language(encoded)
                task = {"task": "transcribe", "language": language}
            tokens = self._model.generate(
                encoder_outputs=encoded,
                do_sample=False,
                num_beams=1,
                return_timestamps=False,
                max_new_tokens=most,
                logits_processor=[note],
                **task,
            )
        text = self._processor.tokenizer.decode(tokens[0], skip_special_tokens=True).strip()
        confidence = math.exp(sum(chosen) / len(chosen))
        return Hypothesis(text, confidence, len(chosen) < most, language or "en", probability)

    def _detect_language(self, encoded: Any) -> tuple[str, float]:
        """Return the likeliest language's code and its probability."""
        config = self._model.generation_config
        start = torch.tensor([[config.decoder_start_token_id]], device=self._device)
        logits = self._model(encoder_outputs=encoded, decoder_input_ids=start).logits[0, -1]
        marks, ids = zip(*config.lang_to_id.items(), strict=True)
        probability, best = logits[list(ids)].softmax(-1).max(-1)
        return marks[int(best)].strip("<|>"), float(probability)
