"""`segment` in builds, with its default model. test_segment_matching.py has the rest."""

import json

import numpy as np
import pytest
import soundfile

from speechbuild import Audio, Origin, Recording, Utterance
from speechbuild_models.segmenting.ctc_listener import CtcListener
from speechbuild_models.segmenting.step import Segment
from speechbuild_models.segmenting.whisper_listener import fitted
from speechbuild_models.whisper.words import Word
from tests.support import ROOT, computed, noise, save_seeded_wav2vec2

RATE = 16000
ASIDE, JUG, BREAD = "john-4", "ljspeech-2", "ljspeech-4"


def join(path, names):
    """Write the demo's clips with pauses, and return the seconds at which each begins and ends."""
    parts, spans = [], {}
    for name in names:
        audio = Audio(*soundfile.read(ROOT / f"recipes/demo/audio/{name}.flac"))
        start = sum(map(len, parts)) / RATE
        spans[name] = start, start + audio.duration
        parts += [audio.resampled(RATE).samples, np.zeros(RATE // 2)]
    soundfile.write(path, np.concatenate(parts), RATE)
    return spans


def test_a_book_a_chapter_and_a_cue_are_cut_and_a_correction_runs_no_model(project, inline):
    """One test, since each build would load the model again."""
    folder, jug = project.folder / "book", "Who moved the blue jug?"
    folder.mkdir()
    spans = join(folder / "one.wav", [JUG, ASIDE, BREAD])
    text = "Who moved the\nblue jug? Nobody knew. Warm bred needs\nnothing but butter.\n"
    (folder / "book.txt").write_text(text)
    chapter = dict.fromkeys(("text", "normalized_text"), "That is not my umbrella. Nobody knew.")
    project.rows = [
        {"audio_filepath": "book/one.wav", "id": "chapter", **chapter},
        {"audio_filepath": "book/one.wav", "id": "cue", "offset": 1, "duration": 1, "text": jug},
    ]
    project.recipe["sources"].append({"folder": {"path": "book"}})
    project.recipe["steps"] = ["segment", "resample"]
    project.build()
    of_book = [each for each in project.dropped() if each["source"] == "folder"]
    assert sorted((each["reason"], each["detail"]) for each in of_book) == [
        ("unmatched_audio", 'it sounds like "that is not my umbrella"'),
        ("unmatched_text", 'line 2, "Nobody knew."'),
    ]
    piece, cue, *clips = (sample for _, sample in sorted(project.samples().items()))
    for sample, source in zip([piece, *clips], (ASIDE, JUG, BREAD), strict=True):
        cut = [float(each) for each in sample["id"].partition("@")[2].split("-")]
        assert cut == pytest.approx(spans[source], abs=0.35)
        assert [word for word, *_ in sample["words"]] == sample["text"].split()
    assert (piece["text"], piece["normalized_text"]) == ("That is not my umbrella.", None)
    assert (cue["id"], cue["text"]) == ("cue", jug)
    assert cue["duration"] == pytest.approx(clips[0]["duration"], abs=0.1)

    (folder / "book.txt").write_text(text.replace("bred", "bread"))
    summary = project.build()
    assert (computed(summary)["segment.listen"], computed(summary)["resample"]) == (0, 0)
    assert summary["changes"] == {"added": 0, "removed": 0, "changed": 1, "moved": 0}
    assert project.samples()[clips[1]["id"]]["text"] == "Warm bread needs nothing but butter."


def test_whisper_can_listen_in_place_of_a_ctc_model(project, inline):
    spans = join(project.folder / "one.wav", [ASIDE, BREAD])
    text = "Warm bread needs nothing but butter."
    project.rows = [{"audio_filepath": "one.wav", "text": text, "lang": "en"}]
    project.recipe["steps"] = [{"segment": {"model": "openai/whisper-tiny"}}, "resample"]
    project.build()
    [sample] = project.open()
    cut = [float(each) for each in sample["id"].partition("@")[2].split("-")]
    assert (sample["text"], cut) == (text, pytest.approx(spans[BREAD], abs=0.35))
    assert [each["reason"] for each in project.dropped()] == ["unmatched_audio"]


def test_a_column_that_repeats_the_chapter_is_found_under_any_name(tmp_path):
    text = "Dr. Lee came home in 1455, and found that nobody had moved the blue jug. " * 2
    spoken = text.lower().replace("dr.", "doctor").replace("1455,", "fourteen fifty five")
    summary = "A physician returns to his house after many years, to see that all is as it was. "
    rows = [
        {"text": text, "spoken": spoken, "original": text, "summary": summary * 2, "year": 1455},
        {"text": "Yes.", "label": "yes", "raw_text": None},
    ]
    utterances = [Utterance("a", Recording(tmp_path / "a.wav"), row, Origin("")) for row in rows]
    step = Segment().prepare_for({"book": utterances})
    assert step.other_texts == ["original", "raw_text", "spoken"]


@pytest.mark.parametrize("seconds", [0.01, 20, 20.001, 39.5])
def test_the_windows_cover_each_frame_once(seconds, tmp_path):
    save_seeded_wav2vec2(tmp_path, "ForCTC")
    (tmp_path / "vocab.json").write_text(json.dumps({"<pad>": 0, "|": 1, "\u0430": 2, "\u0431": 3}))
    listener = CtcListener(tmp_path, "cpu")
    samples = (noise(0, seconds) * np.linspace(0.01, 1, round(seconds * RATE))).astype(np.float32)
    heard = listener.join([*listener.hear([*listener.windows(np.array_split(samples, 7))])])
    frames = np.pad(samples, (0, max(0, 320 - len(samples))))
    frames = frames[: len(frames) // 320 * 320].reshape(-1, 320)
    assert heard.levels == pytest.approx(120 + 20 * np.log10(frames.std(axis=1)), abs=0.51)
    assert len(heard.rivals) == len(frames)
    assert set(heard.letters) <= {"\u0430", "\u0431"}


def test_whispers_words_are_fitted_to_the_pauses_and_speech_that_it_skips_is_marked():
    words = [Word("go", 0.2, 0.5), Word("on.", 0.5, 0.8), Word("a", 0.8, 0.95), Word("b", 2, 2.4)]
    symbols = list(fitted(words, [(10, 50), (90, 120), (200, 300)]))
    assert "".join(symbol for symbol, *_ in symbols) == " go on a b unwritten"
    starts = {symbol: start for symbol, start, _ in reversed(symbols)}
    assert (starts["g"], starts["a"], starts["u"]) == (10, 90, 200)


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ("book.txt README.txt b.wav b.txt", "book.txt"),
        ("book.txt a.txt", "a.txt"),
        ("b.wav b.txt", None),
    ],
)
def test_a_recordings_text_is_its_own_file_or_the_one_that_is_nobodys(files, found, tmp_path):
    for name in ["a.wav", *files.split()]:
        (tmp_path / name).touch()
    sidecar = Segment().find_sidecar(Utterance("a", Recording(tmp_path / "a.wav"), {}, Origin("")))
    assert (sidecar and sidecar.name) == found
