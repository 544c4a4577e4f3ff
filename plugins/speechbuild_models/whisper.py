"""Greedy decoding of one clip by Whisper."""

import math
from pathlib import Path
from typing import NamedTuple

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


class Whisper:
    def __init__(self, folder: Path, language: str | None, device: str) -> None:
        model, self._processor = load(folder, "WhisperForConditionalGeneration", "WhisperProcessor")
        self._model, self._device = model.eval().to(device), device
        is_multilingual = getattr(model.generation_config, "is_multilingual", False)
        self._task = {"task": "transcribe", "language": language} if is_multilingual else {}
        self._sample_rate = int(self._processor.feature_extractor.sampling_rate)
        self.max_seconds = float(self._processor.feature_extractor.chunk_length)

    def transcribe(self, audio: Audio) -> Hypothesis:
        """Return the greedy transcript of one clip."""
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

        with exact_inference():
            tokens = self._model.generate(
                inputs["input_features"].to(self._device),
                do_sample=False,
                num_beams=1,
                return_timestamps=False,
                max_new_tokens=most,
                logits_processor=[note],
                **self._task,
            )
        text = self._processor.tokenizer.decode(tokens[0], skip_special_tokens=True).strip()
        return Hypothesis(text, math.exp(sum(chosen) / len(chosen)), len(chosen) < most)
