"""Runs clips of different lengths through a speech encoder together, each as if it were alone.

An attention mask is not enough for that. wav2vec2-base and its kin normalise over time in their
first convolution, and several encoders convolve over time again among their transformer layers.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

#: The kinds of model that begin with convolutions over the waveform.
_TAKE_SAMPLES = (
    "data2vec-audio",
    "hubert",
    "unispeech",
    "unispeech-sat",
    "wav2vec2",
    "wav2vec2-conformer",
    "wavlm",
)
#: This one takes a spectrogram, and its convolutions look only back.
_TAKES_FRAMES = "wav2vec2-bert"


def can_pad(config: Any) -> bool:
    """Tell whether `run_padded` can hide the padding from a model."""
    # An adapter's strided convolutions would mix a clip's last frame with the padding.
    has_adapter = getattr(config, "add_adapter", False)
    return config.model_type in (*_TAKE_SAMPLES, _TAKES_FRAMES) and not has_adapter


def run_padded(
    model: Any, inputs: Sequence[Mapping[str, Tensor]], **options: bool
) -> tuple[Any, list[int]]:
    """Return the model's output for a padded batch, and each clip's number of frames in it.

    Each of `inputs` is what the feature extractor gave for one clip alone.
    """
    values = [each[model.main_input_name][0] for each in inputs]
    masks = [
        each["attention_mask"][0] if "attention_mask" in each else _ones_for(own)
        for each, own in zip(inputs, values, strict=True)
    ]
    options_and_mask = options | {"attention_mask": _padded(masks)}
    if model.config.model_type == _TAKES_FRAMES:
        return model(_padded(values), **options_and_mask), list(map(len, values))
    encoder = model.base_model
    features = [encoder.feature_extractor(each[None])[0].T for each in values]
    with _given_features(encoder, features), warnings.catch_warnings():
        # WavLM's own code draws this from torch whenever it has a mask.
        warnings.filterwarnings("ignore", "Support for mismatched key_padding_mask")
        return model(_padded(values), **options_and_mask), list(map(len, features))


@contextmanager
def _given_features(encoder: Any, features: list[Tensor]) -> Iterator[None]:
    """Make an encoder start from these features, with zeros after each clip in any convolution."""
    is_padding = _padded([_ones_for(each) for each in features])[:, None] == 0

    def clear_padding(_: nn.Module, arguments: tuple[Tensor]) -> Tensor:
        return arguments[0].masked_fill(is_padding, 0)

    with ExitStack() as undo:
        undo.callback(setattr, encoder, "feature_extractor", encoder.feature_extractor)
        encoder.feature_extractor = _Constant(_padded(features).transpose(1, 2))
        for module in encoder.encoder.modules():
            if isinstance(module, nn.Conv1d):
                undo.enter_context(module.register_forward_pre_hook(clear_padding))
        yield


class _Constant(nn.Module):
    """Stands in for a layer whose output is already known."""

    def __init__(self, output: Tensor) -> None:
        super().__init__()
        self._output = output

    def forward(self, _: Tensor) -> Tensor:
        return self._output


def _padded(sequences: list[Tensor]) -> Tensor:
    return pad_sequence(sequences, batch_first=True)


def _ones_for(sequence: Tensor) -> Tensor:
    return torch.ones(len(sequence), dtype=torch.long, device=sequence.device)
