"""What is made at read time, against its definition."""

import json
import shutil

import numpy as np
import pytest
import torch
from scipy import ndimage, stats

from speechbuild_tts.beta_binomial import exact_prior, interpolated_prior
from tests.support import noise


def each_sample(data, epoch=0, **options):
    """The stored sample, and its row of the batch."""
    stored, loader = {sample["id"]: sample for sample in data}, data.loader(8, buckets=1, **options)
    loader.set_epoch(epoch)
    for batch in loader:
        for at, name in enumerate(batch["id"]):
            row = {key: values[at] for key, values in batch.items()}
            yield stored[name], {k: v.numpy() if torch.is_tensor(v) else v for k, v in row.items()}


def beta_binomial(frames, tokens):
    rows = np.arange(1, frames + 1)[:, None]
    return stats.betabinom.pmf(np.arange(tokens), tokens - 1, rows, frames + 1 - rows)


@pytest.mark.parametrize(("frames", "tokens"), [(1, 1), (1, 5), (7, 1), (124, 24), (870, 151)])
def test_priors_are_scipys(frames, tokens):
    np.testing.assert_allclose(
        exact_prior(frames, tokens), beta_binomial(frames, tokens), atol=1e-5
    )
    rounded = 50 * max(1, round((frames + 1) / 50)), 10 * max(1, round((tokens + 1) / 10))
    expected = ndimage.zoom(
        beta_binomial(*rounded[::-1]).T, (frames / rounded[0], tokens / rounded[1]), order=1
    )
    np.testing.assert_allclose(interpolated_prior(frames, tokens), expected, atol=1e-5)
    assert expected.shape == (frames, tokens)


@pytest.mark.parametrize(
    ("kind", "prior"), [("exact", exact_prior), ("interpolated", interpolated_prior)]
)
def test_the_prior_is_padded_on_both_axes_and_follows_the_transform(train, kind, prior):
    def add_blank(sample):
        return sample | {"text_tokens": np.append(sample["text_tokens"], 0)}

    for stored, row in each_sample(train, fields=["pitch"], align_prior=kind, transform=add_blank):
        expected = np.zeros_like(row["align_prior_matrix"])
        frames, tokens = len(stored["pitch"]), len(stored["text"]) + 1
        expected[:frames, :tokens] = prior(frames, tokens)
        np.testing.assert_array_equal(row["align_prior_matrix"], expected)
        assert "text_tokens" not in row


def test_pitch_is_normalised_on_voiced_frames(train, tmp_path):
    def moments(speakers):
        hertz = np.concatenate([each["pitch"] for each in train if each["speaker"] in speakers])
        return hertz[hertz > 0].mean(), hertz[hertz > 0].std()

    given = {
        "a": {"pitch_mean": 100, "pitch_std": 10},
        "default": {"pitch_mean": 5, "pitch_std": 2},
    }
    (tmp_path / "pitch.json").write_text(json.dumps(given))
    for mode, expected in (
        ("global", dict.fromkeys("ab", moments("ab"))),
        ("speaker", {name: moments(name) for name in "ab"}),
        ((200, 50), dict.fromkeys("ab", (200, 50))),
        (str(tmp_path / "pitch.json"), {"a": (100, 10), "b": (5, 2)}),
    ):
        for stored, row in each_sample(train, fields=[], normalize_pitch=mode):
            mean, deviation = expected[stored["speaker"]]
            normalised = (stored["pitch"] - mean) / deviation * stored["voiced_mask"]
            np.testing.assert_allclose(row["pitch"][: row["pitch_lens"]], normalised, atol=1e-4)


def test_a_segment_has_its_own_frames_and_short_clips_are_padded(train):
    starts = [set(), set()]
    for epoch, own in enumerate(starts):
        for stored, row in each_sample(train, epoch, segment=2400):
            assert (row["audio"].shape, row["log_mel"].shape) == ((2400,), (4, 24))
            assert not {"fbank", "text_tokens"} & row.keys()
            audio = np.pad(stored["audio"], (0, 2400))
            (frame,) = (
                at
                for at in range(len(audio) // 100 - 23)
                if (audio[at * 100 :][:2400] == row["audio"]).all()
            )
            mel = np.pad(stored["log_mel"], ((0, 0), (0, 24)), constant_values=-7)
            np.testing.assert_array_equal(row["log_mel"], mel[:, frame : frame + 24])
            assert row["audio_lens"] == min(2400, len(stored["audio"]))
            own.add((stored["id"], frame))
    assert starts[0] != starts[1]


def test_reference_audio_is_the_clip_or_another_of_its_speaker(train):
    speakers = {sample["audio"].tobytes(): (sample["id"], sample["speaker"]) for sample in train}

    def references(epoch, mode):
        return {
            (stored["id"], stored["speaker"]): speakers[
                row["reference_audio"][: row["reference_audio_lens"]].tobytes()
            ]
            for stored, row in each_sample(train, epoch, fields=[], reference_audio=mode)
        }

    assert all(own == other for own, other in references(0, "self").items())
    drawn = references(0, "speaker")
    assert all(own[0] != other[0] and own[1] == other[1] for own, other in drawn.items())
    assert drawn == references(0, "speaker") != references(1, "speaker")


def test_a_plugins_fields_collate_and_speaker_embeddings_have_three_modes(project, inline):
    project.plugin(
        """
        class Voice(Step):
            name = "voice"
            reads = ("duration",)
            writes = (Array("speaker_embedding", time_axis=None), "angle")
            def process(self, duration):
                vector = np.float32([np.cos(duration), np.sin(duration)])
                return {"speaker_embedding": vector, "angle": duration}

        class Codes(Step):
            name = "codes"
            reads = ("duration",)
            writes = (Array("codes", time_axis=1, pad=-1),)
            def process(self, duration):
                return {"codes": np.ones((2, round(duration * 10)), np.uint8)}
        """,
        steps="Voice, Codes",
    )
    project.write_manifest("more.jsonl", [project.rows.pop()])
    project.recipe["sources"].append({"manifest": {"path": "more.jsonl", "name": "more"}})
    project.recipe["steps"] += ["voice", {"codes": {"only": {"source": "manifest"}}}]
    project.build()
    data = project.open()
    for stored, row in each_sample(data):
        length = stored["codes"].shape[1] if "codes" in stored else 0
        assert row["codes"].tolist() == [[1] * length + [-1] * (11 - length)] * 2
        assert (row["codes_lens"], "speaker_embedding_lens" in row) == (length, False)
        np.testing.assert_array_equal(row["speaker_embedding"], stored["speaker_embedding"])
    mean = 0.85
    for _, row in each_sample(data, speaker_embedding="mean"):
        np.testing.assert_allclose(
            row["speaker_embedding"], [np.cos(mean), np.sin(mean)], atol=1e-6
        )
    shares = []
    for stored, row in each_sample(data, speaker_embedding="interpolate"):
        assert np.hypot(*row["speaker_embedding"]) == pytest.approx(1)
        shares.append(
            (np.arctan2(*row["speaker_embedding"][::-1]) - mean) / (stored["angle"] - mean)
        )
    assert 0 < min(shares) < 0.5 < max(shares) < 1


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="eSpeak NG is not installed")
def test_each_word_is_phonemes_with_the_given_probability(project, inline):
    project.rows.clear()
    project.add("a", noise(0), text=", ".join(["cat"] * 200))
    project.recipe["steps"][2] = {"text": {"tokenizer": "phonemes", "stress": False}}
    project.build()
    symbols = np.array(project.open().info["statistics"]["vocabulary"]["symbols"])
    for probability, least, most in ((0, 0, 0), (0.8, 145, 175), (1, 200, 200)):
        ((_, row),) = each_sample(project.open(), phoneme_probability=probability)
        words = "".join(symbols[row["text_tokens"]]).split(", ")
        assert least <= words.count("kæt") == 200 - words.count("CAT") <= most
