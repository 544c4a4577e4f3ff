"""Lists in less usual forms: `init` writes a source that reads them rightly, or says why not."""

import json
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet
import pytest

from speechbuild import BadRow, RecipeError
from speechbuild.starter.recognition import recognise
from speechbuild.starter.unread_lists import unread_lists
from speechbuild_corpora.ljspeech import LJSpeech
from speechbuild_corpora.manifest import Manifest
from speechbuild_corpora.table import Table

TEXTS = ['The file says "no way" here.', "Note: the text, and  the audio."]


def rows_of(corpus):
    return [row for part in recognise(corpus.root).parts for row in part.utterances]


def fields_of(corpus, *names):
    return [tuple(map(row.fields.get, names)) for row in rows_of(corpus)]


def unread(corpus):
    found = unread_lists(corpus.root, recognise(corpus.root))
    return [str(file.relative_to(corpus.root)) for file, _ in found]


@pytest.mark.parametrize(
    ("name", "line", "clip"),
    [
        ("text", "{} {}", "{}.wav"),
        ("transcript_utf8.txt", "{}:{}", "wav/{}.wav"),
        ("transcript/all.txt", "{}   {}", "wav/train/S1/{}.wav"),
        ("index.tsv", "{}\t{}", "data/a/{}.flac"),
        ("list.txt", "{}.mp3|{}", "{}.wav"),
        ("metadata.csv", "{}|{}", "wavs/{}.WAV"),
    ],
)
def test_clips_are_found_from_their_names(corpus, name, line, clip):
    clips = [str(corpus.audio(clip.format(each))) for each in ("one", "two")]
    corpus.text(name, *map(line.format, ("one", "two"), TEXTS))
    found = [(row.recording.path, row.fields["text"]) for row in rows_of(corpus)]
    assert found == list(zip(clips, TEXTS, strict=True))


@pytest.mark.parametrize("rest", ["{0}.5 9.5 Some words.", "p22{0} Some words {0}.", "dog"])
def test_times_speakers_and_labels_after_a_space_are_not_transcripts(corpus, rest):
    lines = [f"{corpus.audio(f'a{at}.wav').stem} {rest.format(at)}" for at in range(3)]
    corpus.text("list.txt", *lines)
    assert (fields_of(corpus, "text"), unread(corpus)) == ([(None,)] * 3, ["list.txt"])


def test_a_name_never_takes_the_clip_of_another_split_or_one_of_two(corpus):
    corpus.audio("audio/train/s1/a1.wav")
    corpus.text("test.txt", "a1|Of the test set.")
    with pytest.raises(RecipeError, match="no column names audio files"):
        recognise(corpus.root)
    corpus.audio("audio/test/s2/a1.wav")
    source = Table(path=corpus.root / "test.txt", by_name=True, columns=("audio", "text"))
    (row,) = source.utterances()
    assert isinstance(row, BadRow)
    assert "audio/test/s2/a1.wav or audio/train/s1/a1.wav" in row.detail


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["a|我有3个|我有三个", "b|他5岁|他五岁"], [("我有3个", None), ("他5岁", None)]),
        (["a|yes|f3a1", "b|yes|09bc"], [("yes", "f3a1"), ("yes", "09bc")]),
        (["Datei,Sprecher,Wort", "a.wav,eva,ja", "b.wav,udo,nö"], [("ja", "eva"), ("nö", "udo")]),
        (['"a|Say ""no""."', "b|Go; now, go."], [('Say "no".', None), ("Go; now, go.", None)]),
        (['{"wav": "a.wav", "txt": "你好"}'], [("你好", None)]),
    ],
)
def test_text_and_speaker_are_told_apart(corpus, lines, expected):
    corpus.audio("a.wav"), corpus.audio("b.wav")
    corpus.text("data.list", *lines)
    assert fields_of(corpus, "text", "speaker") == expected


def test_lj_speech_is_only_what_has_its_columns_and_its_wavs(corpus):
    corpus.audio("wavs/a.wav"), corpus.audio("wavs/b.wav"), corpus.audio("wavs/c.flac")
    corpus.text("metadata.csv", "a|anna|今天天气很好", "b|boris|我们去公园吧")
    assert fields_of(corpus, "speaker") == [("anna",), ("boris",)]
    corpus.text("metadata.csv", "a|It is a WAV.", "c|It is not.")
    assert len(rows_of(corpus)) == 2
    corpus.text("metadata.csv", "a||Only the last cell.")
    assert next(LJSpeech(path=corpus.root).utterances()).fields["text"] == "Only the last cell."


def test_a_short_list_takes_the_columns_of_the_longer_split(corpus):
    lines = [f"{corpus.audio(f'{at}.wav').name}|anna|{word}" for at, word in enumerate("xyzw")]
    corpus.text("train.txt", *lines[:3])
    corpus.text("val.txt", lines[3])
    assert fields_of(corpus, "speaker", "text") == [("anna", word) for word in "xyzw"]


@pytest.mark.parametrize(
    "lines",
    [
        ["file,Start,Ende,text", "a.wav,1,2.5,Hallo."],
        ["file,开始时间,结束时间,text", "a.wav,1000,2500,你好"],
        ["file,start,end,text", "a.wav,0 days 00:00:01,0 days 00:00:02.500000,Hello."],
        ["a.wav,1,1.5,Hello.", "a.wav,2.5,0.4,Go."],
    ],
)
def test_other_names_and_forms_of_times_cut_the_audio(corpus, lines):
    corpus.audio("a.wav", 3)
    corpus.text("list.csv", *lines)
    span = rows_of(corpus)[0].recording
    assert (span.offset, span.duration) == (1, 1.5)


def test_rows_that_share_audio_pick_a_channel_or_are_refused(corpus):
    corpus.audio("a.wav")
    corpus.text("list.csv", "file,side,text", "a.wav,A,Hi.", "a.wav,B,Hello.")
    source = Table(path=corpus.root / "list.csv", channels="from_0")
    assert [row.recording.channel for row in source.utterances()] == [0, 1]
    corpus.text("list.csv", "file,when,text", "a.wav,0-1,Hi.", "a.wav,1-2,Hello.")
    with pytest.raises(RecipeError, match=r"list\.csv:3: .* audio of an earlier row"):
        recognise(corpus.root)


def test_parquet_gets_its_columns_and_its_durations_are_times(corpus):
    corpus.audio("a.wav", 3)
    times = {"start": [timedelta(seconds=1)], "end": [timedelta(seconds=2.5)]}
    table = pa.table({"file_name": ["a.wav"], "Satz": ["Guten Tag."], "spk": ["eva"], **times})
    pyarrow.parquet.write_table(table, corpus.root / "metadata.parquet")
    (part,) = recognise(corpus.root).parts
    assert part.settings["columns"] == {"audio": "file_name", "speaker": "spk", "text": "satz"}
    (row,) = part.utterances
    assert (row.recording.offset, row.recording.duration) == (1, 1.5)
    assert row.fields["text"] == "Guten Tag."


def test_transcripts_beside_clips_are_read_or_named(corpus):
    corpus.audio("a.wav")
    corpus.text("a.eaf", "File type")
    assert unread(corpus) == ["a.eaf"]
    corpus.text("a.wav.txt", "Hello.")
    assert (fields_of(corpus, "text"), unread(corpus)) == ([("Hello.",)], [])


def test_a_folder_of_audio_beside_a_list_and_its_clips_is_named(corpus):
    corpus.audio("anna/a.wav"), corpus.audio("boris/b.wav")
    corpus.text("anna/list.csv", "a.wav|Hello there.")
    assert unread(corpus) == ["boris"]


def test_a_manifest_can_keep_the_ids_of_its_paths(corpus):
    paths = ["a/b.c.wav", "./a/b.wav", "a//c.wav", "a.1/d.wav"]
    corpus.text("m.jsonl", *(f'{{"audio_filepath": "{path}", "utt_id": "x"}}' for path in paths))
    source = Manifest(path=corpus.root / "m.jsonl", columns={"id": None})
    assert [row.id for row in source.utterances()] == ["a/b.c", "a/b", "a/c", "a.1/d"]


def write_rows(corpus, *rows):
    corpus.text("rows.jsonl", *map(json.dumps, rows))


@pytest.mark.parametrize("name", ["list.csv", "list.jsonl", "metadata.parquet"])
def test_a_column_of_splits_keeps_its_rows_apart(corpus, name):
    splits = ["train", "Test", "", "dev", "test"]
    rows = [
        {"file_name": corpus.audio(f"{at}.wav").name, "text": "Hello.", "split": split}
        for at, split in enumerate(splits)
    ]
    if name.endswith("parquet"):
        pyarrow.parquet.write_table(pa.Table.from_pylist(rows), corpus.root / name)
    elif name.endswith("csv"):
        corpus.text(name, *map(",".join, [rows[0], *map(dict.values, rows)]))
    else:
        corpus.text(name, *map(json.dumps, rows), "broken")
    corpus.init()
    found = [split for _, (split,) in sorted(corpus.table("split").items())]
    assert found == ["train", "test", "train", "dev", "test"]
    assert not any("split" in warning for warning in corpus.summary["warnings"])
    assert corpus.summary["drops"] == ({"bad_row": 1, "unassigned": 2} if "json" in name else {})


@pytest.mark.parametrize(
    "row",
    [
        {"text": "Hi.", "timestamp": [1, 2.5]},
        {"text": "Hi.", "span": {"start_ms": 1000, "end_ms": 2500}},
        {"text": "Hi.", "start": "1s", "end": "2500 ms"},
        {"duration": 3, "segments": [{"id": 0, "start": 1, "end": 2.5, "text": "Hi."}]},
        {"chunks": [{"timestamp": [1, 2.5], "text": "Hi."}]},
    ],
)
@pytest.mark.parametrize("key", ["audio", "audio_filepath"])
def test_times_inside_a_row_cut_the_audio(corpus, row, key):
    write_rows(corpus, {key: corpus.audio("a.wav", 3).name} | row)
    (found,) = rows_of(corpus)
    assert (found.recording.offset, found.recording.duration) == (1, 1.5)
    assert found.fields["text"] == "Hi."


def test_segments_get_ids_of_their_own_and_leave_a_transcribed_row_whole(corpus):
    segments = [{"id": 0, "start": at, "end": at + 1, "text": "Part."} for at in (0, 2)]
    rows = [{"id": name, "audio": corpus.audio(f"{name}.wav", 3).name} for name in "ab"]
    rows[1] |= {"text": "All of it.", "timestamps": [0, 1]}
    write_rows(corpus, *(row | {"segments": segments} for row in rows))
    found = [(row.id, row.recording.duration) for row in rows_of(corpus)]
    assert found == [("a-0", 1), ("a-1", 1), ("b", None)]


@pytest.mark.parametrize("first", [None, "", float("nan")])
def test_a_short_row_with_an_empty_offset_is_not_the_whole_recording(corpus, first):
    row = {"audio_filepath": corpus.audio("a.wav", 5).name, "offset": first, "duration": 2}
    write_rows(corpus, row, row | {"offset": 3}, row | {"duration": 5, "id": "all"})
    rows = Manifest(path=corpus.root / "rows.jsonl").utterances()
    found = {each.origin.line: each for each in rows}
    assert "its start is empty" in found[1].detail
    assert (found[3].id, found[3].recording.duration) == ("all", None)


def test_the_sides_of_a_call_are_picked_or_refused_and_never_mixed(corpus):
    def channels(key, *sides):
        rows = ({"id": str(each), "audio": "a.wav", "text": "Hi.", key: each} for each in sides)
        write_rows(corpus, *rows)
        return [row.recording.channel for row in rows_of(corpus)]

    corpus.audio("a.wav", channels=2)
    assert channels("channel", [0], [1]) == channels("channel_selector", 0, 1) == [0, 1]
    with pytest.raises(RecipeError, match="'agent' or 'customer' for one file"):
        channels("channel", "agent", "customer")


def test_counts_of_samples_and_of_sentences_are_neither_text_nor_speaker(corpus):
    names = [corpus.audio(f"a{at}.wav").name for at in range(3)]
    cells = zip([7, 8, 7], names, [*TEXTS, TEXTS[0]], [48000, 51200, 64000], strict=True)
    corpus.text("train.tsv", *("\t".join([*map(str, row), "MALE"]) for row in cells))
    assert fields_of(corpus, "speaker", "gender") == [(None, "MALE")] * 3

    corpus.text("train.tsv", ".", *(f"{name}\t{48000 + at}" for at, name in enumerate(names)))
    with pytest.raises(RecipeError, match=r"(?s)\[audio, text\].*\[audio, column_2\]"):
        recognise(corpus.root)


def test_a_translation_is_not_taken_for_the_normalised_text(corpus):
    corpus.audio("wavs/a.wav"), corpus.audio("wavs/b.wav")
    corpus.text("metadata.csv", "a|We walked home.|Wir gingen heim.", "b|Sit down.|Nimm Platz.")
    with pytest.raises(RecipeError, match="two ways"):
        recognise(corpus.root)


def test_a_speaker_in_camel_case_is_the_speaker(corpus):
    write_rows(corpus, {"audioPath": corpus.audio("a.wav").name, "speakerId": "eva"})
    assert fields_of(corpus, "speaker") == [("eva",)]


@pytest.mark.parametrize("name", ["txt.done.data", "train.wrd", "PROMPTS"])
def test_lists_without_a_usual_extension_are_named(corpus, name):
    corpus.audio("wav/a.wav")
    corpus.text(name, '( a "Some words." )')
    assert unread(corpus) == [name]
