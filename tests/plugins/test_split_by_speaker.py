"""`split` with `by_speaker`: its rules on made-up verdicts, and its models on spliced speech."""

import numpy as np
import pytest

from speechbuild import BuildError, Drop, Recording
from speechbuild_models.splitting import segmentation, similar_voices
from speechbuild_models.splitting.segmentation import Segmentation, Voices
from speechbuild_models.splitting.step import Split
from speechbuild_models.splitting.turns import Kind, Stretch, find_turns
from tests.common.podcasts import RATE, mix, tight, with_noise
from tests.support import Project, computed, noise, speech

CORI, JOHN, LINDA = 0, 4, 8


def turns_in(*runs):
    """Each run is a letter and its frames: `s`peech, `o`verlap, a `c`hange in speech or in a
    `p`ause, a `w`eak sign of overlap, or `.` for a plain pause."""
    letters = np.array([letter for letter, frames in runs for _ in range(frames)])
    is_pause = np.isin(letters, list("p."))
    overlap = (letters == "o") + 0.2 * (letters == "w")
    voices = Voices(1.0 * ~is_pause, overlap, 1.0 * np.isin(letters, list("cp")))
    return find_turns(voices, is_pause, np.where(is_pause, -60, -20).astype("f4"))


def test_a_change_in_a_pause_is_cut_in_the_middle_of_the_pause():
    found = turns_in(("s", 50), ("c", 4), ("p", 6), ("c", 4), ("s", 50))
    assert found == [(0, 57, Kind.ONE_VOICE), (57, 114, Kind.ONE_VOICE)]


@pytest.mark.parametrize(("letter", "kind"), [("o", Kind.TWO_VOICES), ("c", Kind.UNCLEAR)])
def test_what_is_left_out_reaches_the_pauses_between_words(letter, kind):
    found = turns_in(("s", 50), (".", 3), ("s", 8), (letter, 20), ("s", 8), (".", 3), ("s", 50))
    assert found == [(0, 51, Kind.ONE_VOICE), (51, 91, kind), (91, 142, Kind.ONE_VOICE)]


def test_speech_that_the_windows_disagree_about_is_left_out_beside_a_pause():
    found = turns_in(("s", 50), ("p", 8), ("c", 30), ("s", 50))
    assert [each.kind for each in found] == [Kind.ONE_VOICE, Kind.UNCLEAR, Kind.ONE_VOICE]
    assert found[1].first <= 58 < 88 <= found[1].last


def test_a_weak_sign_of_overlap_counts_only_beside_a_strong_one():
    assert turns_in(("s", 50), ("w", 30), ("s", 50)) == [(0, 130, Kind.ONE_VOICE)]
    assert turns_in(("s", 50), ("w", 30), ("o", 1), ("s", 50))[1] == (47, 84, Kind.TWO_VOICES)


class ByLevel(Segmentation):
    """Takes each sample's value for its voice, and numbers the voices anew in each window."""

    def __init__(self):
        self.random = np.random.default_rng(0)

    def probabilities(self, window):
        numbers = np.r_[0, 1 + self.random.permutation(3), 4]
        return np.eye(7, dtype="f4")[numbers[window[:, 0].astype(int)]]


@pytest.mark.parametrize("parts", [1, 7, 500])
def test_the_windows_agree_whatever_they_call_the_voices(parts):
    who = np.repeat([1, 0, 1, 0, 2, 4, 2], [300, 20, 300, 10, 200, 30, 150])
    frames = np.repeat(who[:, None], 512, axis=1).astype("f4")
    anyone, overlap, change = (
        each[: len(who)] for each in ByLevel()(np.array_split(frames, parts))
    )
    assert np.array_equal(anyone, who > 0)
    assert np.array_equal(overlap, who == 4)
    assert np.flatnonzero(change).tolist() == list(range(616, 634))


def test_windows_are_made_as_the_recording_is_decoded():
    parts = iter([np.zeros((100, 512), "f4")] * 50)
    next(segmentation._windows(parts))
    assert len(list(parts)) == 46


class BySign:
    """An encoder that tells positive samples from negative ones."""

    def windows_of(self, audio, window, step):
        return [audio.samples]

    def embed(self, windows):
        return np.array([[np.mean(each > 0), np.mean(each < 0)] for each in windows])


@pytest.mark.parametrize("parts", [1, 9, 400])
def test_a_turn_is_divided_once_for_each_change_between_similar_voices(parts):
    words = [1] * 20 + [-1] * 12 + [1] * 8
    who = np.concatenate([[voice] * 16 + [0] * 4 for voice in words])
    frames = np.array_split(np.repeat(who[:, None], 512, axis=1).astype("f4"), parts)
    given = [Stretch(0, 40, Kind.TWO_VOICES), Stretch(40, 800, Kind.ONE_VOICE)]
    found = similar_voices.divide_turns(given, who == 0, frames, BySign())
    assert [each[:2] for each in found] == [(0, 40), (40, 398), (398, 638), (638, 800)]


def test_every_stretch_with_speech_is_a_span_or_a_drop():
    activity = np.ones((400, 2), "f4")
    activity[110:150] = activity[300:] = 0
    stretches = [(0, 100, 0), (100, 150, 0), (150, 180, 1), (180, 200, 0), (200, 210, 2)]
    stretches += [(210, 300, 0), (300, 400, 0)]
    pieces = Split(by_speaker=True).process(Recording("a"), None, activity, np.array(stretches))
    assert [(each.suffix, getattr(each.fields, "reason", None)) for each in pieces] == [
        ("@0.000-3.200", None),
        ("@3.200-4.800", "unclear_voice"),
        ("@4.800-5.760", "two_voices"),
        ("@5.760-6.400", "short_turn"),
        ("@6.400-6.720", "unclear_voice"),
        ("@6.720-9.600", None),
    ]
    with pytest.raises(Drop, match="no_speech"):
        Split(by_speaker=True).process(Recording("a"), None, 0 * activity, np.array(stretches))


def spliced(*turns):
    """Each turn is a voice of the demo, its clip's number, and the gap before it."""
    parts, end = [], 0.3
    for voice, number, gap in turns:
        clip = tight(speech(voice + number, RATE).samples)
        parts.append((str(voice), end + gap, clip))
        end += gap + len(clip) / RATE
    return with_noise(mix(parts), 30, np.random.default_rng(0))


def spans_of(ids, name):
    times = [id.partition("@")[2] for id in ids if id.startswith(f"audio/{name}@")]
    return sorted(tuple(map(float, each.split("-"))) for each in times)


@pytest.mark.usefixtures("inline")
def test_a_build_ships_one_voice_to_a_clip_and_accounts_for_the_rest(tmp_path):
    talk = spliced((CORI, 0, 0), (JOHN, 0, 0.1), (LINDA, 0, 0.2), (JOHN, 2, -1.2), (CORI, 2, 0.15))
    alone = spliced((CORI, 0, 0), (CORI, 1, 0.1), (CORI, 2, 0.3))
    project = Project(tmp_path, clips=0)
    project.add("talk", talk.samples, text="")
    project.add("alone", alone.samples, text="")
    project.add("hiss", noise(0, 3), text="")
    project.add("blip", noise(0, 0.01), text="")
    project.add("read", talk.samples[: 3 * RATE])
    project.recipe["steps"] = [{"split": {"by_speaker": True}}, project.recipe["steps"][0]]
    project.build()
    ids = project.samples()
    assert "audio/read" in ids
    spans = spans_of(ids, "talk")
    assert [talk.voice_of(each) for each in spans] == ["0", "4", "8", "4", "0"]
    assert sum(map(talk.clean_seconds, spans)) > 0.8 * talk.clean_seconds()
    [whole] = spans_of(ids, "alone")
    assert alone.clean_seconds(whole) == alone.clean_seconds()
    reasons = {line["id"]: line["reason"] for line in project.dropped()}
    assert (reasons.pop("audio/hiss"), reasons.pop("audio/blip")) == ("no_speech", "too_short")
    [overlap] = spans_of(reasons, "talk")
    assert list(reasons.values()) == ["two_voices"]
    assert overlap[1] - overlap[0] - talk.clean_seconds(overlap) > 1

    counts = computed(project.build(overrides={"split.max_duration": 5}))
    assert (counts["split.turns"], counts["split"]) == (0, 5)
    assert len(spans_of(project.samples(), "alone")) > 1


def test_a_folder_without_the_model_or_with_another_file_is_refused(tmp_path):
    [turns] = Split(by_speaker=True, model=tmp_path).preceded_by
    with pytest.raises(ValueError, match=r"has no onnx/model\.onnx"):
        turns.prepare(None)
    (tmp_path / "onnx").mkdir()
    (tmp_path / "onnx/model.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(BuildError, match="cannot load the model"):
        turns.prepare(None).setup("cpu")
