"""The codecs' real architectures, narrow and with seeded weights, and what `transformers` gives."""

import zlib

import numpy as np
import torch
import transformers

_AFFINE = (torch.nn.Conv1d, torch.nn.Linear)
_SEANET = {"hidden_size": 16, "num_filters": 4}
_ATTENTION = {"num_attention_heads": 2, "intermediate_size": 32}
_XCODEC = _ATTENTION | {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "encoder_hidden_size": 1,
    "quantization_dim": 48,
    "semantic_model_config": _ATTENTION
    | {"model_type": "wav2vec2-bert", "hidden_size": 16, "num_hidden_layers": 1},
}
_DAC = {"encoder_hidden_size": 2, "decoder_hidden_size": 32}
#: By name: how the classes in `transformers` begin, and what differs from their defaults.
ARCHITECTURES = {
    "mimi": (
        "Mimi",
        _SEANET
        | _ATTENTION
        | {"num_key_value_heads": 2, "num_hidden_layers": 2, "sliding_window": 10}
        | {"codebook_dim": 8, "vector_quantization_hidden_dimension": 8, "upsample_groups": 16}
        | {"num_quantizers": 8},
    ),
    "dac_44khz": ("Dac", _DAC | {"sampling_rate": 44100}),
    "dac_16khz": ("Dac", _DAC | {"downsampling_ratios": [2, 4, 5, 8], "n_codebooks": 12}),
    "encodec_24khz": ("Encodec", _SEANET | {"target_bandwidths": [1.5, 3.0, 6.0]}),
    "encodec_32khz": (
        "Encodec",
        _SEANET
        | {"sampling_rate": 32000, "upsampling_ratios": [8, 5, 4, 4], "codebook_size": 2048}
        | {"target_bandwidths": [2.2], "use_causal_conv": False, "use_conv_shortcut": False},
    ),
    "encodec_48khz": (
        "Encodec",
        _SEANET
        | {"sampling_rate": 48000, "audio_channels": 2, "target_bandwidths": [3.0, 6.0]}
        | {"normalize": True, "chunk_length_s": 1.0, "overlap": 0.01}
        | {"norm_type": "time_group_norm", "use_causal_conv": False},
    ),
    "xcodec2": ("Xcodec2", _XCODEC),
    "neucodec": ("NeuCodec", _XCODEC),
}


def save_seeded_codec(folder, name, speech):
    """Write a model whose codes vary with speech, and return it. `speech` is an `Audio`."""
    prefix, settings = ARCHITECTURES[name]
    config = getattr(transformers, f"{prefix}Config")(**settings)
    model = getattr(transformers, f"{prefix}Model")(config).eval().requires_grad_(False)
    for key, values in model.state_dict().items():
        _seed(key, values)
    layers = [each for each in model.modules() if isinstance(each, _AFFINE)]
    hooks = [layer.register_forward_hook(_standardise) for layer in layers]
    codes = encode_whole(model, speech.resampled(input_rate(model)).samples)
    decode_whole(model, codes)
    for hook in hooks:
        hook.remove()
    model.save_pretrained(folder)
    return model


def input_rate(model):
    return getattr(model.config, "input_sampling_rate", None) or model.config.sampling_rate


def encode_whole(model, samples):
    """Return the output of the model's own `encode` for one clip, with all its levels."""
    config, rate = model.config, input_rate(model)
    waves = torch.tensor(samples)[None, None]
    with torch.no_grad():
        if config.model_type == "mimi":
            return model.encode(waves)
        if config.model_type == "encodec":
            channels = waves.repeat(1, config.audio_channels, 1)
            return model.encode(channels, bandwidth=config.target_bandwidths[-1])
        if config.model_type == "dac":
            extractor = transformers.DacFeatureExtractor(1, rate, hop_length=config.hop_length)
            inputs = extractor(samples, sampling_rate=rate, return_tensors="pt")
            return model.encode(inputs["input_values"])
        name = type(model).__name__.replace("Model", "FeatureExtractor")
        inputs = getattr(transformers, name)()(samples, sampling_rate=rate, return_tensors="pt")
        return model.encode(**inputs)


def frames_of(encoded):
    """Return the (frames, codebooks) in an output of `encode`."""
    if encoded.audio_codes.ndim == 3:
        return encoded.audio_codes[0].T.numpy()
    frames = torch.cat(list(encoded.audio_codes[:, 0]), dim=1).T.numpy()
    return frames[: len(frames) - encoded.last_frame_pad_length]


def decode_whole(model, encoded):
    """Return the mono samples that the model's own `decode` gives for an output of `encode`."""
    names = ("audio_codes", "audio_scales", "last_frame_pad_length")
    with torch.no_grad():
        audio = model.decode(**{name: encoded[name] for name in names if name in encoded})
    return audio.audio_values.reshape(-1, audio.audio_values.shape[-1]).mean(dim=0).numpy()


def _seed(key, values):
    """Fill a tensor by its name, so that the order in which it was made does not matter."""
    random = np.random.default_rng(zlib.crc32(key.encode()))
    if key.endswith(("embed_sum", "codebook.embed")):
        # Each level's vectors are of the size of what the levels before it leave.
        level = int(key.split(".")[-3])
        values.copy_(torch.from_numpy(random.normal(0, 0.5 * 0.8**level, values.shape)))
    elif key.endswith(("alpha", "beta", "layer_scale.scale", "original0")):
        values.copy_(torch.from_numpy(random.uniform(0.5, 1, values.shape)))
    elif values.ndim > 1:
        values.copy_(torch.from_numpy(random.normal(0, values[0].numel() ** -0.5, values.shape)))
    elif "bias" in key:
        values.copy_(torch.from_numpy(random.normal(0, 0.05, values.shape)))


def _standardise(layer, _, output):
    """Rescale a layer to zero mean and unit variance. Otherwise any speech gets a few codes."""
    is_convolution = isinstance(layer, torch.nn.Conv1d)
    rows = (output.transpose(1, 2) if is_convolution else output).flatten(0, -2)
    deviation = rows.std(dim=0)
    mean = torch.zeros_like(deviation) if layer.bias is None else rows.mean(dim=0)
    is_normed = hasattr(layer, "parametrizations")
    weight = layer.parametrizations.weight.original0 if is_normed else layer.weight
    weight.div_(deviation.reshape(-1, *[1] * (weight.ndim - 1)))
    if layer.bias is not None:
        layer.bias.sub_(mean).div_(deviation)
    shape = (-1, 1) if is_convolution else (-1,)
    return (output - mean.reshape(shape)) / deviation.reshape(shape)
