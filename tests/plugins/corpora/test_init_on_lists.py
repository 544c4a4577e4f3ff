"""`init` shows what it read, names what it did not, and writes no recipe that must fail."""

import json

import pytest
import yaml

import speechbuild
from tests.support import command


def init(corpus):
    result = command("init", corpus.root, "--output", corpus.path)
    recipe = yaml.safe_load(corpus.path.read_text()) if corpus.path.exists() else None
    return result.stderr, recipe


def test_it_writes_its_guesses_and_prints_the_first_rows(corpus):
    corpus.audio("wav/talk.wav", 3)
    rows = ["talk\tann\tde\t0\t900\tGuten Tag.", "talk\tann\tde\t1000\t2500\tWie geht's?\x07"]
    corpus.text("list.tsv", *rows)
    printed, recipe = init(corpus)
    assert recipe["sources"][0]["table"] == {
        "path": "corpus/list.tsv",
        "audio_root": "corpus/wav",
        "delimiter": "\t",
        "quotes": "text",
        "columns": ["audio", "speaker", "lang", "start", "end", "text"],
        "time_unit": "milliseconds",
    }
    assert printed.splitlines()[2:5] == [
        "audio         span         speaker  language  text",
        "wav/talk.wav  0.00-0.90 s  ann      de        Guten Tag.",
        "wav/talk.wav  1.00-2.50 s  ann      de        Wie geht's?",
    ]


def test_it_names_each_list_that_it_does_not_read(corpus):
    lines = [f"{corpus.audio(f'wavs/{name}.wav').name}|Say {name} now." for name in "abc"]
    corpus.text("all.list", *lines)
    corpus.text("train.list", *lines[:2])
    corpus.text("val.list", lines[2])
    corpus.text("test.list", "gone.wav|Not here.")
    corpus.text("picked.txt", "wavs/a.wav")
    corpus.text("meta/deep/down/voices.csv", "name,age", "ann,30")
    for name in ("sheet.xlsx", "README.txt", "wavs/a.txt"):
        corpus.text(name, "words")
    printed, recipe = init(corpus)
    assert [source["table"]["name"] for source in recipe["sources"]] == ["train", "val"]
    lines = [line.split(": ", 2) for line in printed.splitlines() if line.startswith("not read")]
    expected = {
        "all.list": "has its clips from another list",
        "picked.txt": "only paths",
        "sheet.xlsx": "workbook",
        "test.list": "no such file",
        "meta/deep/down/voices.csv": "no column names audio files",
    }
    assert [name for _, name, _ in lines] == list(expected)
    assert all(expected[name] in reason for _, name, reason in lines), lines


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a.wav|yes|anna", "`columns: [audio, speaker, text]` reads"),
        (b"file,start,end\na.wav,7,9", "its spans are not within the audio"),
        (b"file,text\na.wav,caf\xe9", "save the file as UTF-8"),
    ],
)
def test_a_faulty_list_of_the_audio_is_refused_and_not_passed_over(corpus, content, cause):
    corpus.audio("a.wav")
    (corpus.root / "list.csv").write_bytes(content)
    printed, recipe = init(corpus)
    assert (recipe, cause in printed) == (None, True), printed


def test_scores_and_settings_do_not_displace_a_folders_transcripts(corpus):
    for name in "ab":
        corpus.audio(f"{name}.wav")
        corpus.text(f"{name}.txt", "Hello.")
    corpus.text("scores.csv", "file,mos", "a.wav,3.5")
    corpus.text("config.json", "{", '"reference": "a.wav",', '"rate": 1', "}")
    printed, recipe = init(corpus)
    assert recipe["sources"] == [{"folder": {"path": "corpus"}}]
    assert printed.count("not read: ") == 2


def test_common_voices_headers_alone_do_not_make_common_voice(corpus):
    corpus.audio("clips/a.wav")
    corpus.text("train.tsv", "client_id\tpath\tsentence", "ann\tclips/a.wav\tHello.")
    assert (corpus.init(), corpus.table("text")) == ("table", {"clips/a": ("Hello.",)})


def test_the_recipe_of_a_partial_download_builds(corpus):
    corpus.audio("wavs/a.wav")
    corpus.text("metadata.csv", "a|Here.", "b|Gone.", "c|Gone too.")
    printed, recipe = init(corpus)
    assert (recipe["max_faulty"], "2 of 3 rows cannot be read" in printed) == (0.67, True)
    corpus.recipe = recipe | {"steps": ["resample"]}
    assert corpus.build()["kept"] == 1


def test_a_folder_source_warns_of_a_list_of_its_audio(corpus):
    corpus.audio("wav/c0.wav")
    corpus.text("metadata.csv", "c0|Some words.")
    corpus.take([{"folder": {"path": "corpus"}}])
    (warning,) = corpus.summary["warnings"]
    assert "metadata.csv lists this audio" in warning


def test_speakers_and_control_characters_are_alike_in_every_format(corpus):
    speakers = [12, 12.0, " 12 ", "12.0", "007", 7, 7]
    texts = ["\x1b[1;31mRed\x1b[0m", " Red\x07", "Re\x7fd", "Red", "Red", "Red", "R\0ed"]
    rows = [
        {"file": corpus.audio(f"{at}.wav").name, "speaker": speaker, "text": text}
        for at, (speaker, text) in enumerate(zip(speakers, texts, strict=True))
    ]
    corpus.text("escaped.jsonl", *map(json.dumps, rows))
    corpus.text("raw.jsonl", *(json.dumps(row).replace("\\u001b", "\x1b") for row in rows))
    corpus.text("t.csv", "file,speaker,text", *(",".join(map(str, row.values())) for row in rows))
    corpus.text("fixes.csv", "id,speaker,text", "5,7.0,\x1b[1mRed")
    kinds = {"escaped.jsonl": "manifest", "raw.jsonl": "manifest", "t.csv": "table"}
    corpus.recipe["sources"] = [{kind: {"path": f"corpus/{name}"}} for name, kind in kinds.items()]
    corpus.recipe["steps"] = [{"override": {"path": "corpus/fixes.csv"}}, "resample"]
    samples = speechbuild.open_dataset(corpus.build()["output"])
    expected = [(str(at), name, "Red") for at, name in enumerate([*["12"] * 4, "007", "7", "7"])]
    found = [(each["id"], each["speaker"], each["text"]) for each in samples]
    assert sorted(found) == sorted(expected[:6] * 3)
    assert ["NUL" in line["detail"] for line in corpus.dropped()] == [True] * 3
