"""Audio inside other files: WebDataset tars and Parquet."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import webdataset

from speechbuild import RecipeError
from speechbuild_corpora.parquet import Parquet
from speechbuild_corpora.reading import parquet_files
from tests.support import computed


def write_tar(corpus, name, keys):
    corpus.root.mkdir(exist_ok=True)
    with webdataset.TarWriter(str(corpus.root / name)) as tar:
        for key in keys:
            audio = corpus.audio(f".clips/{len(corpus.clips)}.flac").read_bytes()
            members = {"flac": audio, "txt": f"{key}\n", "json": {"speaker_id": 7}, "cls": 3}
            tar.write({"__key__": key, "pkl": pickle.dumps(exit)[:-1], **members})


def test_tars_from_webdatasets_own_writer(corpus):
    write_tar(corpus, "train-000.tar", ["a", "../x/" + "é" * 200])
    write_tar(corpus, "train-001.tar", ["c"])
    write_tar(corpus, "test-000.tar", ["d"])
    assert corpus.init() == "webdataset"
    assert corpus.table("text", "speaker", "label", "split") == {
        key: (key, "7", "3", "test" if key == "d" else "train")
        for key in ("a", "../x/" + "é" * 200, "c", "d")
    }
    corpus.assert_audio("c", corpus.clips[".clips/2.flac"])
    corpus.recipe["sources"] = [{"webdataset": {"path": "corpus/train-{000..001}.tar"}}]
    summary = corpus.build()
    assert (summary["kept"], computed(summary)) == (3, {"resample": 0})
    (corpus.folder / "skip.txt").write_text("train-000")
    corpus.recipe["steps"].append({"filter": {"ignore": "skip.txt"}})
    assert corpus.build()["kept"] == 3


@pytest.mark.parametrize("at_a_boundary", [False, True])
def test_a_tar_that_was_cut_short_says_so(corpus, at_a_boundary):
    write_tar(corpus, "all.tar", "abc")
    data = (corpus.root / "all.tar").read_bytes()
    end = data.index(b"c.json") // 512 * 512
    (corpus.root / "all.tar").write_bytes(data[: end if at_a_boundary else end - 3000])
    corpus.init()
    assert (set(corpus.samples()), corpus.drops()) == ({"a", "b"}, {"c": "bad_row"})


def test_our_own_shards_give_the_same_samples(corpus, project):
    project.rows[0] |= {"speaker": "s", "extra": [1]}
    project.recipe["sources"].append({"manifest": {"path": "manifest.jsonl", "split": "test"}})
    project.recipe["steps"].append({"filter": {"max_duration": 0.55, "only": {"split": "test"}}})
    project.recipe["splits"] = corpus.recipe["splits"] = {"leaks": "keep"}
    project.build()
    corpus.root = project.output
    corpus.output = corpus.folder / "build/again"
    corpus.recipe["name"] = "again"
    assert corpus.init() == "webdataset"
    again = corpus.samples()
    assert len(again) == 9
    for sample in project.open():
        shared = sample["id"] == "audio/clip0"
        twin = again[f"{sample['source']}/{sample['id']}" if shared else sample["id"]]
        for field in sample.keys() - {"id", "key", "source", "text_tokens"}:
            np.testing.assert_array_equal(twin[field], sample[field])


def write_parquet(path, columns, **options):
    features = {
        "audio": {"_type": "Audio"},
        "label": {"_type": "ClassLabel", "names": ["no", "yes"]},
    }
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pa.table(columns, metadata=metadata), path, **options)


def test_a_hugging_face_dataset(corpus):
    clips = [corpus.audio(f"data/{number}.flac").read_bytes() for number in range(4)]
    audio = [{"bytes": clip, "path": f"x/{number}.flac"} for number, clip in enumerate(clips)]
    audio[1:3] = {"bytes": None, "path": "1.flac"}, None
    for name, rows in (("train-00000-of-00001", [0, 1, 2]), ("test-00000-of-00001", [3])):
        columns = {
            "audio": [audio[row] for row in rows],
            "id": [5] * len(rows) if len(rows) > 1 else [6],
            "sentence": [f"NA {row}" for row in rows],
            "label": [row % 2 for row in rows],
        }
        write_parquet(corpus.root / f"data/{name}.parquet", columns, row_group_size=2)
    assert corpus.init() == "parquet"
    train = "data/train-00000-of-00001"
    assert corpus.table("text", "label", "split") == {
        f"{train}/0": ("NA 0", "no", "train"),
        f"{train}/1": ("NA 1", "yes", "train"),
        "6": ("NA 3", "yes", "test"),
    }
    corpus.assert_audio(f"{train}/1", corpus.clips["data/1.flac"])
    corpus.assert_audio("6", corpus.clips["data/3.flac"])
    assert corpus.drops() == {f"{train}/2": "bad_row"}


def test_each_row_has_its_own_bytes_in_any_order_and_after_a_rewrite(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_files, "_ROWS_PER_BATCH", 4)
    for salt in (b"a", b"b"):
        audio = [{"bytes": salt * number, "path": f"{number}.wav"} for number in range(100)]
        write_parquet(tmp_path / "new", {"audio": audio}, row_group_size=30)
        source = Parquet(path=(tmp_path / "new").replace(tmp_path / "a.parquet"))
        rows = list(source.utterances())
        rows += [rows[at] for at in np.random.default_rng(0).permutation(100)]
        with ThreadPoolExecutor(4) as threads:
            found = threads.map(lambda row, source=source: source.open(row.recording).read(), rows)
            assert list(found) == [salt * int(row.id) for row in rows]
        # Still held when the next file takes its place.
        assert source.open(rows[1].recording).read() == salt


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"audio": [{"array": [0.1]}]}, "no column holds the bytes of audio files. It has audio"),
        ({"clean": [b"a"], "noisy": [b"b"]}, "choose the audio, as with `columns: {audio: clean}`"),
        (None, "is not Parquet, or is damaged"),
    ],
)
def test_parquet_without_plain_audio_is_refused(tmp_path, columns, message):
    file = tmp_path / "a.parquet"
    write_parquet(file, columns) if columns else file.write_text("version https://git-lfs")
    with pytest.raises(RecipeError, match=rf"a\.parquet.*{message}"):
        list(Parquet(path=file).utterances())


def test_names_that_start_again_in_each_file_lose_no_row(tmp_path):
    for name in "ab":
        columns = {
            "audio": [{"bytes": b"x", "path": "0.wav"}],
            "at": pa.array([1], pa.timestamp("ns")),
        }
        write_parquet(tmp_path / f"data/{name}.parquet", columns)
    first, second = Parquet(path=tmp_path).utterances()
    assert (first.id, second.id) == ("0", "data/b/0")
    assert first.fields == {"at": "1970-01-01 00:00:00.000000001"}
