import json
import tracemalloc
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
import torch
from snac import SNAC

from speechbuild import Audio, BuildError
from speechbuild_snac import Decoder, codes_to_tokens, kernels, loading, streams
from speechbuild_snac.cpu_encoder import CpuEncoder
from speechbuild_snac.loading import load_model, seeded_model
from speechbuild_snac.models import ARCHITECTURES, DEFAULT_MODEL
from speechbuild_snac.step import Snac
from tests.common import references
from tests.support import speech

LENGTHS = {3: 33000, 7: 20000, 5: 9000}
CLIPS = [Audio(speech(number).samples[:length], 22050) for number, length in LENGTHS.items()]
CLIPS.append(Audio(np.ones(1) / 2, 22050))


@pytest.fixture(scope="module", autouse=True)
def each_model_loaded_once():
    with patch("speechbuild_snac.loading.load_model", cache(load_model)):
        yield


@pytest.fixture(scope="module", params=["24khz", "32khz"])
def folder(request, snac_folders):
    return snac_folders[request.param]


@pytest.fixture(scope="module")
def upstream(folder):
    return SNAC.from_pretrained(str(folder))


def encode_alone(model, clip):
    samples = references.resample(clip.samples, clip.sample_rate, model.sampling_rate)
    return references.snac_codes(model, samples)


@pytest.fixture(scope="module")
def expected(upstream):
    frames = [references.snac_frames(encode_alone(upstream, clip)) for clip in CLIPS]
    assert len(np.unique(np.concatenate(frames))) > np.concatenate(frames).size / 3
    return frames


def tokens(folder, device="cpu", clips=CLIPS, **settings):
    step = Snac(model=folder, **settings).prepare(22050)
    step.setup(device)
    return [result["snac"] for result in step.process_batch(clips)]


def assert_same_codes(actual, expected):
    assert [each.shape for each in actual] == [each.shape for each in expected]
    assert (np.concatenate(actual) == np.concatenate(expected)).mean() >= 0.999


@pytest.fixture(scope="module")
def usual(folder):
    return tokens(folder)


def test_the_cpu_encoder_gives_upstreams_codes(usual, expected):
    assert usual[0].dtype == np.uint16
    assert_same_codes(usual, expected)


@pytest.mark.parametrize(("samples", "triples"), [(61, 6), (10**5, 3000)], ids=["small", "one"])
def test_the_size_of_the_pieces_changes_no_code(folder, usual, monkeypatch, samples, triples):
    monkeypatch.setattr(streams, "_SAMPLES_PER_CHUNK", samples)
    monkeypatch.setattr(streams, "_TRIPLES_PER_CHUNK", triples)
    # In another order, since each clip finds what the last one left in the buffers.
    actual = tokens(folder, clips=CLIPS[:0:-1])[::-1]
    np.testing.assert_array_equal(np.concatenate(actual), np.concatenate(usual[1:]))


@pytest.mark.parametrize("width", [1, 3, 4])
def test_each_processors_product_is_numpys(monkeypatch, width):
    monkeypatch.setattr(kernels, "_PANEL_WIDTHS", (width,))
    random = np.random.default_rng(width)
    left, out = kernels.zeros(23, 600), kernels.zeros(23, 192)
    left[:], out[:] = random.normal(size=left.shape), random.normal(size=out.shape)
    weights = random.normal(size=(600, 192)).astype(np.float32)
    expected = out + left.astype(np.float64) @ weights
    kernels.add_product(left, kernels.packed(weights), out)
    np.testing.assert_allclose(out, expected, rtol=0, atol=1e-4)


def small_model():
    return seeded_model(ARCHITECTURES[DEFAULT_MODEL] | {"encoder_dim": 16, "decoder_dim": 32})


def test_alphas_may_be_zero_tiny_negative_or_large():
    model = small_model()
    for name, parameter in model.encoder.named_parameters():
        if name.endswith("alpha"):
            parameter[0, :4, 0] = torch.tensor([0, 1e-7, -0.7, 9])
    expected = np.concatenate(references.snac_codes(model, CLIPS[0].samples))
    assert len(set(expected)) > len(expected) / 3
    assert_same_codes([np.concatenate(CpuEncoder(model).encode([CLIPS[0].samples])[0])], [expected])


def test_the_attentions_norm_may_have_any_scale_and_shift():
    small = {"encoder_dim": 16, "decoder_dim": 64}
    model = seeded_model(ARCHITECTURES["hubertsiuzdak/snac_32khz"] | small)
    plain = np.concatenate(references.snac_codes(model, CLIPS[0].samples))
    norm, generator = model.encoder.block[-2].norm, torch.Generator().manual_seed(0)
    norm.weight.uniform_(0.5, 3, generator=generator)
    norm.bias.normal_(generator=generator)
    expected = np.concatenate(references.snac_codes(model, CLIPS[0].samples))
    assert (expected != plain).mean() > 0.2
    assert len(set(expected)) > len(expected) / 3
    assert_same_codes([np.concatenate(CpuEncoder(model).encode([CLIPS[0].samples])[0])], [expected])


def test_a_longer_clip_takes_no_memory_for_activations():
    encoder, clip = CpuEncoder(small_model()), np.tile(CLIPS[0].samples, 20)
    encoder.encode([clip[: len(clip) // 2]])
    tracemalloc.start()
    encoder.encode([clip])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The first layer's alone would be 16 times the clip.
    assert peak < 3 * clip.nbytes


def test_a_batch_of_unequal_clips_gives_each_the_codes_that_it_has_alone(folder, expected, device):
    # "cpu:0" takes the path that a GPU takes.
    assert_same_codes(tokens(folder, f"{device}:0"), expected)


def test_those_clips_do_show_the_harm_of_plain_padding(upstream, expected):
    padded = Audio(np.pad(CLIPS[2].samples, (0, 22050)), 22050)
    frames = references.snac_frames(encode_alone(upstream, padded))
    assert (frames[: len(expected[2])] != expected[2]).any()


def test_each_layout_decodes_to_upstreams_audio(folder, upstream):
    codes = encode_alone(upstream, CLIPS[2])
    torch.manual_seed(0)
    with torch.inference_mode():
        audio = upstream.decode([torch.from_numpy(level)[None] for level in codes])[0, 0].numpy()
    decoder = Decoder(folder)
    for layout in ("frames", "separator", "orpheus")[: 3 if len(codes) == 3 else 2]:
        (stored,) = tokens(folder, clips=CLIPS[2:3], layout=layout)
        torch.manual_seed(0)
        decoded = decoder.decode(stored, layout)
        assert decoded.sample_rate == upstream.sampling_rate
        np.testing.assert_allclose(decoded.samples, audio, rtol=0, atol=1e-5)
        (field,) = Snac(model=folder, layout=layout).writes
        assert field.rate * decoded.duration == pytest.approx(len(stored) - (layout == "separator"))


@pytest.mark.parametrize("name", [DEFAULT_MODEL, "hubertsiuzdak/snac_32khz"])
def test_the_reports_decoder_gives_upstreams_audio_across_its_windows(name, monkeypatch):
    small = {"encoder_dim": 4, "decoder_dim": 64, "noise": False}
    model = loading.SNAC(**ARCHITECTURES[name] | small).eval()
    monkeypatch.setattr(Snac, "_load_model", lambda _: model)
    monkeypatch.setattr("speechbuild_snac.decoder._WINDOW", 6)
    generator = torch.Generator().manual_seed(0)
    levels = range(model.n_codebooks)
    codes = [torch.randint(4096, (1, 48 << level), generator=generator) for level in levels]
    with torch.inference_mode():
        expected = model.decode(codes)[0, 0].numpy()
    decode, stored = Snac(layout="separator").load_decoder(), codes_to_tokens(codes, "separator")
    np.testing.assert_allclose(decode({"snac": stored}).samples, expected, rtol=0, atol=1e-6)
    start = decode({"snac": stored[:-20]}).samples[:50000]
    np.testing.assert_allclose(start, expected[:50000], rtol=0, atol=1e-6)


def test_repeated_frames_are_dropped_only_on_request(snac_folders):
    clips = [Audio(np.r_[CLIPS[2].samples, np.zeros(44100)], 22050)]
    (whole,) = tokens(snac_folders["24khz"], clips=clips)
    (fewer,) = tokens(snac_folders["24khz"], clips=clips, drop_repeats=True)
    kept = [list(frame) for n, frame in enumerate(whole) if n == 0 or frame[0] != whole[n - 1, 0]]
    assert len(kept) < len(whole)
    assert fewer.tolist() == kept


@pytest.mark.parametrize("unusual", [{"depthwise": False, "encoder_dim": 16}, {"encoder_dim": 8}])
def test_a_model_that_the_kernels_do_not_suit_still_encodes(tmp_path, unusual):
    config = ARCHITECTURES[DEFAULT_MODEL] | unusual | {"decoder_dim": 32}
    model = seeded_model(config)
    (tmp_path / "config.json").write_text(json.dumps(config))
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    frames = [references.snac_frames(encode_alone(model, clip)) for clip in CLIPS]
    assert_same_codes(tokens(tmp_path), frames)


def test_weights_that_would_run_code_are_refused(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "config.json").write_text(json.dumps(ARCHITECTURES[DEFAULT_MODEL]))
    torch.save({"weight": Payload()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(BuildError, match="holds more than tensors"):
        load_model(tmp_path)
    assert not (tmp_path / "ran").exists()
