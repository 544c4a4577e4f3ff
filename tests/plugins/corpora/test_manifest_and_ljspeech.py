import gzip
import json
import unicodedata

import pytest

from speechbuild import BadRow, RecipeError, Recording
from speechbuild_corpora.ljspeech import LJSpeech
from speechbuild_corpora.manifest import Manifest


def manifest(tmp_path, *rows, **settings):
    (tmp_path / "m.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return list(Manifest(path=tmp_path / "m.jsonl", **settings).utterances())


def test_a_manifests_id_is_its_column_or_else_the_relative_path_and_offset(tmp_path):
    rows = manifest(
        tmp_path,
        {"audio_filepath": "./a/b.v2.wav"},
        {"audio_filepath": str(tmp_path / "a/c.flac"), "offset": 0},
        {"audio_filepath": "../d.wav", "offset": "1.50"},
        {"audio_filepath": "e.wav", "id": 7},
    )
    assert [row.id for row in rows] == ["a/b.v2", "a/c", "../d@1.5", "7"]
    (row,) = manifest(tmp_path, {"audio_filepath": "f.wav"}, audio_root=tmp_path / "root")
    assert (row.id, row.recording.path) == ("f", str(tmp_path / "root/f.wav"))


def test_a_duration_cuts_only_beside_an_offset(tmp_path):
    row = {"audio_filepath": "a.wav", "duration": 2, "text": "007", "lang": "en"}
    whole, span = manifest(tmp_path, row, row | {"offset": 0})
    assert (whole.recording.duration, span.recording.duration) == (None, 2)
    assert whole.fields == {"text": "007", "lang": "en"}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([1], "expected an object"),
        ({"sound": "a.wav"}, "no audio_filepath; it has sound"),
        ({"audio_filepath": "a.wav", "offset": "soon"}, "offset should be a number"),
        ({"audio_filepath": "a.wav", "offset": "1,500"}, "a decimal comma or a comma for thou"),
    ],
)
def test_a_bad_manifest_row_names_its_line_and_cause(tmp_path, row, cause):
    _, bad = manifest(tmp_path, {"audio_filepath": "a.wav"}, row)
    assert bad.origin == (tmp_path / "m.jsonl", 2)
    assert cause in bad.detail


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_ljspeech_text_stays_as_typed_however_the_file_was_saved(tmp_path, encoding, newline):
    lines = ['a|"Café, 1455|"Café, fourteen', "", "b|NA\u2028null", "c|x||", "||"]
    (tmp_path / "metadata.csv").write_bytes(newline.join(lines).encode(encoding))
    rows = list(LJSpeech(path=tmp_path).utterances())
    assert [(row.id, row.origin.line, *row.fields.values()) for row in rows] == [
        ("a", 1, '"Café, 1455', '"Café, fourteen'),
        ("b", 3, "NA\u2028null", "NA\u2028null"),
        ("c", 4, "x", "x"),
    ]
    assert rows[0].recording.path == f"{tmp_path}/wavs/a.wav"


@pytest.mark.parametrize(
    "line", ['a;"""A"", 1";"""A"", one"', 'a\t"A", 1\t"A", one', '"a"|"""A"", 1"|"""A"", one"']
)
def test_ljspeech_as_a_spreadsheet_saves_it(tmp_path, line):
    (tmp_path / "metadata.csv").write_text(line)
    (row,) = LJSpeech(path=tmp_path).utterances()
    assert (row.id, row.fields) == ("a", {"raw_text": '"A", 1', "text": '"A", one'})


def test_one_bad_ljspeech_line_spoils_no_other(tmp_path):
    (tmp_path / "metadata.csv").write_bytes(b"a|caf\xe9\nb,commas\nc|1|2|3\nd|fine\n")
    rows = list(LJSpeech(path=tmp_path).utterances())
    assert [isinstance(row, BadRow) for row in rows] == [True, True, True, False]
    assert "0xe9 is not UTF-8" in rows[0].detail


ROWS = [
    {"audio_filepath": "wavs/café.wav", "text": "Déjà, 007", "speaker": 3, "duration": 1.5},
    {
        "audio_filepath": "wavs/b.wav",
        "normalized_text": "NA",
        "offset": 0.25,
        "duration": 2,
        "x": [1],
    },
]


def as_lines(rows, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in rows)


def saved(tmp_path, content):
    file = tmp_path / ("m.json.gz" if content.startswith(b"\x1f\x8b") else "m.json")
    file.write_bytes(content)
    return file


def respelt(row):
    names = {
        "audio_filepath": " Audio Filepath",
        "text": "TEXT",
        "normalized_text": "text_normalized",
    }
    times = {name: str(row[name]).replace(".", ",") for name in row.keys() & {"offset", "duration"}}
    return {names.get(name, name): value for name, value in (row | times).items()}


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(as_lines(ROWS).encode()),
        gzip.compress(json.dumps(ROWS).encode("utf-16")),
        json.dumps(ROWS, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig"),
        as_lines(map(respelt, ROWS)).encode(),
        as_lines(ROWS).replace("/", "\\\\").encode(),
        unicodedata.normalize("NFD", as_lines(ROWS, ensure_ascii=False)).encode(),
    ],
    ids=["gzip", "array", "notepad", "respelt", "backslashes", "decomposed"],
)
@pytest.mark.parametrize("on_disk", ["NFC", "NFD"])
def test_a_manifest_is_the_same_however_it_was_saved(tmp_path, content, on_disk):
    clip = tmp_path / "wavs" / unicodedata.normalize(on_disk, "café.wav")
    clip.parent.mkdir()
    clip.touch()
    rows = Manifest(path=saved(tmp_path, content)).utterances()
    assert [(row.id, row.recording, row.fields, row.stated_duration) for row in rows] == [
        ("wavs/café", Recording(str(clip)), {"text": "Déjà, 007", "speaker": 3}, 1.5),
        (
            "wavs/b@0.25",
            Recording(f"{tmp_path}/wavs/b.wav", 0.25, 2),
            {"normalized_text": "NA", "text": "NA", "x": [1]},
            None,
        ),
    ]


def test_a_long_array_is_read_in_pieces_and_its_lines_are_counted(tmp_path):
    rows = [{"audio_filepath": f"{number}.wav", "text": "], " * number} for number in range(400)]
    (tmp_path / "m.json").write_text(json.dumps([*rows, 5], indent=1))
    *found, bad = Manifest(path=tmp_path / "m.json").utterances()
    assert [row.fields["text"] for row in found] == [row["text"] for row in rows]
    assert [row.origin.line for row in (*found, bad)] == list(range(2, 1603, 4))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'[{"audio_filepath": "a.wav"},\n\n{"text" 1}]', r"m\.json:3: not valid JSON"),
        (b'[{"audio_filepath": "a.wav"},\n', r"m\.json:2: not valid JSON"),
        (b'[{"a": 1}]\n[{"a": 2}]', "more follows the end"),
        (gzip.compress(as_lines(ROWS * 99).encode())[:-20], "damaged or cut short"),
        (
            gzip.compress(b"{}\n" + b"a" * 10_000_001),
            r"m\.json\.gz:2: a row may have 10,000,000 char",
        ),
        (
            gzip.compress(b'[\n{"a": "' + b"a" * 30_000_000),
            r"m\.json\.gz:2: a row may have 10,000,000",
        ),
    ],
    ids=["broken", "unclosed", "two arrays", "cut gzip", "long line", "long element"],
)
def test_a_manifest_whose_remaining_rows_cannot_be_counted_is_refused(tmp_path, content, message):
    with pytest.raises(RecipeError, match=message):
        list(Manifest(path=saved(tmp_path, content)).utterances())


def test_several_manifests_by_list_or_pattern_and_a_warning_if_one_is_held_out(project, inline):
    for name, rows in (("train[1]", project.rows[:5]), ("test", project.rows[5:])):
        (project.folder / f"{name}.json").write_text(as_lines(rows))
    for path in (["train[1].json", "test.json"], "t*.json"):
        project.recipe["sources"] = [{"manifest": {"path": path}}]
        summary = project.build()
        assert summary["kept"] == 8
        assert "it reads test.json and train[1].json as one" in summary["warnings"][0]
