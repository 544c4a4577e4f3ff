"""The `rnnt` check, short of the probe."""

import io
import shutil
import sys

import numpy as np
import pytest

from speechbuild import BuildError, CheckFailed, open_dataset
from speechbuild_rnnt import loss
from speechbuild_rnnt.check import RnntCheck
from speechbuild_rnnt.validation import streaming, trainable
from speechbuild_rnnt.validation.corpus import Corpus
from tests.inline import builds_inline
from tests.support import Project, noise

SPOILT = ("nan", "huge", "short", "wide")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("odd #?{a,b} name"), clips=0)
    for number in range(10):
        project.add(f"clip{number}", noise(number, 0.5 + number / 10), text="abcdefghij")
    project.add("hurried", noise(10, 0.55), text="abc" * 20)
    project.add("slow", noise(11, 6), text="abc")
    project.plugin(
        """
        class Frames(Step):
            name = "frames"
            reads = ("audio", "id")
            writes = (
                Array("good", time_axis=1, rate=100),
                Array("nan", rate=100, allow_nan=True),
                *(Array(name, rate=100, allow_nan=True) for name in ("huge", "short", "wide")),
            )
            def process(self, audio, id):
                good = audio.samples.reshape(-1, 160)[:, :8]
                if id != "audio/clip4":
                    return dict.fromkeys(("nan", "huge", "short", "wide"), good) | {"good": good.T}
                return {
                    "good": good.T, "nan": good * np.nan, "huge": good * 3e38,
                    "short": good[:70], "wide": np.tile(good, 2),
                }
        """,
        steps="Frames",
    )
    project.recipe["steps"] += ["frames"]
    project.recipe["shards"] = {"count": 2, "buckets": [0.75, 1.05, 3, 4]}
    with builds_inline():
        project.build()
    return project


def check(dataset, device="cpu", **settings):
    return RnntCheck(**{"features": "good", "ignore_fields": SPOILT} | settings).run(
        dataset, device
    )


@pytest.fixture
def copy(built, tmp_path):
    return open_dataset(shutil.copytree(built.output, tmp_path / "copy"))


def test_it_says_where_it_ran_and_on_what_share(built, device):
    findings = check(built.open(), device)
    assert (findings["scored"], findings["share_scored"], findings["read"]) == (12, 1, 12)
    assert findings["device"] == device
    assert f"({device}" in findings["summary"]
    assert findings["loss_per_token"] == pytest.approx(check(built.open())["loss_per_token"], 1e-3)


def test_on_any_budget_it_scores_the_largest_of_each_bucket_and_no_more(built, monkeypatch):
    data, seen = built.open(), set()
    read = type(data).__getitem__
    monkeypatch.setattr(type(data), "__getitem__", lambda *a: seen.add(a[1]) or read(*a))
    findings = check(data, max_read=1, max_utterances=1)
    assert (findings["scored"], findings["share_read"]) == (4, 4 / 12)
    assert "4 of 12" in findings["summary"]
    ids = {data.index["id"][row].as_py().removeprefix("audio/") for row in seen}
    assert ids == {"hurried", "clip5", "clip9", "slow"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"features": "nan"}, "nan has 720 of 720 values that are not finite"),
        ({"ignore_fields": ["short"]}, "nan has 720 of 720 values that are not finite"),
        ({"features": "huge"}, "its loss or its gradient is not finite"),
        ({"ignore_fields": ["nan"]}, "its short lasts 0.70 s, and its audio 0.90 s"),
        ({"features": "wide"}, "wide has 16 bins, and other utterances have 8"),
    ],
)
def test_it_names_the_one_utterance_that_cannot_be_trained_on(built, settings, cause):
    with pytest.raises(CheckFailed, match=f"^1 of .*\n  'audio/clip4': {cause}$"):
        check(built.open(), **settings)


def test_the_odd_number_of_bins_is_blamed_even_if_it_is_read_first(built):
    corpus = Corpus(built.open(), "wide", None, SPOILT)
    odd = built.open().index["id"].to_pylist().index("audio/clip4")
    with pytest.raises(CheckFailed, match=r"^1 of .*\n  'audio/clip4'"):
        corpus.require_valid(np.roll(range(12), -odd))


def test_a_failure_keeps_every_utterance_though_its_message_shows_ten(built):
    with pytest.raises(CheckFailed, match=r"vocabulary has 3 symbols\n  and 2 more") as failure:
        check(built.open(), vocabulary_size=3)
    assert len({each["id"] for each in failure.value.findings["suspects"]}) == 12


def test_it_notices_a_sample_that_streaming_would_skip(copy):
    last = copy.index.to_pylist()[-1]
    with open(copy.shards[-1], "r+b") as shard:
        shard.seek(last["members"][0]["offset"] - 512)
        shard.write(bytes(512))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "_SAMPLES_PER_SHARD", 1)
        with pytest.raises(CheckFailed, match=f"webdataset finds no .* for {last['id']!r}"):
            check(copy)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.full(3, ord("z"), np.int32), "text_tokens has 122, which is not in the vocabulary"),
        (np.full(6, ord("a"), np.int16), "text_tokens has the length 6 in the shard, and 3 in the"),
    ],
)
def test_it_reads_the_shards_and_not_just_their_description(copy, array, cause):
    (row,) = (row for row in copy.index.to_pylist() if row["id"] == "audio/slow")
    (member,) = (each for each in row["members"] if each["name"] == "text_tokens.npy")
    np.save(encoded := io.BytesIO(), array)
    with open(copy.path / "shards" / row["shard"], "r+b") as shard:
        shard.seek(member["offset"])
        shard.write(encoded.getvalue())
    with pytest.raises(CheckFailed, match=f"'audio/slow': .*{cause}"):
        check(copy)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-10240], r"train-000000\.tar has [\d,]+ bytes, and should have"),
        (lambda data: b"?" + data[1:], r"webdataset cannot read train-000000\.tar"),
    ],
)
def test_it_notices_a_shard_that_cannot_be_streamed(copy, spoil, message):
    copy.shards[0].write_bytes(spoil(copy.shards[0].read_bytes()))
    with pytest.raises(CheckFailed, match=message):
        check(copy)


def test_a_field_that_a_split_lacks_fails_the_build(project, inline):
    project.recipe["sources"].append({"manifest": {"path": "held.jsonl", "split": "test"}})
    (project.folder / "held.jsonl").write_text('{"audio_filepath": "audio/clip1.wav", "text": "a"}')
    project.recipe["steps"].append({"fbank": {"only": {"split": "train"}}})
    project.recipe["validate"] = ["rnnt"]
    with pytest.raises(BuildError, match=r"rnnt failed: 1 of .*\n  'audio/clip1': it has no fbank"):
        project.build()


def test_another_plugins_tokens_are_held_to_the_vocabulary_size(project, inline):
    project.plugin(
        """
        class Pieces(Step):
            name = "pieces"
            reads = ("text",)
            writes = (Array("text_tokens"),)
            def process(self, text):
                return {"text_tokens": np.array([0, int(text[-1])])}
        """,
        steps="Pieces",
    )
    project.recipe["steps"][2:] = ["pieces", "fbank"]
    project.build()
    with pytest.raises(CheckFailed, match="Set `vocabulary_size`"):
        RnntCheck().run(project.open(), "cpu")
    with pytest.raises(CheckFailed, match="'audio/clip7': text_tokens has 7, and the vocabulary"):
        RnntCheck(vocabulary_size=7).run(project.open(), "cpu")
    assert RnntCheck(vocabulary_size=8).run(project.open(), "cpu")["scored"] == 8


def test_crowded_and_oddly_paced_clips_are_warnings(built):
    findings = check(built.open())
    crowded = {"id": "audio/hurried", "tokens": 60, "frames": 14}
    assert findings["too_many_tokens"] == {"count": 1, "worst": [crowded]}
    assert findings["rate_outliers"]["worst"] == [
        {"id": "audio/slow", "tokens_per_second": 0.5},
        {"id": "audio/hurried", "tokens_per_second": 109.09},
    ]
    first, second = findings["warnings"]
    assert "'audio/hurried' has 60 tokens, 14 frames" in first
    assert "'audio/slow' has 0.5 tokens per second" in second
    # The clips of 50, 60 and 70 frames have 10 tokens.
    assert check(built.open(), subsampling=8)["too_many_tokens"]["count"] == 4


@pytest.mark.parametrize(("dtype", "width"), [("float32", 4), ("bfloat16", 2)])
def test_each_buckets_batch_is_the_largest_that_fits(built, dtype, width):
    findings = check(built.open(), memory="4MB", vocabulary_size=1000, logits_dtype=dtype)
    first = findings["fits"][0]
    # The most frames are clip2's, and the most tokens are hurried's.
    assert (first["bucket"], first["utterances"], first["frames"], first["tokens"]) == (
        0,
        4,
        18,
        60,
    )
    assert first["logits_bytes"] == first["gradient_bytes"] == 18 * 61 * 1000 * width
    assert first["workspace_bytes"] == (3 * 18 * 61 + 2) * 4
    for bucket in findings["fits"]:
        each = bucket["logits_bytes"] + bucket["gradient_bytes"] + bucket["workspace_bytes"]
        assert bucket["batch_size"] * each <= 4e6 < (bucket["batch_size"] + 1) * each
    assert findings["batch_sizes"] == {4: [0, 1, 1, None, 0], 2: [0, 3, 2, None, 1]}[width]
    assert "That of 'audio/hurried' needs" in findings["warnings"][-1]


def test_a_clip_too_long_for_the_loss_is_scored_on_its_start(built, monkeypatch):
    monkeypatch.setattr(trainable, "MAX_WORK", 80_000)
    findings = check(built.open())
    assert (findings["scored"], findings["too_large"]) == (12, 1)
    assert "'audio/hurried', are so long" in findings["warnings"][-1]


@pytest.mark.parametrize(("method", "message"), [("forward", "loss"), ("backward", "gradient")])
def test_it_fails_if_we_disagree_with_torchaudio(built, monkeypatch, method, message):
    right = getattr(loss._Loss, method)

    def wrong(*arguments):
        result = right(*arguments)
        return result * 1.001 if method == "forward" else (result[0] * 1.001, *result[1:])

    monkeypatch.setattr(loss._Loss, method, staticmethod(wrong))
    with pytest.raises(CheckFailed, match=f"our RNN-T {message} on cpu is .*torchaudio's"):
        check(built.open())


def test_a_torchaudio_that_does_not_import_names_the_fix(built, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchaudio.functional", None)
    with pytest.raises(BuildError, match="pip install --force-reinstall torch torchaudio"):
        check(built.open())
