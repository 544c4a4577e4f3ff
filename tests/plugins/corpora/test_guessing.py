"""What a list's values decide, when neither its header nor the recipe does."""

import csv
import io
import json

import numpy as np
import pytest
import soundfile

from speechbuild import BadRow, RecipeError
from speechbuild_corpora.ljspeech import LJSpeech
from speechbuild_corpora.manifest import Manifest
from speechbuild_corpora.table import Table

TEXTS = {
    "english": [
        "The kettle is on, so sit.",
        "We walked home.",
        "Nobody saw it.",
        "Close the gate!",
    ],
    "bare": ["the kettle is on", "we walked home", "nobody saw it", "close the gate"],
    "capitals": ["THE KETTLE IS ON", "WE WALKED HOME LATE", "NOBODY SAW IT GO", "CLOSE THE GATE"],
    "chinese": ["今天天气很好", "我们去公园散步吧", "请把门关上。", "他明天早上才回来"],
    "thai": ["วันนี้อากาศดี", "ไปเดินเล่นกัน", "กรุณาปิดประตู", "เขากลับมาแล้ว"],
    "arabic": ["الجو جميل اليوم", "هيا بنا إلى الحديقة", "أغلق الباب بسرعة", "سوف يعود غدا"],
    "ipa": ["ðə kˈɛɾəl ɪz ˈɔn .", "wiː wˈɔːkt hˈoʊm .", "nˈoʊbɑːdi sˈɔː ɪt", "klˈoʊs ðə ɡˈeɪt !"],  # noqa: RUF001
    "words": ["yes", "no", "left", "stop"],
}
SPEAKERS = {
    "names": ["anna", "boris"],
    "numbers": ["0", "12"],
    "full names": ["Anna van der Berg", "Dr. Boris Jr."],
    "chinese": ["派蒙", "神里绫华的朋友"],
    "accents": ["EN-US", "EN-default"],
}
#: Each as its publisher's lists or its reader's source has it.
LAYOUTS = {
    "piper": "{name}.wav|{text}",
    "piper, with speakers": "{name}.wav|{speaker}|{text}",
    "piper, by id": "{name}|{speaker}|{text}",
    "piper, with phoneme ids": "{name}.wav|{text}|1 0 {at} 0 23 2",
    "coqui": "audio_file|text|speaker_name\nwavs/{name}.wav|{text}|{speaker}",
    "coqui's mozilla": "{text}|{name}.wav",
    "coqui's css10": "wavs/{name}.wav|{text}|{text}|0.5{at}",
    "vits": "DUMMY1/{name}.wav|{text}",
    "vits, with speakers": "DUMMY2/{name}.wav|{speaker}|{text}",
    "styletts2": "{name}.wav|{text}|{speaker}",
    "f5": "audio_file|text\n{root}/wavs/{name}.wav|{text}",
    "gpt-sovits": "wavs/{name}.wav|{speaker}|{lang}|{text}",
    "melotts, cleaned": "wavs/{name}.wav|{speaker}|{lang}|{text}|_ dh ah {at} _|0 1 {at}|1 2 1",
    "speechbrain": 'ID,duration,wav,spk_id,wrd\nu{at},0.5,$data_root/{name}.wav,{speaker},"{text}"',
    "in tabs, the audio last": "{speaker}\t{text}\t{name}",
    "an unknown header": "Datei;Sprecher;Gesagt\n{name}.wav;{speaker};{text}",
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")
    (folder / "wavs").mkdir()
    for at in range(4):
        soundfile.write(folder / f"wavs/c{at}.wav", np.zeros(4000), 8000)
    soundfile.write(folder / "talk.wav", np.zeros((24000, 2)), 8000)
    soundfile.write(folder / "hour.flac", np.zeros(3600_000, np.int16), 1000)
    return folder


def read(root, content, name="list.txt", **settings):
    """Return the rows, which must be the same with the settings that `init` would write."""
    file = root / name
    file.write_text(content)
    kind = Manifest if "json" in name else Table
    rows = list(kind(path=file, **settings).utterances())
    if not settings:
        assert list(kind(**kind.guess_settings(file)).utterances()) == rows
    return rows


def spans(rows):
    return [
        row.detail if isinstance(row, BadRow) else (row.recording.offset, row.recording.duration)
        for row in rows
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_trainers_list_in_any_script(root, layout):
    header, _, form = LAYOUTS[layout].rpartition("\n")
    pairs = [(each, "names") for each in TEXTS] + [("english", each) for each in SPEAKERS]
    for script, speakers in pairs:
        # Under an unknown name, single words and numbers could be anything.
        if "Datei" in header and (script == "words" or speakers == "numbers"):
            continue
        rows = [
            {"text": text, "speaker": SPEAKERS[speakers][at % 2], "lang": "EN"}
            for at, text in enumerate(TEXTS[script])
        ]
        lines = [form.format(name=f"c{at}", at=at, root=root, **row) for at, row in enumerate(rows)]
        found = read(root, "\n".join([header, *lines]))
        assert [row.recording.path for row in found] == [f"{root}/wavs/c{n}.wav" for n in range(4)]
        for field in ("text", "speaker", "lang"):
            expected = [row[field] if f"{{{field}}}" in form else None for row in rows]
            assert [row.fields.get(field) for row in found] == expected, (script, speakers)


def test_a_third_column_that_says_the_same_is_the_normalised_text(root):
    rows = read(root, "c0.wav|Dr. No paid $5.|doctor no paid five dollars\nc1.wav|Yes.|yes")
    assert rows[1].fields == {"text": "Yes.", "normalized_text": "yes"}


@pytest.mark.parametrize(
    ("line", "fitting"),
    [
        ("c0.wav|anna|The kettle is on.", "speaker, text"),
        ("c0.wav|The Kettle is on.|the kettle is on.", "text, normalized_text"),
    ],
)
def test_listed_columns_that_make_sentences_speakers_are_refused(root, line, fitting):
    with pytest.raises(RecipeError, match=rf"list\.txt:1: .* `columns: \[audio, {fitting}\]`"):
        read(root, line, columns=["audio", "text", "speaker"])


def through_a_spreadsheet(lines, delimiter):
    table = [line.split(delimiter) for line in lines]
    width = max(map(len, table))
    padded = [cells + [""] * (width - len(cells)) for cells in table]
    csv.writer(file := io.StringIO(), delimiter=delimiter).writerows(padded)
    return file.getvalue()


SAID = ["One, two; three.", "Four.", 'She said "no", twice; "no".', "file"]
LINES = [f"c{at}|{text}" for at, text in enumerate(SAID)]
SAVED = {
    "split at commas": through_a_spreadsheet(LINES, ","),
    "split at semicolons": through_a_spreadsheet(LINES, ";"),
    "in one column": "\n".join('"{}"'.format(line.replace('"', '""')) for line in LINES),
    "commented": "\n".join(["# by hand, in May", "#note", *LINES[:2], "# c9|Gone.", *LINES[2:]]),
    "fenced": "\n".join(["```csv", *LINES, "```"]),
    "titled": "\n".join(["My voice", "", *LINES]),
    "as pandas quotes it": "\n".join(through_a_spreadsheet([line], "|") for line in LINES),
    "with a header": "\n".join(["id|text", *LINES]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_pipe_list_is_the_same_however_it_was_saved(root, form):
    for rows in (read(root, SAVED[form], "metadata.csv"), LJSpeech(path=root).utterances()):
        assert [f"{row.id}|{row.fields['text']}" for row in rows] == LINES


@pytest.mark.parametrize(
    "texts",
    [
        ["मैं घर गया| वह लौट आया|", "आज मौसम अच्छा है|", "पानी पी लो"],
        ["मैं घर गया |वह लौट आया |", "कल बारिश होगी|छाता रखना|"],
        ["আমি বাড়ি যাই| সে আসে| ঠিক আছে||", "পানি খাও|"],
    ],
)
def test_a_pipe_that_ends_an_indic_sentence_is_text(root, texts):
    content = "\n".join(f"c{at}|{text}" for at, text in enumerate(texts))
    for rows in (read(root, content, "metadata.csv"), LJSpeech(path=root).utterances()):
        assert [row.fields["text"] for row in rows] == texts
    (row,) = read(root, "c0.wav|राम|मैं घर गया| वह लौट आया|")
    assert row.fields == {"speaker": "राम", "text": "मैं घर गया| वह लौट आया|"}


def test_a_stray_delimiter_costs_its_row_and_never_half_its_text(root):
    content = "c0|One thing| and then another.\nc1|We walked home.\nc2|Nobody saw it."
    for rows in (read(root, content, "metadata.csv"), list(LJSpeech(path=root).utterances())):
        assert [isinstance(row, BadRow) for row in rows] == [True, False, False]
    (root / "metadata.csv").write_text("c1|We walked home.\n" * 300 + content)
    assert isinstance(list(LJSpeech(path=root).utterances())[300], BadRow)
    assert "it has 3 cells" in read(root, "c0.wav,Hello, world\nc1.wav,Hi")[0].detail


def test_signed_urls_need_no_header(root):
    url = "https://example.invalid/a.wav?X-Amz-Signature=1&b=2"
    (row,) = read(root, f"{url},Some words.,anna")
    assert (row.recording.path, row.fields) == (url, {"text": "Some words.", "speaker": "anna"})


@pytest.mark.parametrize(
    ("columns", "first", "second"),
    [
        ("start,end", "0,0.9", "1.5,2.5"),
        ("start,end", "0,900", "1500,2500"),
        ("start,stop", "0,7200", "12000,20000"),
        ("begin_time,end_time", "0.0,7200.0", "12000.0,20000.0"),
        ("offset,duration", "0,900", "1500,1000"),
        ("start,end", "00:00:00.000,00:00:00.900", "0:01.5,0:02.5"),
        ("start_ms,end_ms", "0,900", "1500,2500"),
        ("Start (s),Duration (ms)", "0,900", "1.5,1000"),
        ("startSample,endSample", "0,7200", "12000,20000"),
        ("开始,结束", "0,900", "1500,2500"),
        ("onset,offset", "0,0.9", "1.5,2.5"),
    ],
)
def test_times_in_any_unit_cut_the_same_in_any_format(root, columns, first, second):
    lines = [f"talk.wav,{first},first words", f"talk.wav,{second},second words"]
    header = f"file,{columns},text"
    objects = [json.dumps(row) for row in csv.DictReader([header, *lines])]
    lists = {"t.csv": [header, *lines], "m.jsonl": ["# a comment", *objects, "```"]}
    if "uration" not in columns:
        lists["headless.csv"] = lines
    for name, content in lists.items():
        rows = read(root, "\n".join(content), name)
        assert spans(rows) == [(0, 0.9), (1.5, 1)]
        assert [(row.id, *row.fields) for row in rows] == [("talk", "text"), ("talk@1.5", "text")]


def test_times_that_fit_in_two_units_are_refused_with_both(root):
    content = "file,start,end,text\nhour.flac,0,900,Chapter one\nhour.flac,1000,1900,Chapter two"
    with pytest.raises(RecipeError, match=r"(?s)seconds` .* 900 s.*milliseconds` .* 0\.9 s"):
        read(root, content)
    assert spans(read(root, content, time_unit="seconds")) == [(0, 900), (1000, 900)]


def test_an_empty_time_is_not_zero(root):
    lines = ["talk.wav,,2", "talk.wav,1,", "talk.wav,1,2", "wavs/c0.wav,,", "talk.wav,,"]
    assert spans(read(root, "\n".join(["file,start,end", *lines]))) == [
        "it ends at 2, and its start is empty",
        "it starts at 1, and its end is empty",
        (1, 1),
        (0, None),
        "its start is empty, and other rows cut its audio",
    ]


def test_the_times_of_clips_that_are_cut_already_are_carried(root):
    rows = read(root, "file,start,end\nwavs/c0.wav,0,0.5\nwavs/c1.wav,70,70.5")
    assert (spans(rows), rows[1].fields) == ([(0, None)] * 2, {"start": 70, "end": 70.5})


@pytest.mark.parametrize("start", ["2024-05-01 10:00", [0.1, 0.3]])
def test_a_date_or_the_times_of_words_cut_nothing(root, start):
    (row,) = read(root, "# One\n" + json.dumps([{"file": "talk.wav", "start": start}]), "m.json")
    assert (spans([row]), row.fields) == ([(0, None)], {"start": start})


def test_the_span_in_speechbrains_older_csv(root):
    rows = ["ID, duration, wav, wav_format, wav_opts", "a, 0.5, $data_folder/wavs/c0.wav, wav, "]
    rows.append("b, 1.0, $data_folder/talk.wav, wav, start:4000 stop:12000")
    found = read(root, "\n".join(rows))
    assert sorted(spans(found)) == [(0, None), (0.5, 1)]
    assert not any("text" in row.fields for row in found)


@pytest.mark.parametrize(
    ("file", "cells", "channels"),
    [
        ("talk.wav", "0 1", [0, 1]),
        ("talk.wav", "1 2", [0, 1]),
        ("talk.wav", "B A", [1, 0]),
        ("talk.wav", "left right", [0, 1]),
        ("talk.wav", "BBC BBC", [None, None]),
        ("wavs/c0.wav", "0 1", [None, None]),
    ],
)
def test_a_channel_column_picks_a_channel_if_the_audio_has_it(root, file, cells, channels):
    rows = read(root, "\n".join(["file,channel", *(f"{file},{each}" for each in cells.split())]))
    assert [row.recording.channel for row in rows] == channels
    assert len({row.id for row in rows}) == len(set(channels))


@pytest.mark.parametrize("indent", [None, 2])
def test_speechbrains_json(root, indent):
    rows = {
        "u1": {"wav": "{data_root}/talk.wav", "start": 0, "stop": 8000, "words": "IT IS ON NOW"},
        "u2": {
            "wav": {"file": "{data_root}/talk.wav", "start": 8000, "stop": 20000},
            "words": "WE WALKED HOME LATE",
        },
    }
    found = read(root, json.dumps(rows, indent=indent), "train.json")
    assert spans(found) == [(0, 1), (1, 1.5)]
    assert {row.id: row.fields["text"] for row in found} == {k: rows[k]["words"] for k in rows}


def test_nemos_other_keys(root):
    (root / "said.txt").write_text("From a\nfile.\n")
    rows = [
        {"audio_filename": "talk.wav", "text_filepath": "said.txt", "duration": 0, "_skipme": ""},
        {"audio_filepath": "talk.wav", "offset": 1, "duration": 0, "_skipme": 0},
        {"audio_filepath": "talk.wav", "_skipme": "low character rate"},
        {"audio_filepath": "talk.wav", "text_filepath": "gone.txt"},
    ]
    whole, rest, skipped, lost = read(root, "\n".join(map(json.dumps, rows)), "m.json")
    assert (whole.fields, whole.stated_duration) == ({"text": "From a file."}, None)
    assert spans([whole, rest]) == [(0, None), (1, None)]
    assert (skipped.reason, "low character rate" in skipped.detail) == ("skipped", True)
    assert (lost.reason, "'gone.txt'" in lost.detail) == ("bad_row", True)


@pytest.mark.parametrize("prefix", ["/content/drive/voice/wavs/", "D:\\GPT-SoVITS\\slicer_opt\\"])
def test_only_init_looks_for_audio_that_has_moved(root, prefix):
    file = root / "voice.list"
    file.write_text(f"{prefix}c0.wav|anna|ZH|今天天气很好。")
    (found,) = Table(**Table.guess_settings(file)).utterances()
    (unguessed,) = Table(path=file).utterances()
    assert found.recording.path == f"{root}/wavs/c0.wav" != unguessed.recording.path


def test_audio_of_the_same_names_in_two_folders_is_never_guessed(tmp_path):
    for name in ("clean", "noisy", "train"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.wav").touch()
    with pytest.raises(RecipeError, match=r"`audio_root: .*clean` or `audio_root: .*noisy`"):
        read(tmp_path, "1.wav|Some words.", "test.csv")
    assert read(tmp_path, "1.wav|Some words.", "train.csv")[0].recording.path.endswith(
        "train/1.wav"
    )
