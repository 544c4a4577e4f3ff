"""What the engine does for a step that cuts: partitions, parts left out, word times, progress."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from speechbuild import BuildError, RecipeError
from speechbuild.cli.plan import _describe
from speechbuild.execution.meter import StepMeter
from speechbuild.progress import show_progress
from speechbuild.sources.partitioning import Partitioner
from speechbuild.steps.computing import Computer
from tests.support import answer, computed, content_of, noise

pytestmark = pytest.mark.usefixtures("inline")

RATE = 8000
PLUGIN = """
    class Cut(Step):
        name = "cut"
        reads = ("recording", "text")
        writes = ("recording", "text", "words")
        timed_fields = ("words",)

        def process(self, recording, text):
            pieces = []
            for at, word in enumerate(text.split()):
                cut = recording.cut(10 * at, 1)
                fields = {"recording": cut, "text": word, "words": [[word, 0.4, 0.6]]}
                pieces.append(Piece(f"@{at}", Drop("unread", "a dash") if word == "-" else fields))
            return pieces

    class Shorten(Step):
        name = "shorten"
        reads = ("audio",)
        writes = ("audio",)

        def process(self, audio):
            return {"audio": Audio(audio.samples[800:], audio.sample_rate)}
"""
WORDS = "one two - four five six seven eight nine ten eleven twelve thirteen"


@pytest.fixture
def book(project):
    """One recording, with a burst of noise from 0.4 to 0.6 s into every ten seconds."""
    samples = np.zeros((13, 10 * RATE))
    samples[:, 3200:4800] = noise(0, 13 * 0.2, RATE).reshape(13, -1)
    project.rows = []
    project.add("book", samples.ravel(), RATE, text=WORDS)
    project.plugin(PLUGIN, steps="Cut, Shorten")
    project.recipe["steps"] = ["cut", {"resample": {"sample_rate": RATE}}, "text"]
    return project


@pytest.fixture
def partitions(monkeypatch):
    """How many clips each step computed in each partition."""
    counts, compute = {}, Computer.compute

    def counting(self, misses, pack):
        if misses:
            counts.setdefault(self._spec.label, []).append(len(misses))
        return compute(self, misses, pack)

    monkeypatch.setattr(Computer, "compute", counting)
    return counts


def test_the_pieces_of_one_recording_go_to_several_partitions(book, partitions):
    book.build(workers=2)
    assert partitions["cut"] == [1]
    assert sorted(partitions["resample"]) == [3, 3, 3, 3]
    [line] = book.dropped()
    assert (line["id"], line["step"], line["reason"]) == ("audio/book@2", "cut", "unread")
    assert line["origin"].endswith("manifest.jsonl:1")
    book.build(workers=1, output=book.folder / "one", cache=book.folder / "other")
    assert content_of(book.folder / "one") == content_of(book.output)


def test_a_sources_spans_of_one_recording_go_to_several_partitions(book, partitions):
    book.rows = [book.rows[0] | {"offset": 10 * at, "duration": 1} for at in range(12)]
    book.recipe["steps"].remove("cut")
    book.build(workers=2)
    assert partitions["resample"] == [3, 3, 3, 3]


def test_only_a_recording_with_a_large_share_of_the_rows_is_divided():
    recordings = np.repeat(np.arange(101, dtype=np.uint64), [5000] + [50] * 100)
    offsets = np.concatenate([np.arange(5000) * 7.0, np.tile(np.arange(50) * 7.0, 100)])
    partitions = Partitioner(lambda: [(recordings, offsets)], 16).assign(recordings, offsets)
    assert Counter(partitions[:5000].tolist()) == dict.fromkeys(range(4), 1250)
    assert (np.diff(partitions[:5000]) >= 0).all()
    assert (partitions[5000:] == recordings[5000:] % 16).all()


def test_a_corrected_word_changes_one_clip_and_plan_stays_exact(book):
    book.recipe["steps"].insert(2, "trim")
    book.build(workers=2)
    book.rows[0]["text"] = WORDS.replace("nine", "nein")
    summary = book.build(workers=2)
    assert computed(summary) == {"cut": 1, "resample": 0, "trim": 0, "text": 1}
    assert summary["changes"] == {"added": 0, "removed": 0, "changed": 1, "moved": 0}
    answer("cache", "gc", book.cache, "--keep-days=0")
    book.recipe["steps"].append({"fbank": {"num_mel_bins": 10}})
    for workers in (1, 2):
        work = book.plan(f"--workers={workers}")["steps"]
        assert [(each["at_least"], each["at_most"]) for each in work.values()] == [
            *[(0, 0)] * 4,
            (12, 12),
        ]
    book.recipe["steps"].pop()
    book.assert_equals_a_clean_build()


def test_splits_by_piece_divide_one_recording_as_they_would_its_spans(book):
    book.recipe["splits"] = {"valid": 0.4, "by": "piece"}
    book.build()
    splits = {each["text"]: each["split"] for each in book.open().index.to_pylist()}
    assert set(splits.values()) == {"train", "valid"}
    book.rows[0]["text"] = WORDS.replace("-", "three")
    assert not book.plan()["warnings"]
    assert book.build()["changes"] == {"added": 1, "removed": 0, "changed": 0, "moved": 0}

    book.recipe["steps"].insert(0, {"filter": {"min_chars": 1, "only": {"split": "train"}}})
    with pytest.raises(RecipeError, match=r"the pieces that `cut` gives\. Move it below `cut`"):
        book.build()

    del book.recipe["steps"][:2]
    spans = enumerate(WORDS.split())
    book.rows = [
        book.rows[0] | {"offset": 10 * at, "duration": 1, "text": word} for at, word in spans
    ]
    del book.rows[2]
    book.build(accept_changes=True)
    assert {each["text"]: each["split"] for each in book.open().index.to_pylist()} == splits


def test_new_cuts_may_not_hand_held_out_speech_to_train(book):
    book.recipe["splits"] = {"valid": 0.4, "by": "piece"}
    book.recipe["steps"].remove("cut")
    row = book.rows[0]
    book.rows = [row | {"id": f"at{at}", "offset": at, "duration": 20} for at in range(0, 120, 20)]
    book.build()
    splits = {each["id"]: each["split"] for each in book.open().index.to_pylist()}
    first, second = next(
        pair
        for pair in pairwise(book.rows)
        if [splits[each["id"]] for each in pair] == ["train", "valid"]
    )
    start = second["offset"]

    def move_the_cut(seconds):
        first["duration"] = 20 + seconds
        second.update(offset=start + seconds, duration=20 - seconds)

    move_the_cut(4)
    assert "cut at other places" in book.plan()["warnings"][0]
    with pytest.raises(BuildError, match=rf"1 of the .* '{second['id']}', .* cut at other places"):
        book.build()
    move_the_cut(0.5)
    assert book.build()["changes"]["changed"] == 2
    # An overlap is no move while the audio is still held out.
    first["duration"] = 24
    assert book.build()["changes"]["changed"] == 1


def test_plan_gives_no_bound_on_the_clips_before_a_cut(book):
    book.build()
    book.rows[0]["text"] = WORDS.replace("-", "three")
    plan = book.plan()
    assert not plan["changes_are_bounded"]
    assert ["Clips: not known until the cuts or copies are made"] in _describe(plan)
    assert book.build()["changes"]["added"] > plan["changes"]["added"]
    book.recipe["steps"].append("trim")
    assert book.plan()["changes_are_bounded"]


def test_word_times_follow_the_audio_through_trim_speed_and_pad(book):
    trim = {"frame_length": 64, "hop_length": 16, "margin": 0.1}
    book.recipe["steps"][2:] = [{"trim": trim}, {"speed": {"factors": [0.5, 1, 2]}}, "pad"]
    book.build()
    samples = book.samples().values()
    assert len(samples) == 36
    for sample in samples:
        loud = np.flatnonzero(np.abs(np.asarray(sample["audio"])) > 0.05) / RATE
        [[_, start, end]] = sample["words"]
        assert (start, end) == pytest.approx((loud[0], loud[-1]), abs=0.003)


def test_a_sources_own_word_times_follow_cuts_and_speed(book):
    whole, words = book.rows[0], [["one", 0.4, 0.6], ["two", 10.4, 10.6]]
    book.rows = [
        whole | {"id": "cut", "text": None, "offset": 0, "duration": 12, "words": words},
        whole | {"id": "from the file's start", "offset": 10, "duration": 1, "words": words[1:]},
        whole | {"id": "a count", "offset": 0, "duration": 1, "words": 2},
    ]
    book.recipe["steps"] = ["split", "resample", {"speed": {"factors": [0.5]}}]
    book.build()
    samples = book.samples()
    assert samples.pop("a count-sp0.5")["words"] == 2
    assert samples.pop("from the file's start-sp0.5")["words"] == words[1:]
    assert sorted(sample["words"][0][0] for sample in samples.values()) == ["one", "two"]
    for sample in samples.values():
        loud = np.flatnonzero(np.abs(sample["audio"]) > 0.05) / sample["sample_rate"]
        [[_, start, end]] = sample["words"]
        assert (start, end) == pytest.approx((loud[0], loud[-1]), abs=0.003)


def test_words_follow_a_replaced_text_and_not_a_cleaned_one(book):
    words = [["Go", 0.1, 0.3], ["on!", 0.4, 0.6]]
    row = book.rows[0] | {"offset": 0, "duration": 1, "text": "Go on!", "words": words}
    book.rows = [row | {"id": name} for name in ("kept", "swapped", "longer")]
    (book.folder / "fixes.csv").write_text("id,text\nswapped,Go in!\nlonger,Do go right on!\n")
    book.recipe["steps"] = ["resample", {"override": {"path": "fixes.csv"}}]
    book.recipe["steps"].append({"text": {"case": "lower"}})
    book.build()
    found = {name: sample["words"] for name, sample in book.samples().items()}
    assert found == {"kept": words, "swapped": [words[0], ["in!", 0.4, 0.6]], "longer": []}
    assert book.samples()["kept"]["text"] == "go on!"


def test_a_step_that_would_leave_word_times_wrong_fails_the_build(book):
    book.recipe["steps"].append("shorten")
    with pytest.raises(BuildError, match=r"shorten failed: .* from 1.000 to 0.900 s.*'words'"):
        book.build()


def test_progress_counts_the_clips_after_a_cut(book, capsys):
    book.build(progress=True)
    assert re.findall(r"^(\w+): (\d+/\d+)$", capsys.readouterr().err, re.M) == [
        ("cut", "1/1"),
        ("resample", "12/12"),
        ("text", "12/12"),
    ]


def test_the_time_left_goes_by_the_pace_since_the_first_report(capsys, monkeypatch):
    step = StepMeter([1000, 1000, 3000])
    step.shares[0] = 1.0
    assert step.advance(1, 0.1, now=500) is None
    assert step.advance(1, 0.6, now=600) == pytest.approx(3400 / 5)
    monkeypatch.setattr("speechbuild.progress._SECONDS_BETWEEN_LINES", -1)
    with show_progress(True, plain=True) as progress:
        progress.update("mos", 1600, 5000, 680)
    assert capsys.readouterr().err == "mos: 1,600/5,000, about 11 min left\n"
