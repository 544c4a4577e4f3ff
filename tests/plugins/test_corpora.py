import json

import pytest

from speechbuild import BadRow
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
        ({"audio": "a.wav"}, "no audio_filepath; it has audio"),
        ({"audio_filepath": "a.wav", "offset": "1,5"}, "offset should be a number"),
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


def test_one_bad_ljspeech_line_spoils_no_other(tmp_path):
    (tmp_path / "metadata.csv").write_bytes(b"a|caf\xe9\nb,commas\nc|1|2|3\nd|fine\n")
    rows = list(LJSpeech(path=tmp_path).utterances())
    assert [isinstance(row, BadRow) for row in rows] == [True, True, True, False]
    assert "0xe9 is not UTF-8" in rows[0].detail
