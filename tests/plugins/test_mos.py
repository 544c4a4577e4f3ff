"""`mos` against the models' own packages."""

import os
from unittest.mock import Mock

import numpy as np
import pytest

from speechbuild import Audio
from speechbuild.testing.comparing import difference
from speechbuild_quality.mos import Mos
from tests.support import noise, speech


def loaded(device="cpu", **settings):
    step = Mos(**settings).prepare(None)
    step.setup(device)
    return step


def scores(step, samples, rate):
    [fields] = step.process_batch([Audio(samples, rate)])
    return fields


def test_dnsmos_equals_microsofts_own_function():
    import librosa
    from speechmos import dnsmos

    # Doubled twice, this has two windows.
    samples = np.resize(speech().samples, round(2.9 * 22050))
    expected = dnsmos.run(librosa.resample(samples, orig_sr=22050, target_sr=16000), 16000)
    names = {"mos": "ovrl", "mos_sig": "sig", "mos_bak": "bak", "mos_p808": "p808"}
    assert scores(loaded(), samples, 22050) == pytest.approx(
        {ours: expected[f"{theirs}_mos"] for ours, theirs in names.items()}, abs=0.01
    )


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads as Linux does")
def test_dnsmos_starts_no_thread_and_takes_a_clip_that_overshoots():
    loaded()
    before = set(os.listdir("/proc/self/task"))
    step = loaded()
    square = np.sign(np.sin(np.arange(26000) / 20))
    assert 0 < scores(step, square, 22050)["mos"] < 3
    assert set(os.listdir("/proc/self/task")) <= before


def test_distillmos_equals_microsofts_own_model(capsys):
    import distillmos
    import torch

    step = loaded(model="distillmos")
    assert not capsys.readouterr().out
    samples = np.resize(speech(rate=16000).samples, 8 * 16000)
    with torch.no_grad():
        expected = distillmos.ConvTransformerSQAModel().eval()(torch.tensor(samples)[None]).item()
    assert scores(step, samples, 16000) == {"mos": pytest.approx(expected, abs=0.01)}


@pytest.mark.parametrize("model", ["dnsmos", "distillmos"])
def test_a_batch_gives_each_clip_the_scores_that_it_has_alone_on_the_cpu(model, device):
    # Each is one window of both models. The quiet one would show a peak shared with the other.
    loud, quiet = np.resize(speech(rate=16000).samples, 76000), noise(0, 2.4) / 1000
    expected = loaded(model=model).process_batch([Audio(loud, 16000), Audio(quiet, 16000)])
    assert expected[0]["mos"] > expected[1]["mos"] + 0.5
    # "cpu:0" takes the path that a GPU takes.
    step = loaded(f"{device}:0", model=model)
    actual = step.process_batch([Audio(loud, 16000), Audio(quiet, 16000)])
    assert difference(actual, expected, Mos.batch_tolerance) is None


@pytest.mark.parametrize("size", [1, 40000, 144159, 144160, 176000, 500000])
def test_dnsmos_in_torch_takes_the_windows_of_microsofts_function(size):
    from speechmos.dnsmos import DNSMOS

    from speechbuild_quality.mos_torch import windows_of

    theirs, samples = DNSMOS.__new__(DNSMOS), noise(0, size / 16000).astype(np.float32)
    theirs.onnx_sess, theirs.p808_onnx_sess = (
        Mock(**{"run.return_value": [[[1, 1, 1]]]}) for _ in range(2)
    )
    theirs.audio_melspec = lambda audio: [[0]]
    theirs(samples, 16000, is_personalized_MOS=False)
    expected = [call.args[1]["input_1"][0] for call in theirs.onnx_sess.run.call_args_list]
    assert np.array_equal(windows_of(samples), expected)


@pytest.mark.parametrize(("device", "passes"), [("cpu", [1] * 21), ("cpu:0", [16, 5])])
def test_windows_share_passes_across_clips_except_on_the_cpu(device, passes):
    from speechbuild_quality.mos_windows import mean_scores

    model = Mock(side_effect=lambda windows: windows)
    clips = np.split(np.arange(21, dtype=np.float32)[:, None], [1, 19])
    assert np.concatenate(mean_scores(model, clips, device)).tolist() == [0, 9.5, 19.5]
    assert [len(call.args[0]) for call in model.call_args_list] == passes
