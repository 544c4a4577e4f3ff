import numpy as np
import pytest
import soundfile

from speechbuild import Audio
from speechbuild_audio.speed import Speed
from speechbuild_curation.duplicates import grouping
from speechbuild_curation.duplicates.fingerprint import Fingerprint
from speechbuild_curation.duplicates.step import Dedupe
from tests.common.copies import encoded, with_gain
from tests.common.tables import table_for
from tests.support import Project, computed, noise, speech

RATE = 16000
TALK = np.concatenate([speech(at, RATE).samples for at in range(12)])


def part(start, end):
    return TALK[round(start * RATE) : round(end * RATE)]


def table_of(clips, splits=(), **columns):
    speeds = columns.get("speed_factor", [None] * len(clips))
    prints = [
        Fingerprint().process(clip if isinstance(clip, Audio) else Audio(clip, RATE), speed)
        for clip, speed in zip(clips, speeds, strict=True)
    ]
    columns |= {name: [each[name] for each in prints] for name in Dedupe.reads}
    return table_for(Dedupe(), columns, splits)


def twins(clips, splits=(), **columns):
    drops = Dedupe().process_corpus(table_of(clips, splits, **columns))
    return {row: drop.twin for row, drop in enumerate(drops) if drop}


@pytest.mark.parametrize(
    "copy",
    [
        lambda audio: encoded(audio, "mp3", 32000, 22050),
        lambda audio: encoded(audio, "opus", 24000, 48000),
        lambda audio: with_gain(audio.resampled(8000), -20),
        lambda audio: with_gain(audio, 4),
        lambda audio: audio.samples[1234:-2000],
        lambda audio: np.pad(audio.samples, (33333, 20000)),
    ],
    ids=["mp3", "opus", "quiet_at_8_khz", "clipped", "cut", "padded"],
)
def test_copies_are_found_and_other_clips_are_not(copy):
    clips = [speech(at, RATE) for at in (0, 1, 5, 6, 9, 10)]
    assert twins(clips + list(map(copy, clips))) == {6 + at: at for at in range(6)}


def test_no_two_takes_of_a_digit_are_merged(corpora):
    files = sorted(corpora.glob("digits/recordings/[169]_jackson_*.wav"))
    clips = [Audio(*soundfile.read(file)) for file in files]
    assert twins([*clips, with_gain(clips[70], -6)]) == {150: 70}


@pytest.mark.parametrize(
    ("columns", "kept"),
    [
        ({}, 0),
        ({"mos": [3.1, 3.4, None]}, 1),
        ({"mos": [3.3, 3.2, 3.1], "bandwidth_hz": [4000, 8000, 8000]}, 1),
        ({"snr_db": [20, "loud", 30]}, 2),
        ({"mos": [3.5, 3.4, 3.5], "_dedupe_is_lossless": [False, True, False]}, 1),
        ({"bandwidth_hz": [4000, 4000, 8000], "_dedupe_is_lossless": [True, True, False]}, 2),
        ({"clipped_share": [0.02, 0.0, 0.01]}, 1),
        ({"mos": [4, 4, 2], "text": [None, " ", "words"]}, 2),
        ({"mos": [4, 2, 3], "text": ["a", None, "c"], "splits": ["train", "test", "train"]}, 1),
    ],
)
def test_the_copy_that_is_kept(columns, kept):
    assert twins([part(0, 2)] * 3, **columns) == {row: kept for row in range(3) if row != kept}


def test_silence_hum_and_noise_are_never_copies():
    time = np.arange(3 * RATE) / RATE
    hum = sum(np.sin(2 * np.pi * 50 * at * time) / at for at in range(1, 60)) / 10
    clips = [np.zeros(RATE), np.zeros(RATE), np.zeros(1), noise(0, 3), noise(1, 3)]
    clips += [hum + noise(seed, 3) / 100 for seed in range(4)]
    assert twins(clips) == {}
    assert twins([hum + part(at, at + 3) / 3 for at in (0, 3, 6)]) == {}


@pytest.mark.parametrize("split_of_jingle", ["train", "test"])
def test_a_shared_jingle_merges_nothing_and_hides_no_copy(split_of_jingle):
    jingle = part(0, 3)
    clips = [jingle, *(np.r_[jingle, part(at, at + 0.9)] for at in range(5, 13))]
    clips += [np.r_[part(at, at + 2), jingle] for at in range(13, 21, 2)]
    clips += [clips[1] / 2, clips[5] / 2]
    assert twins(clips, [split_of_jingle] + ["train"] * 14) == {13: 1, 14: 5}


def test_comparisons_grow_with_the_clips_and_not_with_their_pairs(monkeypatch):
    calls, compare = [], grouping.compare
    monkeypatch.setattr(grouping, "compare", lambda *given: calls.append(1) or compare(*given))
    copies = [part(at / 997, 2) + noise(at, 2)[: len(part(at / 997, 2))] / 300 for at in range(100)]
    jingles = [np.r_[part(3, 5), part(6 + at / 4, 7 + at / 4)] for at in range(100)]
    assert twins(copies + jingles) == dict.fromkeys(range(1, 100), 0)
    assert 99 <= len(calls) <= 600


def test_neighbouring_pieces_stay_and_a_chain_is_not_one_group():
    pieces = [part(at, at + 4) for at in (0, 3.5, 7, 9)]
    assert twins(pieces, ["test", "train", "train", "test"]) == {}
    found = twins([part(at / 2, at / 2 + 5) for at in range(12)])
    assert len(found) >= 6
    assert all(twin not in found and 0 < row - twin <= 2 for row, twin in found.items())


@pytest.mark.parametrize(
    ("splits", "expected"),
    [(["train", "train"], {}), (["test", "train"], {1: 0}), (["train", "test"], {0: 1})],
)
def test_an_excerpt_counts_only_as_a_leak(splits, expected):
    assert twins([part(0, 12), part(4.123, 6)], splits) == expected


def test_speed_copies_stay_but_those_of_a_copy_do_not():
    pieces = Speed(factors=(0.9, 0.99, 1)).process(Audio(part(0, 3), RATE), None)
    clips = [piece.fields["audio"] for piece in pieces]
    factors = [piece.fields["speed_factor"] for piece in pieces]
    assert twins(clips * 2, speed_factor=factors * 2) == {3: 0, 4: 1, 5: 2}
    splits = ["train"] * 3 + ["test"]
    assert twins([*clips, part(0, 3)], splits, speed_factor=[*factors, None]) == {0: 3, 1: 3, 2: 3}


def test_held_out_sentences_are_counted_or_dropped():
    texts = ["Don't stop!", "dont  STOP", "don’t stop", "किला", "केला", "...", "?", None]  # noqa: RUF001
    splits = ["test", "train", "train", "test", "train", "test", "train", "train"]
    clips = [part(2 * at, 2 * at + 2) for at in (0, 1, 2, 3, 4, 5, 6, 1)]
    table = table_of(clips, splits, text=texts)

    def drops(**settings):
        verdicts = enumerate(Dedupe(**settings).process_corpus(table))
        return {row: (drop.reason, drop.twin) for row, drop in verdicts if drop}

    # Row 7 has the audio of row 1, and so its sentence.
    assert drops(held_out_text="drop") == dict.fromkeys([1, 2, 7], ("held_out_text", None))
    assert drops(held_out_text="keep") == {7: ("near_duplicate", 1)}
    assert table.warnings == []
    assert drops() == {7: ("near_duplicate", 1)}
    assert table.warnings[0].startswith("2 of the clips in train")


@pytest.mark.usefixtures("inline")
def test_a_build_names_the_twin_and_fingerprints_each_clip_once(tmp_path):
    project = Project(tmp_path, clips=0)
    project.add("first", part(0, 3), mos=3)
    project.add("other", part(3, 6), mos=3)
    project.recipe["steps"][1:] = ["dedupe"]
    project.build()
    project.add("worse", Audio(part(0.1, 3), RATE).resampled(8000).samples, 8000, mos=2)
    assert computed(project.build())["dedupe.fingerprint"] == 1
    (dropped,) = project.dropped()
    assert (dropped["id"], dropped["reason"]) == ("audio/worse", "near_duplicate")
    assert "audio/first" in str(dropped["twin"])
    assert not any("dedupe" in name for name in project.open()[0])


@pytest.mark.usefixtures("inline")
def test_the_original_stays_and_not_a_lossy_copy_that_scores_a_little_higher(tmp_path):
    project = Project(tmp_path, clips=0)
    for name, mos in (("a.mp3", 3.5), ("b.ogg", 3.5), ("c.flac", 3.4)):
        soundfile.write(tmp_path / name, part(0, 2), RATE)
        project.rows.append({"audio_filepath": name, "text": "words", "mos": mos})
    project.recipe["steps"][1:] = ["dedupe"]
    project.build()
    assert list(project.samples()) == ["c"]
