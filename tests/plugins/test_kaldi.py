import inspect

import numpy as np
import pytest
import torch
import torchaudio.compliance.kaldi

from speechbuild import Audio, Drop
from speechbuild_kaldi import fbank
from speechbuild_kaldi.options import FbankOptions
from speechbuild_kaldi.step import Fbank
from tests.common import references
from tests.support import speech

CLIP = speech(1, 16000).samples


def ours(samples, **options):
    return fbank(torch.from_numpy(samples)[None] * 32768, **options)[0][0].numpy()


def recomputed(samples, **options):
    """As the loader computes it for augmented audio."""
    step = Fbank(**options).prepare_to_recompute(["fbank"])
    step.setup("cpu")
    return step.process_batch([Audio(samples, step.sample_rate)], [0])[0]["fbank"]


def built(samples, **options):
    """As a build on the CPU computes it."""
    step = Fbank(**options)
    step.setup("cpu")
    return step.process_batch([Audio(samples, step.sample_rate)], [0])[0]["fbank"]


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    audible = references.above_noise_floor(expected)
    assert audible.mean() > 0.9
    np.testing.assert_allclose(actual[audible], expected[audible], rtol=0, atol=2e-3)


def test_every_option_of_torchaudios_is_offered_with_its_default():
    parameters = list(inspect.signature(torchaudio.compliance.kaldi.fbank).parameters.values())[1:]
    theirs = {each.name: each.default for each in parameters}
    assert FbankOptions(**theirs | {"num_mel_bins": 80, "snip_edges": False}) == FbankOptions()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"snip_edges": True},
        {"window_type": "hamming", "num_mel_bins": 23},
        {"window_type": "hanning", "round_to_power_of_two": False},
        {"window_type": "blackman", "blackman_coeff": 0.4},
        {"window_type": "rectangular", "preemphasis_coefficient": 0.0},
        {"remove_dc_offset": False, "use_power": False},
        {"use_energy": True, "energy_floor": 1e6},
        {"use_energy": True, "raw_energy": False, "htk_compat": True, "energy_floor": 0.0},
        {"low_freq": 100, "high_freq": -400, "subtract_mean": True},
        {"vtln_warp": 0.9},
        {"vtln_warp": 1.15, "vtln_low": 200, "vtln_high": 6000},
        {"frame_length": 10, "frame_shift": 25, "num_mel_bins": 40},
        {"sample_frequency": 22050, "frame_length": 20.5, "frame_shift": 12.5},
    ],
    ids=str,
)
def test_each_option_matches_torchaudio(options):
    assert_close(ours(CLIP, **options), references.fbank(CLIP, **options))
    assert_close(recomputed(CLIP, **options), references.fbank(CLIP, **options))
    np.testing.assert_array_equal(built(CLIP, **options), ours(CLIP, **options))


def test_linear_banks_match_torchaudio():
    expected = references.fbank(CLIP, use_log_fbank=False)
    np.testing.assert_allclose(ours(CLIP, use_log_fbank=False), expected, rtol=2e-3)
    np.testing.assert_allclose(recomputed(CLIP, use_log_fbank=False), expected, rtol=2e-3)


@pytest.mark.parametrize("length", [400, 479, 480, 128 * 160, 129 * 160])
def test_recomputed_banks_match_at_the_ends_of_clips_and_blocks(length):
    samples = CLIP[:length] + np.float32(0.1)
    assert_close(recomputed(samples), references.fbank(samples))


@pytest.mark.parametrize("length", [400, 479, 480, 256 * 160, 257 * 160, 515 * 160])
def test_a_builds_blocks_change_no_bit(length):
    samples = np.resize(CLIP, length) + np.float32(0.1)
    np.testing.assert_array_equal(built(samples), ours(samples))


def test_it_matches_kaldis_own_code():
    assert_close(ours(CLIP), references.native_fbank(CLIP))


@pytest.mark.parametrize("options", [{}, {"snip_edges": True}, {"subtract_mean": True}], ids=str)
def test_a_batch_of_unequal_clips_equals_each_alone_whatever_pads_it(device, options):
    lengths = [len(CLIP), 400, 4079, 4080, 399, 0]
    batch = torch.full((len(lengths), len(CLIP) + 7), torch.nan)
    for row, length in zip(batch, lengths, strict=True):
        row[:length] = torch.from_numpy(CLIP[:length]) * 32768
    features, counts = fbank(batch.to(device), torch.tensor(lengths), **options)
    assert counts[-2:].tolist() == [0, 0]
    for values, count, length in zip(features.cpu().numpy(), counts.tolist(), lengths, strict=True):
        assert not values[count:].any()
        if count:
            assert_close(values[:count], references.fbank(CLIP[:length], **options))
            assert_close(values[:count], ours(CLIP[:length], **options))


def test_strided_input_equals_contiguous_input(device):
    strided = (torch.from_numpy(speech(1, 32000).samples)[None] * 32768).to(device)[:, ::2]
    assert not strided.is_contiguous()
    features = fbank(strided, snip_edges=False)[0]
    assert torch.equal(features, fbank(strided.contiguous(), snip_edges=False)[0])
    assert_close(features[0].cpu().numpy(), references.fbank(strided[0].cpu().numpy() / 32768))


def test_dither_has_torchaudios_level_and_follows_each_clips_seed(device):
    silence = torch.zeros(3, 16000, device=device)
    features = fbank(silence, [16000, 8000, 8000], dither=2.0, seeds=[1, 2, 1])[0].cpu()
    alone = fbank(silence[:1, :8000], dither=2.0, seeds=[2])[0].cpu()
    torch.testing.assert_close(features[1, :50], alone[0], rtol=0, atol=2e-3)
    assert (features[1] - features[2]).abs().max() > 1
    torch.manual_seed(0)
    expected = references.fbank(np.zeros(16000, np.float32), dither=2.0)
    assert features[0].mean() == pytest.approx(expected.mean(), abs=0.1)


def test_wrong_lengths_are_refused():
    with pytest.raises(ValueError, match="lengths should be 1 numbers from 0 to 500"):
        fbank(torch.zeros(1, 500), [501])


@pytest.mark.parametrize("batched", [False, True])
def test_the_step_resamples_and_drops_what_is_too_short(device, batched):
    clips = [speech(1), Audio(speech(1).samples[:500], 22050), speech(3)]
    step = Fbank()
    # "cpu:0" takes the path that a GPU takes.
    step.setup(f"{device}:0" if batched else device)
    first, short, last = step.process_batch(clips, [0, 0, 0])
    assert isinstance(short, Drop)
    for result, clip in ((first, clips[0]), (last, clips[2])):
        assert_close(
            result["fbank"], references.fbank(references.resample(clip.samples, 22050, 16000))
        )
