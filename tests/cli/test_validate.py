import json
import shutil

import pytest

from speechbuild.locks import lock_output
from tests.support import ROOT, answer, command, computed, snapshot


@pytest.fixture
def built(project, inline):
    project.rows[0]["text"] = "a" * 50
    project.recipe["steps"].append({"features": {"kinds": ["log_mel"]}})
    project.recipe["validate"] = [{"rnnt": {"features": "log_mel"}}]
    project.summary = project.build(device="cpu")
    return project


def findings(project):
    return json.loads((project.output / "validation.json").read_text())


def test_it_finds_what_the_build_found_and_shows_it(built):
    before = findings(built)
    assert answer("validate", built.output, "--device=cpu") == before == findings(built)
    result = command("validate", built.output, "--device=cpu")
    assert "rnnt: loss and gradient are finite on 8 of 8" in result.stdout
    assert "batch_size" in result.stdout
    assert "more tokens than frames" in built.summary["warnings"][0]
    assert f"warning: {built.summary['warnings'][0]}" in result.stderr


def test_its_findings_last_until_the_recipe_or_the_dataset_changes(built):
    answer("validate", built.output, "--set", "rnnt.memory=1GB")
    assert answer("validate", built.output)["rnnt"]["budget"]["memory"] == 10**9
    before = snapshot(built.output)
    assert not any(computed(built.build(device="cpu")).values())
    assert snapshot(built.output) == before
    assert answer("verify", built.output)["problems"] == {}
    built.rows[1]["text"] = "another"
    built.build(device="cpu")
    assert findings(built)["rnnt"]["budget"]["memory"] == 8 * 10**9


def test_findings_that_were_edited_by_hand_are_put_back(built):
    before = answer("validate", built.output, "--device=cpu")
    (built.output / "validation.json").write_text("{}")
    built.build(device="cpu")
    assert findings(built) == before


def test_a_failure_names_the_utterance_exits_1_and_replaces_the_pass(built):
    (row, *_) = built.open().index.to_pylist()
    (member,) = (each for each in row["members"] if each["name"] == "log_mel.npy")
    with open(built.output / "shards" / row["shard"], "r+b") as shard:
        shard.seek(member["offset"] + member["size"] - 4)
        shard.write(b"\xff" * 4)
    for _ in range(2):
        result = command("validate", built.output)
        assert result.exit_code == 1
        assert f"{row['id']!r}: log_mel has 1 of" in result.stdout
    assert findings(built)["rnnt"]["summary"].startswith("FAILED: 1 of")
    assert [each["id"] for each in findings(built)["rnnt"]["suspects"]] == [row["id"]]
    assert built.build(device="cpu")["shards"]["written"] == 1
    assert "failure" not in findings(built)["rnnt"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "probe=true"], "Write --set rnnt.probe=true"),
        (["--set", "rnnt.prob=true"], "--set rnnt.prob=true: rnnt has no setting 'prob'. Did you"),
        (["--set", "rnnt.features=fbank"], "reads 'fbank', which"),
        (["--set", "rnnt.features=audio"], "rnnt: 'audio' is not an array of frames"),
        (["--check", "rnt"], "--check rnt: unknown check 'rnt'. Did you mean 'rnnt'?"),
    ],
)
def test_a_wrong_call_exits_2_and_changes_nothing(built, arguments, message):
    before = snapshot(built.output)
    result = command("validate", built.output, *arguments)
    assert (result.exit_code, snapshot(built.output)) == (2, before)
    assert message in result.stderr


def test_findings_that_cannot_be_saved_are_still_shown(built):
    before = findings(built)
    with lock_output(built.output):
        result = command("validate", built.output, "--set", "rnnt.memory=1GB")
    assert (result.exit_code, findings(built)) == (0, before)
    assert "finite on 8 of 8" in result.stdout
    assert "validation.json was not written: another build" in result.stderr


def test_a_dataset_of_the_first_format_validates_and_keeps_other_findings(tmp_path):
    folder = shutil.copytree(ROOT / "tests/dataset/fixtures/format-1", tmp_path / "old")
    saved = json.loads((folder / "validation.json").read_text()) | {"mine": {"summary": "fine"}}
    (folder / "validation.json").write_text(json.dumps(saved))
    result = answer("validate", folder)
    assert (result["rnnt"]["scored"], result["rnnt"]["fits"]) == (3, saved["rnnt"]["fits"])
    assert json.loads((folder / "validation.json").read_text()) == saved | result
