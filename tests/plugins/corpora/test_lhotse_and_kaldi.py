"""Lhotse writes the fixtures, and says what audio each utterance has."""

import csv

import kaldiio
import lhotse
import pytest

from speechbuild import BuildError, RecipeError
from speechbuild.cache import digest_cache
from speechbuild_corpora.kaldi import Kaldi
from tests.support import command, computed


@pytest.fixture
def sets(corpus):
    files = corpus.audio("audio/talk.wav", 3), corpus.audio("audio/word.wav")
    recordings = lhotse.RecordingSet.from_recordings(map(lhotse.Recording.from_file, files))
    spans = [("a", "talk", 0.25, 1), ("b", "talk", 1.1, 1.9), ("c", "word", 0, 0.5)]
    supervisions = lhotse.SupervisionSet.from_segments(
        lhotse.SupervisionSegment(
            *span, text=f'"{span[0]}  007', speaker="s1", language="en", custom={"snr": 3}
        )
        for span in spans
    )
    (corpus.root / "manifests").mkdir()
    return recordings, supervisions


def assert_same(corpus, cuts):
    expected = {cut.id: cut for cut in cuts}
    assert corpus.table("text", "speaker", "lang") == {
        name: (cut.supervisions[0].text, "s1", "en") for name, cut in expected.items()
    }
    for name, cut in expected.items():
        corpus.assert_audio(name, cut.load_audio().mean(axis=0))


def trimmed(recordings, supervisions):
    cuts = lhotse.CutSet.from_manifests(recordings, supervisions)
    return cuts.trim_to_supervisions(keep_overlapping=False).to_eager()


def test_recordings_with_supervisions(corpus, sets):
    sets[0].to_file(corpus.root / "manifests/my_recordings_all.jsonl.gz")
    stray = lhotse.SupervisionSet.from_segments([lhotse.SupervisionSegment("d", "gone", 0, 1)])
    (sets[1] + stray).to_file(corpus.root / "manifests/my_supervisions_all.jsonl.gz")
    assert corpus.init() == "lhotse"
    assert_same(corpus, trimmed(*sets))
    assert (corpus.drops(), corpus.samples()["a"]["snr"]) == ({"d": "bad_row"}, 3)


@pytest.mark.parametrize("name", ["cuts.jsonl.gz", "cuts.json"])
def test_cuts(corpus, sets, name):
    cuts = trimmed(*sets)
    others = [cuts[0].pad(2).with_id("mixed"), cuts[0].perturb_speed(1.1).with_id("fast")]
    lhotse.CutSet.from_cuts([*cuts, *others]).to_file(corpus.root / name)
    assert corpus.init() == "lhotse"
    assert_same(corpus, cuts)
    assert corpus.drops() == {"mixed": "bad_row", "fast": "bad_row"}


def test_a_cut_with_several_supervisions_gives_each(corpus, sets):
    talk = lhotse.CutSet.from_manifests(*sets)[0].truncate(offset=0.125)
    lhotse.CutSet.from_cuts([talk]).to_file(corpus.root / "cuts.jsonl")
    corpus.init()
    assert_same(corpus, [cut for cut in trimmed(*sets) if cut.id != "c"])


def test_each_side_of_a_call_is_its_own_channel(corpus):
    recordings = lhotse.RecordingSet.from_recordings(
        [lhotse.Recording.from_file(corpus.audio("call.wav", 1, channels=2))]
    )
    supervisions = lhotse.SupervisionSet.from_segments(
        lhotse.SupervisionSegment(
            f"{n}", "call", 0.5, 0.5, n, text="hi", speaker="s1", language="en"
        )
        for n in (0, 1)
    )
    recordings.to_file(corpus.root / "recordings.jsonl")
    supervisions.to_file(corpus.root / "supervisions.jsonl")
    corpus.init()
    assert_same(corpus, trimmed(recordings, supervisions))
    corpus.plugin(
        """
        class Start(Step):
            name = "start"
            reads = writes = ("recording",)
            def process(self, recording):
                return {"recording": recording.cut(0, 0.25)}
        """,
        steps="Start",
    )
    corpus.recipe["steps"].insert(0, "start")
    corpus.build()
    corpus.assert_audio("1", corpus.clips["call.wav"][8000:12000, 1])


def test_a_recording_with_a_file_for_each_channel(corpus):
    files = corpus.audio("pair.flac", 5, 2), corpus.audio("c.wav", 5), corpus.audio("d.wav", 4.99)
    sources = [
        lhotse.AudioSource("file", channels, str(file))
        for channels, file in zip(([0, 1], [2], [3]), files, strict=True)
    ]
    recordings = lhotse.RecordingSet([lhotse.Recording("r", sources, 16000, 80000, 5.0)])
    channels = {"all": [0, 1, 2, 3], "one": 2, "across": [1, 2], "inside": 1}
    supervisions = lhotse.SupervisionSet.from_segments(
        lhotse.SupervisionSegment(name, "r", 4, 1, own, text="hi", speaker="s1", language="en")
        for name, own in channels.items()
    )
    recordings.to_file(corpus.root / "recordings.jsonl")
    supervisions.to_file(corpus.root / "supervisions.jsonl")
    corpus.init()
    for changed in (None, "pair.flac"):
        if changed:
            corpus.audio(changed, 5, 2)
            assert computed(corpus.build()) == {"resample": 3}
        for name, own in channels.items():
            corpus.assert_audio(name, recordings["r"].load_audio(own)[:, 64000:].mean(axis=0))
    corpus.text("d.wav", "not audio")
    corpus.build(accept_changes=True)
    assert corpus.drops() == {"all": "unreadable_audio"}


@pytest.mark.parametrize("audio_format", ["flac", "original"])
def test_shar(corpus, sets, audio_format):
    cuts = lhotse.CutSet.from_cuts(cut.with_id(f"x/{cut.id}.1") for cut in trimmed(*sets))
    for name, own in (("train", cuts.subset(first=2)), ("dev", cuts.subset(last=1))):
        (corpus.root / name).mkdir()
        own.to_shar(corpus.root / name, {"recording": audio_format}, shard_size=1)
    with lhotse.shar.JsonlShardWriter(f"{corpus.root}/dev/mood.%06d.jsonl.gz") as added:
        added.write({"cut_id": "x/c.1", "mood": "calm"})
    assert corpus.init() == "lhotse"
    theirs = [lhotse.CutSet.from_shar(in_dir=corpus.root / name) for name in ("train", "dev")]
    assert_same(corpus, [*theirs[0], *theirs[1]])
    assert corpus.table("split", "mood") == {
        "x/a.1": ("train", None),
        "x/b.1": ("train", None),
        "x/c.1": ("dev", "calm"),
    }
    tar = corpus.root / "train/recording.000001.tar"
    tar.write_bytes(tar.read_bytes()[:9000])
    corpus.build(accept_changes=True)
    assert corpus.drops() == {"x/b.1": "bad_row"}
    corpus.recipe["sources"] = [{"webdataset": {"path": "corpus/dev"}}]
    with pytest.raises(RecipeError, match="is Lhotse Shar, whose texts are in its cuts"):
        corpus.build()


def test_a_kaldi_directory(corpus, sets):
    lhotse.kaldi.export_to_kaldi(*sets, corpus.root / "data/train")
    assert corpus.init() == "kaldi"
    assert_same(corpus, trimmed(*sets))


def test_every_line_of_a_kaldi_directory_is_accounted_for(corpus):
    clip = corpus.audio("wav/two sides.wav", 1, channels=2)
    (corpus.root / "all.ark").write_bytes(b"packed " + clip.read_bytes() + b"next RIFF")
    corpus.text("data/train/wav.scp", "r wav/two sides.wav", "packed all.ark:7")
    segments = ["end r 0.5 -1 1", "ark packed 0 0.5", "back r 0.5 0.2", "lost x 0 1", "twice r 0 1"]
    corpus.text("data/train/segments", *segments)
    corpus.text("data/train/text", "end", "ark NA", "unheard words", "twice one", "twice two")
    corpus.text("data/train/utt2spk", "end;ann")
    corpus.take([{"kaldi": {"path": "corpus/data/train"}}])
    assert corpus.table("text") == {"end": ("",), "ark": ("NA",)}
    corpus.assert_audio("end", corpus.clips["wav/two sides.wav"][8000:, 1])
    corpus.assert_audio("ark", corpus.clips["wav/two sides.wav"][:8000].mean(axis=1))
    assert {line["origin"].rpartition("/")[2]: line["detail"] for line in corpus.dropped()} == {
        "segments:3": "it ends at 0.2, which is not after its start at 0.5",
        "segments:4": "wav.scp has no audio for 'x'",
        "segments:5": "text has 'twice' on lines 4 and 5, which differ",
        "utt2spk:1": "expected a key, a space and a value, not 'end;ann'",
        "text:3": "it is not in segments",
    }


@pytest.mark.parametrize("between", [" ", "\t"])
@pytest.mark.parametrize("quoting", [None, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_kaldis_files_as_a_spreadsheet_saves_them(tmp_path, between, quoting):
    texts = {"a": "Plain, too.", "b": '"Whole."', "c": 'Say "no" to it.'}
    files = {
        "text": texts,
        "wav.scp": {key: f"{key}.wav" for key in texts},
        "utt2spk": dict.fromkeys(texts, "12.0"),
        "spk2gender": {"12": "f"},
    }
    for name, values in files.items():
        lines = [f"{key}{between}{value}" for key, value in values.items()]
        with open(tmp_path / name, "w", encoding="utf-16", newline="") as file:
            file.write("# Checked in May\r\n")
            if quoting is None:
                file.write("\r\n".join(lines))
            else:
                rows = [[*line.split("\t"), ""] for line in (*lines, "")]
                csv.writer(file, delimiter="\t", quoting=quoting).writerows(rows)
    rows = Kaldi(path=tmp_path).utterances()
    assert [(row.id, row.fields["text"], row.fields["gender"]) for row in rows] == [
        (key, text, "f") for key, text in texts.items()
    ]


def test_espnets_archives(corpus):
    folder = corpus.root / "dump/raw/train"
    corpus.audio("a.wav", 3)
    clip = corpus.clips["a.wav"]
    corpus.text("dump/raw/train/utt2spk", "flac ann", "wav bob")
    corpus.text("dump/raw/train/spk2gender", "ann f", "bob m")
    for key, value, options in (
        (
            "flac",
            (clip, 16000),
            {"write_function": "soundfile", "write_kwargs": {"format": "flac"}},
        ),
        ("pickled", (clip, 16000), {"write_function": "pickle"}),
        ("wav", (clip[:800], 16000), {"write_function": "soundfile"}),
        ("features", clip.reshape(-1, 80), {}),
    ):
        scp = str(folder / "wav.scp")
        kaldiio.save_ark(str(folder / "data.ark"), {key: value}, scp, append=True, **options)
    assert corpus.init() == "kaldi"
    assert corpus.table("speaker", "gender") == {"flac": ("ann", "f"), "wav": ("bob", "m")}
    corpus.assert_audio("flac", clip)
    corpus.assert_audio("wav", clip[:800])
    assert corpus.drops() == {"pickled": "unreadable_audio", "features": "unreadable_audio"}
    assert all("neither WAV nor" in line["detail"] for line in corpus.dropped())


def test_only_a_kaldi_segment_may_overrun_by_half_a_second(corpus):
    corpus.audio("r.wav", 1)
    cut = corpus.audio("cut.wav", 1.25)
    cut.write_bytes(cut.read_bytes()[:-8000])
    corpus.text("wav.scp", "r r.wav", "cut cut.wav")
    lines = "near r 0.5 1.49", "far r 0.5 1.51", "after r 1.1 1.3", "lost cut 0 1.25"
    corpus.text("segments", *lines)
    corpus.init()
    corpus.assert_audio("near", corpus.clips["r.wav"][8000:])
    drops = {"far": "span_past_end", "after": "span_past_end", "lost": "truncated"}
    assert corpus.drops() == drops
    row = {"id": "same", "audio_filepath": "corpus/r.wav", "offset": 0.5, "duration": 0.99}
    corpus.rows = [row, row | {"id": "within", "duration": 0.25}]
    corpus.recipe["sources"].append({"manifest": {"path": "manifest.jsonl"}})
    corpus.build()
    assert corpus.drops() == drops | {"same": "span_past_end"}


def test_a_command_runs_only_if_allowed_and_again_only_if_its_file_changes(corpus):
    corpus.audio("a.wav")
    corpus.audio("b.wav")
    lines = ["a a.wav", "b touch $PWD/ran.$$; cat b.wav |", "c cat c.wav |"]
    corpus.text("data/wav.scp", *lines)
    corpus.init()
    assert "runs only with `allow_commands: true`" in corpus.dropped()[0]["detail"]
    assert (set(corpus.samples()), list(corpus.root.glob("ran.*"))) == ({"a"}, [])

    corpus.init(allow_commands=True)
    corpus.assert_audio("b", corpus.clips["b.wav"])
    assert corpus.drops() == {"c": "command_failed"}
    assert computed(corpus.build()) == {"resample": 0}
    corpus.audio("b.wav", 0.75)
    corpus.audio("c.wav", 0.25)
    corpus.build()
    assert corpus.table("duration") == {"a": (0.5,), "b": (0.75,), "c": (0.25,)}

    corpus.text("data/wav.scp", "a no-such-decoder a.wav |")
    with pytest.raises(BuildError, match=r"'no-such-decoder a\.wav' exited with 127"):
        corpus.build()


def test_init_suggests_allowing_commands_only_if_a_row_has_one(corpus):
    corpus.audio("a.wav")
    for second_row, is_suggested in (("b cat a.wav |", True), ("b allow_commands.wav", False)):
        corpus.text("wav.scp", "a a.wav", second_row)
        corpus.path.unlink(missing_ok=True)
        assert command("init", corpus.root, "--output", corpus.path).exit_code == 0
        assert ("# allow_commands: true" in corpus.path.read_text()) == is_suggested


def test_a_command_that_failed_is_tried_again_though_no_file_changed(corpus, monkeypatch):
    monkeypatch.setattr(digest_cache, "_SETTLING_NS", 0)
    corpus.audio("a.wav")
    corpus.text("wav.scp", "a a.wav", 'b test -n "$MOUNTED" && cat a.wav |')
    corpus.init(allow_commands=True)
    assert corpus.drops() == {"b": "command_failed"}
    monkeypatch.setenv("MOUNTED", "yes")
    assert corpus.build()["kept"] == 2


def test_a_command_runs_again_if_any_file_that_it_names_is_another(corpus, monkeypatch):
    monkeypatch.setattr(digest_cache, "_SETTLING_NS", 0)
    corpus.audio("wav/a.wav")
    corpus.audio("other/a.wav", 0.25)
    corpus.text("tool", 'cat "$1"')
    corpus.text("wav.scp", "a sh tool wav/a.wav |")
    corpus.init(allow_commands=True)
    (corpus.root / "wav").rename(corpus.root / "old")
    (corpus.root / "other").rename(corpus.root / "wav")
    corpus.build()
    assert corpus.table("duration") == {"a": (0.25,)}
