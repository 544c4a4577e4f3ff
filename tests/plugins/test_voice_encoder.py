"""The default model of `speaker_embedding`, against its makers' code and in a build."""

import sys
from types import ModuleType

import numpy as np
import pytest

from speechbuild import Audio, Drop
from speechbuild.testing.comparing import difference
from speechbuild_models.speaker_embedding import SpeakerEmbedding
from speechbuild_models.voice_encoder import shorten_pauses
from tests.support import DEMO_CLIPS, Project, computed, noise, save_seeded_wav2vec2, speech


@pytest.fixture(scope="module")
def embed():
    step = SpeakerEmbedding().prepare(None)
    step.setup("cpu")
    return lambda samples: step.process(Audio(samples, 16000))["speaker_embedding"]


@pytest.mark.filterwarnings("ignore:.*scipy.ndimage.morphology")
@pytest.mark.parametrize("seconds", [0.03, 0.9, 1.62, 2.1, 2.6, 6])
def test_the_embedding_is_resemblyzers(embed, seconds, monkeypatch):
    # Its package imports this for a function that is not called here.
    monkeypatch.setitem(sys.modules, "webrtcvad", ModuleType("webrtcvad"))
    import resemblyzer

    talk = np.concatenate([speech(at, 16000).samples for at in (0, 2)])
    samples = talk[3000:][: round(seconds * 16000)]
    given = resemblyzer.normalize_volume(shorten_pauses(samples), -30)
    expected = resemblyzer.VoiceEncoder("cpu", verbose=False).embed_utterance(given)
    np.testing.assert_allclose(embed(samples), expected, atol=1e-5)


def test_level_and_pauses_do_not_change_a_voice(embed):
    samples = speech(0, 16000).samples
    np.testing.assert_allclose(embed(samples / 30), embed(samples), atol=1e-4)
    assert embed(np.r_[noise(0, 5) / 1000, samples, np.zeros(48000)]) @ embed(samples) > 0.97
    with pytest.raises(Drop, match="no_embedding"):
        embed(np.zeros(16000))


@pytest.mark.parametrize("is_x_vector", [False, True])
def test_clips_that_share_passes_as_on_a_gpu_keep_their_embeddings(tmp_path, device, is_x_vector):
    step = SpeakerEmbedding()
    if is_x_vector:
        save_seeded_wav2vec2(tmp_path, "ForXVector")
        step = SpeakerEmbedding(model=tmp_path)
    step = step.prepare(None)
    step.setup(device)
    short = Audio(speech(5).samples[:15000], 22050)
    clips = [speech(0), short, Audio(np.zeros(8000), 16000), speech(4), speech(8)]
    alone = [step.embed_together([clip])[0] for clip in clips]
    assert difference(alone, step.embed_together(clips), step.batch_tolerance) is None
    assert difference(alone[0], alone[3], 10 * step.batch_tolerance)
    exact_on_cpu = 0 if device == "cpu" else step.batch_tolerance
    assert difference(alone, step.process_batch(clips), exact_on_cpu) is None


def test_a_missing_package_is_refused_with_its_command(monkeypatch):
    monkeypatch.setattr("speechbuild.extras.find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"pip install '\.\[speakers\]'"):
        SpeakerEmbedding().prepare(None)


@pytest.mark.usefixtures("inline")
def test_a_build_finds_the_demos_voices_and_keeps_their_names_as_it_grows(tmp_path):
    project = Project(tmp_path, clips=0)
    project.recipe["steps"][1:] = ["speaker_embedding", "find_speakers"]
    names = {}
    for numbers in ((0, 4, 8), (2, 3, 6, 7, 10, 11)):
        for at in numbers:
            project.add(DEMO_CLIPS[at].stem, speech(at, 16000).samples)
        assert computed(project.build())["speaker_embedding"] == len(numbers)
        for id, sample in project.samples().items():
            assert names.setdefault(id.partition("-")[0], sample["speaker"]) == sample["speaker"]
    assert len(names) == len(set(names.values())) == 3
