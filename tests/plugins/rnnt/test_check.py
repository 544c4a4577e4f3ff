import shutil
import sys
import tarfile

import pytest

from speechbuild import BuildError, CheckFailed, open_dataset
from speechbuild_rnnt import scoring
from speechbuild_rnnt.check import RnntCheck
from tests.support import Project


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("odd #?{a,b} name"), clips=12)
    project.plugin(
        """
        class Frames(Step):
            name = "frames"
            reads = ("audio", "id")
            writes = (Array("good", time_axis=1), Array("spoilt"), Array("huge"))
            def process(self, audio, id):
                good = audio.samples.reshape(-1, 160)
                factors = (np.nan, 3e38) if id == "audio/clip4" else (1, 1)
                return {"good": good.T, "spoilt": good * factors[0], "huge": good * factors[1]}
        """,
        steps="Frames",
    )
    project.recipe["steps"].append("frames")
    project.recipe["shards"] = {"count": 2}
    project.build()
    return project


def test_it_scores_a_bounded_share_and_says_so(built):
    whole = RnntCheck(features="good").run(built.open(), "cpu")
    assert (whole["scored"], whole["share_scored"], whole["device"]) == (12, 1, "cpu")
    part = RnntCheck(features="good", max_utterances=4).run(built.open(), "cpu")
    assert 4 <= part["scored"] <= 5
    assert f"{part['scored']} of 12" in part["summary"]


@pytest.mark.parametrize(
    ("features", "cause"),
    [("spoilt", "not a matrix of finite"), ("huge", "gradient is not finite")],
)
def test_it_names_an_utterance_that_cannot_be_trained_on(built, features, cause):
    with pytest.raises(CheckFailed, match=f"^1 of .*\n  'audio/clip4': .*{cause}"):
        RnntCheck(features=features).run(built.open(), "cpu")


def test_it_notices_a_shard_that_was_cut_between_samples(built, tmp_path):
    data = open_dataset(shutil.copytree(built.output, tmp_path / "copy"))
    with tarfile.open(data.shards[0]) as tar:
        last = [member for member in tar if member.name.endswith("json")][-1]
    data.shards[0].write_bytes(data.shards[0].read_bytes()[: last.offset])
    with pytest.raises(CheckFailed, match=r"train-000000\.tar ends after"):
        RnntCheck(features="good").run(data, "cpu")


def test_it_fails_if_our_loss_disagrees_with_torchaudios(built, monkeypatch):
    loss = scoring.rnnt_loss
    monkeypatch.setattr(scoring, "rnnt_loss", lambda *a, **k: loss(*a, **k) * 1.001)
    with pytest.raises(CheckFailed, match="torchaudio's is"):
        RnntCheck(features="good").run(built.open(), "cpu")


def test_a_torchaudio_that_does_not_import_names_the_fix(built, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchaudio.functional", None)
    with pytest.raises(BuildError, match="pip install --force-reinstall torch torchaudio"):
        RnntCheck(features="good").run(built.open(), "cpu")
