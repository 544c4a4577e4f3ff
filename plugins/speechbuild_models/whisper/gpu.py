"""Whisper's network in batches, through `transformers`."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
import torch
import transformers
from numpy.typing import NDArray

from speechbuild_models.network import exact_inference
from speechbuild_models.whisper.backend import MEDIAN_WIDTH, Decoded, token_of
from speechbuild_models.whisper.loading import load_whisper


class GpuBackend:
    """A `Backend` in float32. Every clip fills a whole window, so a batch adds no padding."""

    batch_size = 16

    def __init__(self, folder: Path, device: str) -> None:
        model, processor = load_whisper(folder)
        self._model, self._device = model.to(device), device
        self._settings = model.generation_config
        self.tokenizer = processor.tokenizer.backend_tokenizer
        self.mel_filters = processor.feature_extractor.mel_filters.astype(np.float32)
        self._end = token_of(self.tokenizer, "<|endoftext|>")
        # Its name differs between models, and its place does not.
        self._no_speech = token_of(self.tokenizer, "<|notimestamps|>") - 1
        # It was renamed within version 5 of `transformers`.
        is_renamed = "cache" in inspect.signature(model.forward).parameters
        self._cache_argument = "cache" if is_renamed else "past_key_values"

    @exact_inference()
    def encode(self, features: NDArray[np.float32]) -> Any:
        """Return the encoder's output for log-mel spectrograms."""
        return self._model.get_encoder()(self._tensor(features))

    @exact_inference()
    def detect_languages(self, encoded: Any) -> list[tuple[int, float]]:
        """Return the token of each clip's likeliest language, and its probability."""
        start = token_of(self.tokenizer, "<|startoftranscript|>")
        starts = self._tensor([[start]] * len(encoded.last_hidden_state))
        logits = self._model(encoder_outputs=encoded, decoder_input_ids=starts).logits[:, 0]
        languages = self._tensor(list(self._settings.lang_to_id.values()))
        probabilities, best = logits[:, languages].softmax(1).max(1)
        return list(zip(languages[best].tolist(), probabilities.tolist(), strict=True))

    @exact_inference()
    def decode(self, encoded: Any, prompts: list[list[int]], limits: list[int]) -> list[Decoded]:
        """Return the likeliest token at each step, up to the end token or the clip's limit."""
        never = self._tensor(self._settings.suppress_tokens).long()
        most = self._tensor(limits)
        cache = transformers.EncoderDecoderCache(
            transformers.DynamicCache(), transformers.DynamicCache()
        )
        output = self._step(encoded, self._tensor(prompts), cache)
        no_speech = output.logits[:, 0].softmax(1)[:, self._no_speech]
        output.logits[:, -1, self._settings.begin_suppress_tokens] = -torch.inf
        totals = torch.zeros(len(prompts), device=self._device)
        is_done, steps = totals.bool(), []
        while True:
            scores = output.logits[:, -1].index_fill(1, never, -torch.inf).log_softmax(1)
            log_probabilities, tokens = scores.max(1)
            totals += log_probabilities.masked_fill(is_done, 0)
            steps.append(tokens.masked_fill(is_done, self._end))
            is_done |= (tokens == self._end) | (most <= len(steps))
            if is_done.all():
                break
            output = self._step(encoded, steps[-1][:, None], cache)
        texts = [row[row != self._end].tolist() for row in torch.stack(steps, 1).cpu()]
        return list(map(Decoded, texts, totals.tolist(), no_speech.tolist()))

    @exact_inference()
    def align(
        self, encoded: Any, prompts: list[list[int]], texts: list[list[int]], frames: list[int]
    ) -> list[list[int]]:
        """Return the encoder's frame at which each token begins, and then the end token."""
        # Only the plain form of attention gives its weights.
        usual = self._model.config._attn_implementation
        self._model.set_attn_implementation("eager")
        try:
            clips = zip(encoded.last_hidden_state, prompts, texts, frames, strict=True)
            return [self._align_clip(*clip) for clip in clips]
        finally:
            self._model.set_attn_implementation(usual)

    def _align_clip(
        self, encoded: torch.Tensor, prompt: list[int], text: list[int], frames: int
    ) -> list[int]:
        """Align one clip. A batch's attention weights would take gigabytes."""
        layers = self._model.get_decoder()(
            input_ids=self._tensor([[*prompt, *text, self._end]]),
            encoder_hidden_states=encoded[None],
            output_attentions=True,
            use_cache=False,
        ).cross_attentions
        heads = [layers[layer][0, head] for layer, head in self._settings.alignment_heads]
        weights = torch.stack(heads)[..., :frames].clamp_min(torch.finfo().tiny)
        weights /= weights.sum(2, keepdim=True)
        spread, mean = torch.std_mean(weights, 1, correction=0, keepdim=True)
        standard = ((weights - mean) / spread).nan_to_num(0, 0, 0).cpu().numpy()
        smooth = scipy.ndimage.median_filter(standard, (1, 1, MEDIAN_WIDTH), mode="mirror")
        # A token's row is that of the step which chose it.
        return first_frames(smooth.mean(0)[len(prompt) - 1 : -1])

    def _step(self, encoded: Any, tokens: torch.Tensor, cache: Any) -> Any:
        """Run the decoder on further tokens, and add them to the cache."""
        arguments = {"encoder_outputs": encoded, self._cache_argument: cache}
        return self._model(decoder_input_ids=tokens, use_cache=True, **arguments)

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.as_tensor(values, device=self._device)


def first_frames(scores: NDArray[np.float32]) -> list[int]:
    """Return the column at which the best path of dynamic time warping enters each row."""
    best = np.cumsum(scores[0], dtype=np.float64)
    rows = []
    for row in scores[1:]:
        # The path enters from above or from the upper left, and then runs along the row.
        upper_left = np.concatenate([[-np.inf], best[:-1]])
        along = np.cumsum(row, dtype=np.float64)
        entries = np.maximum(best, upper_left) + row - along
        rows.append((entries, upper_left > best))
        best = np.maximum.accumulate(entries) + along
    starts, last = [], scores.shape[1] - 1
    for entries, is_diagonal in reversed(rows):
        starts.append(int(entries[: last + 1].argmax()))
        last = starts[-1] - int(is_diagonal[starts[-1]])
    return [0, *reversed(starts)]
