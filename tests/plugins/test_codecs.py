"""Each codec against its own `encode` and `decode` in `transformers`, on the whole clip."""

import json
from functools import cache

import numpy as np
import pytest
import soundfile
import transformers

from speechbuild import Audio, Drop
from speechbuild_codecs import Decoder, dac, encodec, mimi, models, network, xcodec2
from speechbuild_codecs.step import Codec
from tests.common.seeded_codecs import (
    ARCHITECTURES,
    decode_whole,
    encode_whole,
    frames_of,
    input_rate,
    save_seeded_codec,
)
from tests.support import speech

CLIP = speech(3)
GLOBAL = ("xcodec2", "neucodec")


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    @cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        return folder, save_seeded_codec(folder, name, speech(1))

    return make


@pytest.fixture
def short_windows(monkeypatch):
    """A short clip then crosses many cuts."""
    monkeypatch.setattr(network, "_SAMPLES_PER_CHUNK", 7001)
    monkeypatch.setattr(network, "_FRAMES_PER_CHUNK", 11)
    monkeypatch.setattr(dac, "_FRAMES_PER_WINDOW", 40)
    monkeypatch.setattr(encodec, "_FRAMES_PER_WINDOW", 30)
    monkeypatch.setattr(mimi, "_WINDOW", 7)
    monkeypatch.setattr(mimi, "_DECODER_WINDOW", 15)


def ready(model, device="cpu", **settings):
    step = Codec(model=model, **settings).prepare(None)
    step.setup(device)
    return step


def at_rate_of(model, clip=CLIP):
    return clip.resampled(input_rate(model)).samples


def assert_same_codes(codes, expected):
    assert codes.shape == expected.shape
    assert np.mean(codes == expected) >= 0.999


def assert_same_audio(audio, expected):
    np.testing.assert_allclose(audio.samples, expected, rtol=0, atol=1e-3 * expected.std())


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_codes_and_audio_are_those_of_the_whole_clip(name, seeded, device, short_windows):
    folder, model = seeded(name)
    encoded = encode_whole(model, at_rate_of(model))
    expected = frames_of(encoded)
    assert min(len(set(level)) for level in expected.T) > len(expected) / 4
    step = ready(folder, device)
    arrays = step.process(CLIP)
    assert_same_codes(arrays["codes"], expected)

    declared = step.writes[0]
    assert [each.name for each in step.writes] == list(arrays)
    assert abs(len(expected) - declared.rate * CLIP.duration) < 2
    assert expected.max() < declared.pad <= np.iinfo(arrays["codes"].dtype).max

    audio = Decoder(folder, device).decode(expected, arrays.get("codes_scale"))
    assert_same_audio(audio, decode_whole(model, encoded))
    assert audio.duration == pytest.approx(CLIP.duration, abs=1 / declared.rate)


@pytest.mark.parametrize("name", ["mimi", "dac_16khz", "encodec_24khz", "encodec_48khz", "xcodec2"])
def test_the_shortest_clips_and_fewer_codebooks(name, seeded, device):
    folder, model = seeded(name)
    codebooks = min(3, models.read_shape(folder).codebooks)
    step = ready(folder, device, codebooks=codebooks)
    for length in (1, 1920, 1921):
        clip = Audio(at_rate_of(model)[9000 : 9000 + length], input_rate(model))
        expected = frames_of(encode_whole(model, clip.samples))[:, :codebooks]
        np.testing.assert_array_equal(step.process(clip)["codes"], expected)


def test_mimi_with_the_layers_that_a_gpu_takes(seeded, short_windows, monkeypatch):
    monkeypatch.setattr(mimi.cpu_layers, "is_available", lambda: False)
    folder, model = seeded("mimi")
    expected = frames_of(encode_whole(model, at_rate_of(model)))
    assert_same_codes(ready(folder).process(CLIP)["codes"], expected)


def test_neucodec_drops_a_clip_under_one_frame(seeded):
    step = ready(seeded("neucodec")[0])
    assert step.process(Audio(np.zeros(320), 16000))["codes"].shape == (1, 1)
    with pytest.raises(Drop, match="too_short"):
        step.process(Audio(np.zeros(319), 16000))


@pytest.mark.parametrize("name", GLOBAL)
def test_a_long_clips_frames_come_from_overlapping_windows(name, seeded, device, monkeypatch):
    monkeypatch.setattr(xcodec2, "_WINDOW_SECONDS", 0.8)
    monkeypatch.setattr(xcodec2, "_CONTEXT_SECONDS", 0.1)
    folder, model = seeded(name)
    samples = at_rate_of(model)
    first, second, last = (
        frames_of(encode_whole(model, samples[start : start + 12800])) for start in (0, 9600, 19200)
    )
    codes = ready(folder, device).process(CLIP)["codes"]
    assert_same_codes(codes, np.concatenate([first[:35], second[5:35], last[5:]]))
    assert len(codes) == len(samples) // 320 + (name == "xcodec2")
    assert Decoder(folder, device).decode(codes).duration == pytest.approx(len(codes) / 50)


def test_a_chunked_clip_ends_with_the_first_chunk_that_reaches_its_end(seeded):
    """`EncodecModel.encode` fails on this length, since its last two chunks are both short."""
    folder, model = seeded("encodec_48khz")
    samples = at_rate_of(model)[:47620]
    step = ready(folder)
    arrays = step.process(Audio(samples, 48000))
    assert arrays["codes"].shape == (149, 4)
    assert arrays["codes_scale"] == pytest.approx([np.sqrt(np.mean(samples**2))] * 149, rel=1e-5)
    decode = step.load_decoder()
    assert len(decode(arrays).samples) == 149 * 320
    with pytest.raises(ValueError, match="needs the clip's scale"):
        decode({"codes": arrays["codes"]})
    assert not step.process(Audio(np.zeros(500), 48000))["codes_scale"].round(7).any()


@pytest.mark.parametrize("prefix", ["Mimi", "Dac", "Encodec", "Xcodec2", "NeuCodec"])
def test_a_configuration_may_leave_out_its_defaults(prefix, tmp_path):
    config = getattr(transformers, f"{prefix}Config")()
    (tmp_path / "config.json").write_text(json.dumps(config.to_dict()))
    spelt_out = models.read_shape(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": config.model_type}))
    assert models.read_shape(tmp_path) == spelt_out


def test_the_published_mimi_past_its_sliding_window_and_back_to_words(corpora, device):
    files = [corpora / f"ljspeech/wavs/LJ001-000{number}.wav" for number in (8, 2, 5)]
    clip = Audio(np.concatenate([soundfile.read(file)[0] for file in files]), 22050)
    step = ready("kyutai/mimi", device, codebooks=8)
    model = transformers.MimiModel.from_pretrained(step.model)
    assert clip.duration * 25 > model.config.sliding_window + 40
    codes = step.process(clip)["codes"]
    assert_same_codes(codes, frames_of(encode_whole(model, at_rate_of(model, clip)))[:, :8])

    audio = step.load_decoder()({"codes": codes[:23]}).resampled(16000)
    processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    whisper = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    features = processor(audio.samples, sampling_rate=16000, return_tensors="pt").input_features
    (heard,) = processor.batch_decode(whisper.generate(features, language="en"))
    assert "has never been surpassed" in heard
