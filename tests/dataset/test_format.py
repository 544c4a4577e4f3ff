"""What is on disk, read without our reader, and then with it."""

import hashlib
import io
import json
import pickle
import shutil
import tarfile

import numpy as np
import pyarrow.parquet
import pytest
import soundfile
import webdataset

from speechbuild import DatasetError, open_dataset
from speechbuild.dataset.buckets import LADDER, bucket_of
from tests.support import Project

AWKWARD_IDS = ["a.b.c", "../../up", "pipe:ls {0..9}", "ü" * 300]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("format"), clips=30)
    for row, name in zip(project.rows, AWKWARD_IDS, strict=False):
        row["id"] = name
    for number, row in enumerate(project.rows):
        row |= {"speaker": number % 3, "snr": [1, 2.5][number % 2], "tags": ["a"], "split": "x"}
    project.recipe |= {"splits": {"valid": 0.3}, "shards": {"count": 3, "buckets": [1, 2]}}
    project.build()
    return project


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built.output, tmp_path / "copy")


def test_stock_webdataset_reads_every_sample(built):
    shards = [str(path) for path in built.open().shards]
    samples = list(webdataset.WebDataset(shards, shardshuffle=False).decode())
    assert len(samples) == 30
    assert set(AWKWARD_IDS) < {sample["json"]["id"] for sample in samples}
    for sample in samples:
        members = {name for name in sample if not name.startswith("__")}
        assert members == {"flac", "txt", "json", "text_tokens.npy"}
        info, metadata = soundfile.info(io.BytesIO(sample["flac"])), sample["json"]
        assert (info.subtype, info.samplerate) == ("PCM_16", metadata["sample_rate"])
        assert info.duration == metadata["duration"]
        assert metadata["bucket"] == (info.duration > 1) + (info.duration > 2)
        assert "".join(map(chr, sample["text_tokens.npy"])) == sample["txt"] == metadata["text"]
        assert metadata["speaker"] in ("0", "1", "2")
        assert metadata["source_split"] == "x"


def test_the_description_matches_the_shards(built):
    description = json.loads((built.output / "dataset.json").read_text())
    assert (description["format_version"], description["buckets"]) == (1, [1, 2])
    names = [shard["name"] for shard in description["shards"]]
    assert names == [*(f"train-00000{n}.tar" for n in range(3)), "valid-000000.tar"]
    for shard in description["shards"]:
        path = built.output / "shards" / shard["name"]
        assert shard["bytes"] == path.stat().st_size
        assert shard["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
        with tarfile.open(path) as tar:
            rows = [json.load(tar.extractfile(each)) for each in tar if each.name.endswith("json")]
            assert {(each.mtime, each.uid, each.uname) for each in tar} == {(0, 0, "")}
        assert shard["count"] == len(rows)
        assert shard["bucket_counts"] == [
            [row["bucket"] for row in rows].count(n) for n in range(3)
        ]


def test_the_index_has_each_members_byte_range_and_typed_columns(built):
    rows = pyarrow.parquet.read_table(built.output / "index.parquet").to_pylist()
    assert len(rows) == 30
    for row in rows:
        with tarfile.open(built.output / "shards" / row["shard"]) as tar:
            for member in row["members"]:
                entry = tar.getmember(f"{row['key']}.{member['name']}")
                assert (entry.offset_data, entry.size) == (member["offset"], member["size"])
        assert row["text_tokens_len"] == len(row["text"])
        assert (type(row["snr"]), row["tags"]) == (float, '["a"]')


def test_no_file_holds_a_path_of_this_machine(built):
    for file in built.output.rglob("*"):
        assert file.is_dir() or str(built.folder).encode() not in file.read_bytes()


def test_buckets_hold_their_upper_bound_and_are_open_at_both_ends():
    assert [bucket_of(each, [2, 4]) for each in (0.01, 2, 2.01, 4, 999)] == [0, 0, 1, 1, 2]
    np.testing.assert_allclose(np.diff(np.log2(LADDER)), 0.25, atol=1e-5)


def test_the_reader_gives_random_access_and_dense_tokens(built):
    data = pickle.loads(pickle.dumps(built.open("valid")))
    assert 0 < len(data) == 30 - len(built.open("train"))
    symbols = data.info["statistics"]["vocabulary"]["symbols"]
    sample = data[np.int64(-1)]
    assert (sample["id"], sample["split"]) == (data.index["id"][len(data) - 1].as_py(), "valid")
    assert "".join(symbols[token] for token in sample["text_tokens"]) == sample["text"]
    assert len(sample["audio"]) == round(sample["duration"] * 16000)
    with pytest.raises(IndexError):
        data[len(data)]


def test_the_reader_explains_what_it_cannot_open(copy):
    with pytest.raises(DatasetError, match="Did you mean 'valid'"):
        open_dataset(copy, "val")
    with pytest.raises(DatasetError, match="not a dataset"):
        open_dataset(copy / "shards")
    (copy / "index.parquet").write_bytes(b"junk")
    with pytest.raises(DatasetError, match=r"index\.parquet cannot be read"):
        open_dataset(copy)
    (copy / "dataset.json").write_text('{"format_version": 3}')
    with pytest.raises(DatasetError, match="format version 3"):
        open_dataset(copy)


def test_the_reader_notices_a_shard_that_was_cut_short(copy):
    data = open_dataset(copy)
    data.shards[0].write_bytes(data.shards[0].read_bytes()[:-2048])
    with pytest.raises(DatasetError, match=r"train-000000\.tar: cannot read"):
        data[0]
