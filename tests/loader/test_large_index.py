"""An index that is too large to hold gives what a small one does."""

import json
import pickle
import shutil

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet
import pytest

from speechbuild import DatasetError, open_dataset
from speechbuild.dataset import index
from speechbuild.loader.buckets import _label_by_rank
from tests.support import ROOT

FIXTURES = ROOT / "tests/dataset/fixtures"
STATES = (FIXTURES / "release-0.1-loader-states.jsonl").read_text().splitlines()


@pytest.fixture(scope="module")
def folder(corpus, tmp_path_factory):
    """The corpus, with five rows to a row group."""
    copy = shutil.copytree(corpus.output, tmp_path_factory.mktemp("large") / "copy")
    table = pyarrow.parquet.read_table(copy / "index.parquet")
    pyarrow.parquet.write_table(table, copy / "index.parquet", row_group_size=5)
    return copy


def open_large(monkeypatch, *arguments, **options):
    monkeypatch.setattr(index, "_GROUPS_PER_READ", 2)
    with monkeypatch.context() as patch:
        patch.setattr(index, "_LARGEST_HELD", 0)
        return open_dataset(*arguments, **options)


def plain(loader):
    return [{name: np.asarray(value) for name, value in batch.items()} for batch in loader]


@pytest.mark.parametrize(
    ("split", "where"),
    [
        (None, None),
        ("valid", None),
        ("train", {"speaker": "a", "duration": {"max": 0.5}}),
        ("train", pc.field("snr") > 20),
    ],
)
def test_rows_and_samples(folder, monkeypatch, split, where):
    small = open_dataset(folder, split, where=where)
    large = pickle.loads(pickle.dumps(open_large(monkeypatch, folder, split, where=where)))
    assert (len(large), repr(large)) == (len(small), repr(small))
    np.testing.assert_equal(list(map(dict, large[::-1])), list(map(dict, small[::-1])))
    assert large.find_row(small[-1]["id"]) == len(small) - 1
    np.testing.assert_equal(plain(large.loader(4)), plain(small.loader(4)))
    assert large.index_reader._table is None
    assert large.index.equals(small.index)


@pytest.mark.parametrize(
    "options",
    [
        {"fields": ["fbank", "key", "speaker_id", "split"], "access": "sequential"},
        {"fields": ["snr"], "weights": {"a": 1, "b": 2}, "rank": 1, "world_size": 3},
        {"fields": ["audio", "fbank"], "augment": ["gain"], "num_workers": 1},
    ],
)
def test_batches_and_states(folder, monkeypatch, options):
    small, large = open_dataset(folder, "train"), open_large(monkeypatch, folder, "train")
    loaders = [each.loader(4, **options) for each in (small, large)]
    np.testing.assert_equal(*map(plain, loaders))
    assert loaders[0].state_dict() == loaders[1].state_dict()
    assert large.index_reader._table is None


def test_at_a_url(folder, monkeypatch):
    large = pickle.loads(pickle.dumps(open_large(monkeypatch, f"file://{folder}", "valid")))
    np.testing.assert_equal(plain(large.loader(2)), plain(open_dataset(folder, "valid").loader(2)))


def test_the_index_of_a_later_build_is_not_read_in_its_place(project, inline, monkeypatch):
    project.build()
    large = open_large(monkeypatch, project.output)
    project.rows[0]["text"] = "this is new"
    project.build()
    with pytest.raises(DatasetError, match="was rebuilt after it was opened"):
        large.require_column("text", "a test")


@pytest.mark.parametrize("line", STATES, ids=range(len(STATES)))
def test_a_state_that_release_0_1_saved_resumes_with_its_batches(line, monkeypatch):
    saved, folder = json.loads(line), FIXTURES / "release-0.1"
    for data in (open_dataset(folder, "train"), open_large(monkeypatch, folder, "train")):
        loader = data.loader(**saved["options"])
        loader.load_state_dict(saved["state"])
        assert [batch["id"] for batch in loader] == saved["rest"]


def test_equal_lengths_fill_buckets_in_the_order_of_their_rows():
    random = np.random.default_rng(0)
    lengths = random.integers(1, 6, 500) / 3
    ends = np.append(np.sort(random.choice(np.arange(1, 500), 300, replace=False)), 500)
    expected = np.empty(500, int)
    expected[np.argsort(lengths, kind="stable")] = np.repeat(range(301), np.diff(ends, prepend=0))
    np.testing.assert_array_equal(_label_by_rank(lengths, np.sort(lengths), ends), expected)
