"""What the loader promises a transform plugin, and what it says of a faulty one."""

import textwrap

import pytest
import torch

from speechbuild import DatasetError, open_dataset
from tests.support import PLUGIN_HEADER

NOISE = """
    class Mine(Transform):
        name = "mine"
        reads, optional_reads, writes = ("duration",), ("absent",), ("noise",)
        invalidates = ("log_mel",)
        training_only = True
        mine: float
        width: int = 2
        def apply(self, sample, random):
            assert sample["absent"] is None
            return {"noise": self.mine + random.random(self.width)}
        def apply_batch(self, samples):
            return {"seconds": sum(sample["duration"] for sample in samples)}
    """


@pytest.fixture
def plugin(tmp_path):
    def write(source):
        hook = "\n@hookimpl\ndef speechbuild_transforms():\n    return [Mine]\n"
        (tmp_path / "mine.py").write_text(PLUGIN_HEADER + textwrap.dedent(source) + hook)
        return [tmp_path / "mine.py"]

    return write


def test_a_batch_has_what_a_transform_writes_and_not_what_it_only_reads(train, plugin):
    (batch,) = train.loader(53, fields=[], mine=5, width=3, plugins=plugin(NOISE))
    assert batch.keys() == {"id", "noise", "noise_lens", "seconds"}
    assert batch["noise"].floor().tolist() == [[5] * 3] * 53
    assert batch["seconds"] == pytest.approx(train.info["splits"]["train"]["duration"], abs=1e-3)


def test_a_new_array_has_the_time_axis_and_padding_that_it_declares(train, plugin):
    (file,) = plugin(
        """
        class Mine(Transform):
            name, reads, writes = "mine", ("log_mel",), (Array("copy", time_axis=1, pad=7),)
            mine: bool
            def apply(self, sample, random):
                return {"copy": sample["log_mel"]}
        """
    )
    (batch,) = train.loader(53, fields=["log_mel"], mine=True, plugins=str(file))
    assert torch.equal(batch["copy_lens"], batch["log_mel_lens"])
    assert batch["copy"][batch["copy_lens"].argmin(), 0, -1] == 7


def test_invalidated_fields_come_only_when_they_are_named(train, plugin):
    options = {"mine": 0, "plugins": plugin(NOISE)}
    assert next(iter(train.loader(2, **options))).keys() & {"log_mel", "fbank"} == {"fbank"}
    assert "log_mel" in next(iter(train.loader(2, fields=["log_mel"], **options)))


def test_a_transform_is_off_for_none_and_false_and_an_augmentation_for_evaluation(corpus, plugin):
    options = {"pad": {"audio": 0}, "plugins": plugin(NOISE)}
    for split, value in (("train", None), ("train", False), ("valid", 1)):
        batch = next(iter(open_dataset(corpus.output, split).loader(2, mine=value, **options)))
        assert batch.keys() & {"noise", "seconds", "log_mel"} == {"log_mel"}


def test_a_spawned_worker_and_a_resumed_loader_draw_the_same_numbers(train, plugin):
    options = {"fields": [], "mine": 1, "width": 3, "plugins": plugin(NOISE)}
    loader = train.loader(20, **options)
    _, *expected = (batch["noise"] for batch in loader)
    next(iter(loader))
    resumed = train.loader(20, num_workers=1, multiprocessing_context="spawn", **options)
    resumed.load_state_dict(loader.state_dict())
    assert torch.equal(torch.cat([batch["noise"] for batch in resumed]), torch.cat(expected))


@pytest.mark.parametrize(("order", "length"), [(59, "whole"), (61, 200), (101, 100)])
def test_order_places_a_transform_around_the_segment_and_the_function(train, plugin, order, length):
    source = f"""
        class Mine(Transform):
            name, reads, writes, order = "mine", ("audio",), ("seen",), {order}
            mine: bool
            def apply(self, sample, random):
                return {{"seen": len(sample["audio"])}}
        """

    def halve(sample):
        return sample | {"audio": sample["audio"][:100]}

    options = {"segment": 200, "transform": halve, "mine": True, "plugins": plugin(source)}
    (batch,) = train.loader(53, fields=["duration"], **options)
    expected = (batch["duration"] * 8000).round().tolist() if length == "whole" else [length] * 53
    assert batch["seen"].tolist() == expected


@pytest.mark.parametrize(
    ("edit", "options", "error", "message"),
    [
        (None, {"mine": "loud"}, ValueError, "mine='loud': .*valid number"),
        (None, {"mien": 1}, TypeError, "Did you mean 'mine'"),
        (None, {"width": 3}, ValueError, "`width` goes with `mine`"),
        (None, {"mine": 1, "plugins": ["absent.py"]}, ValueError, "absent.py does not exist"),
        (("int = 2", "int"), {"mine": 1}, ValueError, "width: Field required"),
        (("mine: float", ""), {"mine": 1}, TypeError, "needs a setting called `mine`"),
        (('("duration",)', '("mos",)'), {"mine": 1}, DatasetError, "mine needs the field 'mos'"),
        (('("noise",)', "()"), {"mine": 1}, TypeError, "returned 'noise', which `writes` lacks"),
        (('return {"noise"', '{"noise"'), {"mine": 1}, TypeError, "should return a dict"),
        (("is None", "== 1"), {"mine": 1}, AssertionError, "failed on 'audio/clip"),
    ],
)
def test_a_fault_is_explained(train, plugin, edit, options, error, message):
    files = plugin(NOISE.replace(*edit) if edit else NOISE)
    with pytest.raises(error, match=message):
        next(iter(train.loader(2, **{"plugins": files} | options)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"align_prior": "exact", "segment": 200}, "a segment has no text of its own"),
        ({"orpheus": True, "feature_extractor": "any"}, "each makes `labels`"),
        ({"labels": "text"}, "`labels` goes with `feature_extractor`"),
    ],
)
def test_built_in_options_that_do_not_go_together_are_refused(train, options, message):
    with pytest.raises(ValueError, match=message):
        train.loader(2, **options)
