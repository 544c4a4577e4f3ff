"""`mos` against the models' own packages."""

import os

import numpy as np
import pytest

from speechbuild import Audio
from speechbuild_quality.mos import Mos
from tests.support import speech


def loaded(**settings):
    step = Mos(**settings).prepare(None)
    step.setup("cpu")
    return step


def test_dnsmos_equals_microsofts_own_function():
    import librosa
    from speechmos import dnsmos

    # Doubled twice, this has two windows.
    samples = np.resize(speech().samples, round(2.9 * 22050))
    expected = dnsmos.run(librosa.resample(samples, orig_sr=22050, target_sr=16000), 16000)
    names = {"mos": "ovrl", "mos_sig": "sig", "mos_bak": "bak", "mos_p808": "p808"}
    assert loaded().process(Audio(samples, 22050)) == pytest.approx(
        {ours: expected[f"{theirs}_mos"] for ours, theirs in names.items()}, abs=0.01
    )


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads as Linux does")
def test_dnsmos_starts_no_thread_and_takes_a_clip_that_overshoots():
    loaded()
    before = set(os.listdir("/proc/self/task"))
    step = loaded()
    square = np.sign(np.sin(np.arange(26000) / 20))
    assert 0 < step.process(Audio(square, 22050))["mos"] < 3
    assert set(os.listdir("/proc/self/task")) <= before


def test_distillmos_equals_microsofts_own_model(capsys):
    import distillmos
    import torch

    step = loaded(model="distillmos")
    assert not capsys.readouterr().out
    samples = np.resize(speech(rate=16000).samples, 8 * 16000)
    with torch.no_grad():
        expected = distillmos.ConvTransformerSQAModel().eval()(torch.tensor(samples)[None]).item()
    assert step.process(Audio(samples, 16000)) == {"mos": pytest.approx(expected, abs=0.01)}
