import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speechbuild import BadRow, RecipeError
from speechbuild_corpora.table import Table

HEADER = ["file_name", "transcription", "speaker", "start", "end", "snr"]
ROWS = [
    ["a/1.wav", 'He said, "no"; twice|thrice', "007", "0.5", "2.125", "4.5"],
    ["a/2.wav", "NA", "null", "10", "11", "-3"],
    ["a/3.wav", "007", "x", "1.234", "2.234", ""],
]
EXPECTED = [
    ("a/1@0.5", 0.5, 1.625, {"text": ROWS[0][1], "speaker": "007", "snr": 4.5}),
    ("a/2@10.0", 10, 1, {"text": "NA", "speaker": "null", "snr": -3}),
    ("a/3@1.234", 1.234, 1, {"text": "007", "speaker": "x", "snr": None}),
]


def written(rows, **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows(rows)
    return file.getvalue()


def read(tmp_path, content, **settings):
    (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return list(Table(path=tmp_path / "t.csv", **settings).utterances())


def texts(rows):
    return [row.detail if isinstance(row, BadRow) else row.fields["text"] for row in rows]


COMMAS = [[*row[:3], *(cell.replace(".", ",") for cell in row[3:])] for row in ROWS]
SAVED = {
    **{repr(each): written([HEADER, *ROWS], delimiter=each) for each in ",;\t|"},
    "all quoted": written([HEADER, *ROWS], delimiter="\t", quoting=csv.QUOTE_ALL),
    "utf-16": written([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "european": written([HEADER, *COMMAS], delimiter=";").encode("utf-8-sig"),
    "decimal commas": written([HEADER, *COMMAS]),
    "titled": "sep=,\nAudio\nExport of May, by hand,,\n\n" + written([HEADER, *ROWS]),
    "respelt": written(
        [[" File Name", "TRANSCRIPTION ", "Speaker-ID", "Start", "End", "SNR"], *ROWS]
    ),
    "padded": written([[*row, "", ""] for row in (HEADER, ROWS[0], [], [""] * 6, *ROWS[1:])]),
    "joined": written([HEADER, ROWS[0]]) + "\ufeff" + written([HEADER, *ROWS[1:]]),
    "gaps": written([HEADER, *ROWS[:2], [*ROWS[2][:5], "#N/A"]]),
    "markdown": "\n".join(["```csv", "# May, by hand", written([HEADER, *ROWS]), "```"]),
    "backslashes": written([HEADER, *ROWS]).replace("/", "\\"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_is_the_same_however_it_was_saved(tmp_path, form):
    rows = read(tmp_path, SAVED[form])
    assert [(r.id, r.recording.offset, r.recording.duration, r.fields) for r in rows] == EXPECTED


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    sentences=st.lists(st.text("ab ,;|\t\"\n'\\é", max_size=12).map(str.strip), min_size=1),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    text_first=st.booleans(),
)
def test_it_reads_back_what_pythons_writer_wrote(
    tmp_path_factory, sentences, delimiter, quoting, text_first
):
    rows = [["path", "text"], *([f"{at}.wav", each] for at, each in enumerate(sentences))]
    content = written(
        [row[::-1] if text_first else row for row in rows], delimiter=delimiter, quoting=quoting
    )
    assert texts(read(tmp_path_factory.getbasetemp(), content)) == sentences


@pytest.mark.parametrize("delimiter", "\t|")
def test_between_tabs_or_pipes_quote_marks_that_no_writer_added_are_text(tmp_path, delimiter):
    for sentences in (['"Hello."', "Bye."], ['"Never closed', "b", 'Closed."', '"A" and "B"']):
        lines = [f"{at}.wav{delimiter}{each}" for at, each in enumerate(sentences)]
        assert texts(read(tmp_path, "\n".join(lines))) == sentences


def test_excel_quotes_the_cells_with_commas_between_tabs(tmp_path):
    assert texts(read(tmp_path, 'a.wav\t"One, two"\nb.wav\tThree')) == ["One, two", "Three"]
    assert texts(read(tmp_path, 'a.wav\t"One, two"\nb.wav\t3, 4')) == ['"One, two"', "3, 4"]


def test_an_unclosed_quote_or_a_stray_comma_costs_its_own_row_alone(tmp_path):
    content = 'path,text\na.wav,"Never closed\nb.wav,fine\nc.wav,Closed."\nd.wav,one, two\n'
    rows = read(tmp_path, content)
    assert [row.origin.line for row in rows] == [2, 3, 4, 5]
    unclosed, *kept, split = texts(rows)
    assert kept == ["fine", 'Closed."']
    assert "never closed" in unclosed
    assert "it has 3 cells, and the table 2 columns" in split


def test_a_file_list_has_no_header(tmp_path):
    (tmp_path / "c.flac").touch()
    assert [row.fields for row in read(tmp_path, "a.wav|One, two.|p1\nb.WAV|7|p2")] == [
        {"text": "One, two.", "speaker": "p1"},
        {"text": "7", "speaker": "p2"},
    ]
    (row,) = read(tmp_path, "c|12|Some words.", columns=["audio", "speaker", "text"])
    assert (row.recording.path, row.fields["speaker"]) == (f"{tmp_path}/c.flac", "12")


def test_columns_can_be_mapped_and_unmapped_and_the_encoding_named(tmp_path):
    content = "Clip;Said;Text;Start\na.wav;café;other;3\n".encode("cp1252")
    mapping = {"audio": "clip", "text": "Said", "offset": None}
    (row,) = read(tmp_path, content, columns=mapping, encoding="cp1252")
    assert (row.recording.offset, row.fields) == (
        0,
        {"text": "café", "source_text": "other", "start": 3},
    )
    assert "0xe9 is not UTF-8" in read(tmp_path, content, columns=mapping)[0].detail


@pytest.mark.parametrize("offset", ["1,200.25", "1.200,25", "1\xa0200,25"])
def test_thousands_are_plain_beside_a_decimal_mark(tmp_path, offset):
    assert read(tmp_path, f"path\toffset\tduration\na.wav\t{offset}")[0].recording.offset == 1200.25


def test_a_comma_that_could_mean_thousands_is_never_guessed(tmp_path):
    content = "path\toffset\tcount\tduration\na.wav\t1,234\t5,678\nb.wav\t0\t9\n"
    bad, good = read(tmp_path, content)
    assert ("offset 1,234 could have" in bad.detail, good.fields) == (True, {"count": "9"})
    assert read(tmp_path, content, decimal=",")[0].recording.offset == 1.234


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\npath,file,text\na.wav,b.wav,c", r":2: both 'path' and 'file' could be"),
        ("Clip,Said\nnowhere,hello", r":1: .*no column names audio files"),
        ("a.wav|yes|anna", r":1: .*text, speaker\]` .*text 'yes'.*speaker, text\]` .*text 'anna'"),
        ("a.wav|It is late.|Il fait nuit.", r":1: .*audio, text, column_3.*audio, column_2, text"),
        ("a.wav|b.wav", r":1: .*\[audio, column_2\].*\[column_1, audio\]"),
        ("a.wav,2.5,1.5\na.wav,4.5,1", r":1: .*\[audio, start, duration\]"),
        ("path,end\na.wav,2", ":2: it says where each clip ends, and not where it starts"),
        ("path,Text,text\na.wav,b,c", r":1: two columns are called 'text'"),
        (
            "path,start,until\na.wav,1,2",
            ":2: it says where each clip starts, and not where it ends",
        ),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_line_and_the_fix(tmp_path, content, message):
    with pytest.raises(RecipeError, match=rf"(?s)t\.csv{message}"):
        read(tmp_path, content)
