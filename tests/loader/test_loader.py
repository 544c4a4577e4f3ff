import functools
import http.server
import json
import pickle
import random
import shutil
import threading
from collections import Counter
from itertools import islice

import numpy as np
import pyarrow.compute as pc
import pytest
import torch
import webdataset

from speechbuild import DatasetError, DistributedBucketSampler, open_dataset
from tests.common.slow_files import SlowFiles

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def ids(batches):
    return [batch["id"] for batch in batches]


def flat(batches):
    return [name for batch in batches for name in batch["id"]]


def shard_reads():
    return [read for read in SlowFiles.reads if read[0].endswith(".tar")]


def jitter(sample):
    sample["noise"] = np.array([random.random(), np.random.rand(), torch.rand(1).item()])
    return sample


@pytest.mark.parametrize("access", ["random", "sequential"])
def test_a_batch_holds_its_samples_padded_with_their_declared_values(train, access):
    samples = {sample["id"]: sample for sample in train}
    batches = list(train.loader(max_duration=3, buckets=2, access=access, pad={"energy": 9}))
    assert sorted(flat(batches)) == sorted(samples)
    pads = {"audio": 0, "log_mel": -7, "energy": 9, "voiced_mask": 0, "fbank": 0, "text_tokens": 0}
    for batch in batches:
        assert batch.keys() >= samples["audio/clip0"].keys()
        for at, sample in enumerate(map(samples.get, batch["id"])):
            for name, pad in pads.items():
                own, stored = batch[name][at].numpy(), sample[name]
                own, stored = (own.T, stored.T) if name == "log_mel" else (own, stored)
                assert batch[f"{name}_lens"][at] == len(stored)
                np.testing.assert_array_equal(own[: len(stored)], stored)
                assert (own[len(stored) :] == pad).all()
            for name in ("speaker", "speaker_id", "label_id", "text", "tags", "sample_rate"):
                assert batch[name][at] == sample[name]
            assert batch["snr"][at].isnan() == (sample["snr"] is None)
        assert batch["audio"].shape[1] == batch["audio_lens"].max()
        dtypes = [batch[name].dtype for name in ("text_tokens", "voiced_mask", "snr", "label_id")]
        assert dtypes == [torch.int64, torch.bool, torch.float64, torch.int64]


def test_the_order_follows_the_seed_and_the_epoch_but_not_the_workers(train):
    def epoch(number, **options):
        loader = train.loader(8, fields=[], transform=jitter, **options)
        loader.set_epoch(number)
        batches = [(batch["id"], batch["noise"].tolist()) for batch in loader]
        assert len(batches) == len(loader) == 7
        return batches

    states = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    first = epoch(0)
    assert states == (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
    )
    assert first == epoch(0, num_workers=2)
    assert len(np.unique([row for _, noise in first for row in noise])) == 53 * 3
    for other in (epoch(1), epoch(0, seed=1)):
        assert [names for names, _ in other] != [names for names, _ in first]


@pytest.mark.parametrize("access", ["random", "sequential"])
@pytest.mark.parametrize("workers", [(0, 0), (2, 3)])
def test_a_state_resumes_and_nothing_that_it_skips_is_read(corpus, access, workers, monkeypatch):
    monkeypatch.setattr("speechbuild.loader.reading._MAX_GAP", 0)
    data = open_dataset(f"slow://{corpus.output}", "train")
    make = functools.partial(data.loader, 4, fields=["fbank"], access=access, rank=1, world_size=2)
    loader = make(num_workers=workers[0])
    loader.set_epoch(3)
    whole = ids(loader)
    assert ids(islice(loader, 3)) == whole[:3]
    resumed = make(num_workers=workers[1])
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    resumed.set_epoch(3)
    SlowFiles.reads.clear()
    rest = list(resumed)
    assert ids(rest) == whole[3:]
    if not workers[1]:
        wanted = sum(128 + 32 * int(frames) for batch in rest for frames in batch["fbank_lens"])
        assert sum(size for _, _, size in shard_reads()) == wanted
    finished = resumed.state_dict()
    assert len(ids(resumed)) == len(whole)
    resumed.load_state_dict(finished)
    assert ids(resumed) == []
    resumed.load_state_dict(loader.state_dict())
    resumed.set_epoch(4)
    assert len(ids(resumed)) == len(whole)


def test_a_state_of_other_batches_is_refused_unless_its_epoch_is_over(train):
    loader = train.loader(8, fields=[])
    next(iter(loader))
    for changed, cause in (
        ({"world_size": 2, "rank": 0}, "world_size"),
        ({"batch_size": 9}, "batching"),
    ):
        with pytest.raises(ValueError, match=f"its {cause} differed"):
            train.loader(**{"batch_size": 8} | changed).load_state_dict(loader.state_dict())
    lenient = train.loader(9, fields=[], if_changed="restart")
    with pytest.warns(UserWarning, match="starts again"):
        lenient.load_state_dict(loader.state_dict())
    assert len(flat(lenient)) == 53
    loader.load_state_dict(lenient.state_dict())
    assert ids(loader) == []


@pytest.mark.parametrize("options", [{}, {"access": "sequential"}, {"num_workers": 1}])
def test_a_rebuild_is_noticed_under_a_reader_and_under_a_state(project, inline, options):
    project.recipe["shards"] = {"count": 8}
    project.build()
    data = project.open()
    loader = data.loader(1, **options)
    batches = iter(loader)
    next(batches)
    project.rows[0]["text"] = project.rows[0]["text"].upper()
    project.build()
    for read in (lambda: list(batches), lambda: data[0], lambda: data[7]):
        with pytest.raises(DatasetError, match=r"^\S+ was rebuilt after it was opened"):
            read()
    with pytest.raises(DatasetError, match="its fingerprint was"):
        project.open().loader(1).load_state_dict(loader.state_dict())


def test_evaluation_sees_each_sample_once_in_equal_steps(corpus):
    valid = open_dataset(corpus.output, "valid")
    loaders = [valid.loader(1, rank=rank, world_size=3, align_prior="exact") for rank in range(3)]
    ranks = list(map(list, loaders))
    assert list(map(len, ranks)) == [2, 2, 2]
    assert sorted(flat(each for rank in ranks for each in rank)) == sorted(
        valid.index["id"].to_pylist()
    )
    (empty,) = (batch for rank in ranks for batch in rank if not batch["id"])
    assert (empty.keys(), empty["log_mel"].shape[:2]) == (ranks[0][0].keys(), (0, 4))
    loaders[0].set_epoch(5)
    assert ids(loaders[0]) == ids(ranks[0])
    assert valid.loader(1, rank=0, world_size=3, training=True).repeated == 1


def test_sequential_access_reads_each_shard_in_one_run_and_random_only_its_fields(corpus):
    data = open_dataset(f"slow://{corpus.output}", "train")
    sizes = {"random": [], "sequential": []}
    for access, own in sizes.items():
        SlowFiles.reads.clear()
        (names,) = {
            tuple(batch) for batch in data.loader(4, fields=["energy", "speaker_id"], access=access)
        }
        assert set(names) == {"id", "energy", "energy_lens", "speaker_id"}
        own += [size for _, _, size in shard_reads()]
    assert sorted(sizes["random"]) == sorted(
        128 + 4 * each for each in data.index["energy_len"].to_pylist()
    )
    assert len(sizes["sequential"]) == 3


def test_sequential_workers_read_stretches_of_their_own(train, monkeypatch):
    monkeypatch.setattr("speechbuild.loader.epoch_plan._SHUFFLE_DISTANCE", 2)
    shard_of = dict(zip(*(train.index[name].to_pylist() for name in ("id", "shard")), strict=True))
    batches = list(train.loader(2, buckets=1, fields=[], access="sequential", num_workers=3))
    assert len(set(flat(batches))) == 53
    for worker in range(3):
        shards = Counter(map(shard_of.get, flat(batches[worker::3])))
        assert sum(count for _, count in shards.most_common(2)) >= shards.total() - 2


@pytest.mark.parametrize("access", ["random", "sequential"])
def test_weights_give_each_group_its_share(train, access):
    def counts(column, weights):
        loader, seen = train.loader(8, fields=[column], weights=weights, access=access), []
        for epoch in range(10):
            loader.set_epoch(epoch)
            seen += [
                (name, np.asarray(batch[column])[at].item())
                for batch in loader
                for at, name in enumerate(batch["id"])
            ]
        return Counter(value for _, value in seen), len(set(seen))

    shares, distinct = counts("speaker", {"a": 3, "b": 1})
    assert (shares["a"], shares.total()) == (pytest.approx(397.5, abs=8), 530)
    assert distinct > 50
    assert counts("speaker", "speaker")[0]["a"] == pytest.approx(265, abs=8)
    assert counts("label", {"label": {0: 1, 1: 0, 2: 1}})[0].keys() == {0, 2}


def test_where_selects_by_the_index(corpus, train):
    where = {"speaker": "b", "label": {"not": [0]}, "duration": {"min": 0.3, "max": 0.35}}
    expected = [
        each["id"]
        for each in train
        if each["speaker"] == "b" and each["label"] and 0.3 <= each["duration"] <= 0.35
    ]
    chosen = open_dataset(corpus.output, "train", where=where)
    assert [each["id"] for each in chosen] == expected != []
    assert sorted(flat(chosen.loader(2, access="sequential"))) == sorted(expected)
    assert len(open_dataset(corpus.output, where=pc.field("snr") < 4)) == 2
    with pytest.warns(UserWarning, match="no sample has 'c'"):
        open_dataset(corpus.output, where={"speaker": ["a", "c"]})
    for wrong, message in (
        ({"speeker": "a"}, "Did you mean 'speaker'"),
        ({"speaker": "z"}, "no sample of .* is selected"),
        ({"duration": {"max": "long"}}, "cannot be compared"),
        ({"duration": {"most": 1}}, "is no test"),
    ):
        with pytest.raises(DatasetError, match=message):
            open_dataset(corpus.output, where=wrong)


def test_validations_sizes_bound_each_bucket(corpus, train, tmp_path):
    sizes = json.loads((corpus.output / "validation.json").read_text())["rnnt"]["batch_sizes"]
    batches = list(train.loader("validation", fields=["bucket"]))
    counts = Counter(train.index["bucket"].to_pylist())
    steps = Counter(batch["bucket"].unique().item() for batch in batches)
    assert (
        steps
        == {bucket: -(-count // sizes[bucket]) for bucket, count in counts.items()}
        != dict.fromkeys(counts, 1)
    )
    assert all(len(batch["id"]) <= sizes[batch["bucket"][0]] for batch in batches)
    copy = shutil.copytree(corpus.output, tmp_path / "copy")
    (copy / "validation.json").write_text("{}")
    with pytest.raises(DatasetError, match="has no batch sizes"):
        open_dataset(copy).loader("validation")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"batch_size": None}, ValueError, "give `batch_size` or `max_duration`"),
        ({"batch_size": 0}, ValueError, "batch_size=0: .*greater than or equal to 1"),
        ({"max_durations": 9}, TypeError, "Did you mean 'max_duration'"),
        ({"fields": ["fbanks"]}, DatasetError, "Did you mean 'fbank'"),
        ({"pad": {"text_tokens": 0.5}}, ValueError, "0.5 does not fit text_tokens"),
        (
            {"feature_extractor": object(), "labels": "pitch"},
            ValueError,
            "pitch should be a number",
        ),
        ({"rank": 2, "world_size": 2}, ValueError, "rank 2 is not among the 2"),
        ({"world_size": 2}, ValueError, "needs a `rank`"),
        ({"weights": {"a": 1}}, ValueError, "give the speaker 'b' one too"),
        ({"weights": {"a": 1, "b": 1, "c": 1}}, DatasetError, "no sample has the speaker 'c'"),
        ({"weights": {"a": -1, "b": 2}}, ValueError, "0 or more"),
        ({"weights": "label", "training": False}, ValueError, "takes no `weights`"),
        ({"segment": 150}, ValueError, "multiple of the hop length, 100"),
        ({"segment": 200, "fields": ["fbank"]}, ValueError, "fbank is not on the audio's frames"),
        ({"phoneme_probability": 0.5}, DatasetError, "needs the field 'letter_tokens'"),
        ({"speaker_embedding": "mean"}, DatasetError, "needs the statistic"),
        ({"normalize_pitch": {"a": {"pitch_mean": 1, "pitch_std": 1}}}, ValueError, "'b' nor `def"),
        ({"orpheus": True}, DatasetError, "give the tokenizer"),
    ],
)
def test_wrong_options_are_refused_at_once(train, options, error, message):
    with pytest.raises(error, match=message):
        train.loader(**{"batch_size": 2} | options)


def test_a_clip_over_max_duration_comes_alone_with_a_warning(train):
    with pytest.warns(UserWarning, match="longer than max_duration"):
        batches = list(train.loader(max_duration=0.9, fields=["duration"]))
    assert {len(batch["id"]) for batch in batches if batch["duration"].max() > 0.9} == {1}


def test_your_own_dataloader_and_pipeline_get_the_same_buckets(train):
    sampler = DistributedBucketSampler(train, max_duration=3)
    own = torch.utils.data.DataLoader(train, batch_sampler=sampler, collate_fn=train.collate)
    loader = pickle.loads(pickle.dumps(train.loader(max_duration=3)))
    for theirs, ours in zip(own, loader, strict=True):
        assert theirs["id"] == ours["id"]
        assert torch.equal(theirs["log_mel"], ours["log_mel"])
    pipeline = webdataset.WebDataset(list(map(str, train.shards)), shardshuffle=False)
    for each in (pipeline, pipeline.decode()):
        batches = list(each.compose(train.bucketing(max_duration=3)))
        assert (len(batches), sum(map(len, batches))) == (len(loader), 53)
    for batch in batches:
        seconds = [sample["json"]["duration"] for sample in batch]
        assert min(seconds) * 1.25 > max(seconds) <= 3 / len(batch)


class Ranges(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if "Range" not in self.headers or not self.server.serves_ranges:
            return super().do_GET()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        with open(self.translate_path(self.path), "rb") as file:
            content = file.read()[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return self.wfile.write(content)

    def log_message(self, *_):
        pass


def test_a_dataset_loads_over_http(corpus, train):
    handler = functools.partial(Ranges, directory=corpus.output)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.serves_ranges = True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            remote = open_dataset(f"{url}/", "train")
            assert remote.shards[0] == f"{url}/shards/train-000000.tar"
            both = (each.loader(8, access="sequential", num_workers=2) for each in (remote, train))
            assert all(torch.equal(a["fbank"], b["fbank"]) for a, b in zip(*both, strict=True))
            with pytest.raises(DatasetError, match="is not a dataset"):
                open_dataset(f"{url}/other")
            server.serves_ranges = False
            with pytest.raises(DatasetError, match="the server ignores ranges"):
                remote[0]
        finally:
            server.shutdown()


def test_a_reader_stops_while_a_build_is_renaming_its_files(corpus, tmp_path):
    data = open_dataset(shutil.copytree(corpus.output, tmp_path / "copy"))
    (data.path / ".speechbuild/publishing.json").touch()
    with pytest.raises(DatasetError, match="half published"):
        next(iter(data.loader(2)))


def test_ranks_draw_other_random_numbers(train):
    loaders = (train.loader(1, transform=jitter, rank=rank, world_size=2) for rank in (0, 1))
    assert not torch.equal(*(next(iter(each))["noise"] for each in loaders))
