"""Audio inside other files: WebDataset tars and Parquet."""

import bz2
import gzip
import json
import lzma
import pickle
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import webdataset

from speechbuild import RecipeError
from speechbuild_corpora.parquet import Parquet
from speechbuild_corpora.reading import parquet_files
from speechbuild_corpora.webdataset import WebDataset
from tests.support import command, computed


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


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_tars(corpus, suffix, module):
    for name, keys in (("train-0", "ab"), ("train-1", "c"), ("test-0", "d")):
        write_tar(corpus, f"{name}.tar", keys)
        plain = corpus.root / f"{name}.tar"
        plain.with_suffix(f".tar.{suffix}").write_bytes(module.compress(plain.read_bytes()))
        plain.unlink()
    assert corpus.init() == "webdataset"
    assert corpus.table("text", "split") == {
        key: (key, "test" if key == "d" else "train") for key in "abcd"
    }
    for number, key in enumerate("abcd"):
        corpus.assert_audio(key, corpus.clips[f".clips/{number}.flac"])


def test_a_compressed_tar_is_read_in_one_pass_and_its_damage_is_found(corpus, monkeypatch):
    write_tar(corpus, "all.tar", map(str, range(30)))
    plain, file = (corpus.root / "all.tar").read_bytes(), corpus.root / "all.tgz"
    packed = gzip.compress(plain, 0)
    file.write_bytes(packed)
    sizes, read = [], gzip._GzipReader.read
    monkeypatch.setattr(
        gzip._GzipReader, "read", lambda *given: sizes.append(len(data := read(*given))) or data
    )
    source = WebDataset(path=file)
    for number, row in enumerate(source.utterances()):
        clip = (corpus.root / f".clips/{number}.flac").read_bytes()
        assert source.open(row.recording).read() == source.open(row.recording).read() == clip
    # One pass lists it and another reads it. To find the end may take a third.
    assert 1.9 * len(plain) < sum(sizes) < 3.1 * len(plain)

    file.write_bytes(packed[: packed.index(b"2.json") - 3000])
    assert [(row.id, type(row).__name__) for row in source.utterances()][1:] == [
        ("1", "Utterance"),
        ("2", "BadRow"),
    ]
    file.write_bytes(packed.replace(b"fLaC", b"fLaX", 1))
    with pytest.raises(RecipeError, match="its compression is damaged: CRC"):
        list(source.utterances())


def pack(corpus, name, files):
    with tarfile.open(corpus.root / name, "w:gz" if name.endswith("gz") else "w") as tar:
        for member, file in files.items():
            tar.add(corpus.root / file, member)


def test_a_folder_that_tar_packed_loses_no_text(corpus):
    for name in "ab":
        corpus.audio(f"c/{name}.wav")
        corpus.text(f"c/{name}.txt", name)
    pack(corpus, "c.tar.gz", {name: f"c/{name}" for name in ("a.wav", "b.txt", "b.wav", "a.txt")})
    assert corpus.init() == "folder"
    corpus.text("c/metadata.csv", "a|a", "b|b")
    assert corpus.init("c.tar.gz") == "webdataset"
    assert corpus.table("text") == {"a": ("a",), "b": ("b",)}
    pack(corpus, "c.tar.gz", {name: f"c/{name}" for name in ("a.wav", "b.wav", "metadata.csv")})
    with pytest.raises(RecipeError, match=r"packed corpus with the list 'metadata\.csv'"):
        corpus.build()


@pytest.mark.parametrize(
    "manifest",
    [
        "tarred_audio_manifest.json",
        "tarred_audio_manifest_version_10.json",
        "sharded_manifests/manifest_0.json",
        "renamed.jsonl",
    ],
)
def test_a_tarred_dataset_as_nemo_writes_it(corpus, manifest):
    corpus.audio(".talk.wav", 2)
    corpus.audio(".word.flac")
    rows = [
        {"audio_filepath": "_d_talk.wav", "offset": 0, "duration": 0.5, "shard_id": 0},
        {"audio_filepath": "_d_talk-sub1.wav", "offset": 1, "duration": 0.75, "shard_id": 0},
        # By --slice_with_offset and --force_codec.
        {"audio_filepath": "word.wav", "source_audio_offset": 9, "duration": 0.5, "shard_id": 1},
        {"audio_filepath": "lost.wav", "duration": 1, "shard_id": 1},
    ]
    lines = [json.dumps(row | {"text": f"row {at}", "start": 7}) for at, row in enumerate(rows)]
    corpus.text(f"train/{manifest}", *lines)
    if "version" in manifest:
        corpus.text("train/tarred_audio_manifest.json", lines[0])
        corpus.text("train/tarred_audio_manifest_version_9.json", *lines[:2])
    tars = "train/audio" if "sharded" in manifest else "train"
    (corpus.root / tars).mkdir(exist_ok=True)
    pack(corpus, f"{tars}/audio_0.tar", {"_d_talk.wav": ".talk.wav"})
    pack(corpus, f"{tars}/audio_1.tar", {"word.flac": ".word.flac"})
    assert corpus.init() == corpus.init(f"train/{manifest}") == "nemo_tarred"
    texts = {"_d_talk": ("row 0",), "_d_talk-sub1@1.0": ("row 1",), "word": ("row 2",)}
    assert (corpus.table("text"), corpus.drops()) == (texts, {"lost": "bad_row"})
    corpus.assert_audio("_d_talk-sub1@1.0", corpus.clips[".talk.wav"][16000:28000])
    corpus.assert_audio("word", corpus.clips[".word.flac"])
    rows = WebDataset(path=corpus.root / tars / "audio_0.tar").utterances()
    assert [row.fields["text"] for row in rows] == ["row 0", "row 1"]


@pytest.mark.parametrize("kind", ["nemo", "lhotse", "parquet"])
def test_our_own_exports_give_the_same_samples(corpus, project, kind):
    for number, row in enumerate(project.rows):
        row |= {"speaker": f"00{number % 3}", "lang": "de", "label": "é", "speaker_name": "x"}
        row["text"] += ' "NA"'
    project.write_manifest("held.jsonl", project.rows[-2:])
    del project.rows[-2:]
    project.write_manifest("more.jsonl", [project.rows.pop() | {"id": "audio/clip0"}])
    # Columns like these would cut the audio of a list.
    carried = {"channel": 1, "start": 5, "end": 6}
    project.recipe["sources"] += [
        {"manifest": {"path": "more.jsonl", "set": carried}},
        {"manifest": {"path": "held.jsonl", "split": "unseen-voices"}},
    ]
    project.recipe["shards"] = {"count": 2}
    project.build()
    assert command("export", project.output, "--to", kind, "--output", corpus.root).exit_code == 0
    corpus.output = corpus.folder / "build/again"
    corpus.recipe["name"] = "again"
    assert corpus.init() == {"nemo": "nemo_tarred"}.get(kind, kind)
    again = corpus.samples()
    assert (len(again), corpus.summary["warnings"]) == (8, [])
    assert not [name for name in corpus.open().index.column_names if name.endswith("_id")]
    for sample in project.open():
        shared = sample["id"] == "audio/clip0"
        twin = again[f"{sample['source']}/{sample['id']}" if shared else sample["id"]]
        for field in sample.keys() - {"id", "key", "source", "dataset_id", "text_tokens"}:
            value = twin[field] if field in twin else twin[f"source_{field}"]
            np.testing.assert_array_equal(value, sample[field], field)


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


@pytest.mark.parametrize(
    "columns_of",
    [
        lambda clips: {"audio": [{"array": clip, "sampling_rate": 16000} for clip in clips]},
        lambda clips: {
            "context": [
                {"path": None, "sampling_rate": 16000.0, "array": [clip * 2, clip * 0]}
                for clip in clips
            ]
        },
        lambda clips: {
            "array": [np.int16(clip * 32768).tolist() for clip in clips],
            "sampling_rate": [16000] * 3,
        },
        lambda clips: {
            "audio": [np.stack([clip, clip], 1).tolist() for clip in clips],
            "sample_rate": [16000] * 3,
        },
    ],
    ids=["struct", "channels first", "integers", "channels last"],
)
def test_parquet_with_samples(corpus, columns_of):
    corpus.audio(".a.wav")
    corpus.audio(".b.wav", 0.25)
    clips = [*corpus.clips.values(), np.zeros(0, np.float32)]
    columns = {"id": list("abc"), "text": list("ABC"), "tokens": [[1, 2]] * 3} | columns_of(clips)
    write_parquet(corpus.root / "train.parquet", columns, row_group_size=2)
    assert corpus.init() == "parquet"
    assert corpus.table("text", "tokens") == {"a": ("A", [1, 2]), "b": ("B", [1, 2])}
    assert set(corpus.drops()) == {"c"}
    assert not {"array", "context", "source_audio"} & set(corpus.samples()["a"])
    corpus.assert_audio("a", clips[0])
    corpus.assert_audio("b", clips[1])


def test_an_audio_folder_with_metadata_in_parquet(corpus):
    for split in ("train", "test"):
        corpus.audio(f"{split}/clips/{split}.wav")
        columns = {"file_name": [f"clips/{split}.wav"], "path": ["old"], "transcription": [split]}
        write_parquet(corpus.root / split / "metadata.parquet", columns)
    assert corpus.init() == "parquet"
    expected = {f"clips/{each}": (each, each) for each in ("train", "test")}
    assert corpus.table("text", "split") == expected
    corpus.assert_audio("clips/test", corpus.clips["test/clips/test.wav"])
    write_parquet(corpus.root / "metadata.parquet", {"file_name": list(corpus.clips)})
    rows = Parquet(path=corpus.root / "metadata.parquet").utterances()
    assert [row.held_out_in for row in rows] == [None, "test"]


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
        (
            {"audio": [{"array": [0.1]}]},
            "no column holds audio files, samples with a .* It has audio",
        ),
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
