"""`shards: {layout: by_field}`: the same dataset, in a tar for each field."""

import json
import re
import shutil
import tarfile

import numpy as np
import pytest
import yaml

from speechbuild import DatasetError, build, open_dataset
from tests.inline import builds_inline
from tests.support import Project, answer, checksums, command, noise

pytestmark = pytest.mark.usefixtures("inline")

STEPS = """
class Ramp(Step):
    name, reads, writes = "ramp", ("audio",), (Array("ramp"),)
    scale: float = 1
    def process(self, audio):
        return {"ramp": audio.samples[::400] * self.scale}
class Rare(Step):
    name, reads, writes = "rare", ("audio",), (Array("rare"), "echo")
    def process(self, audio):
        return {"rare": np.arange(3), "echo": audio}
class Count(Step):
    name, reads, writes = "count", ("text",), ("letters",)
    def process(self, text):
        return {"letters": len(text)}
"""
RARE = {"rare": {"only": {"id": ["audio/clip1", "audio/clip2"]}}}
PARTS = {"json", "flac", "ramp.npy", "rare.npy", "echo.flac", "text_tokens.npy"}


def make_project(folder):
    project = Project(folder)
    project.add("held", noise(20))
    project.write_manifest("held.jsonl", [project.rows.pop()])
    project.recipe["sources"].append({"manifest": {"path": "held.jsonl", "split": "test-a.b"}})
    project.plugin(STEPS, steps="Ramp, Rare, Count")
    project.recipe["steps"] += [{"ramp": {}}, RARE]
    project.recipe["shards"] = {"layout": "by_field", "count": 2}
    return project


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "project")


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """One recipe's dataset in each layout."""
    project, folders = make_project(tmp_path_factory.mktemp("twins") / "project"), []
    project.recipe["report"] = True
    with builds_inline():
        for layout in ("by_field", "by_sample"):
            project.recipe["shards"]["layout"] = layout
            folders.append(project.folder / layout)
            project.build(output=folders[-1])
    return folders


def part_of(name):
    return re.fullmatch(r".*-\d{6}\.(.+)\.tar", name)[1]


def rewritten_parts(project):
    before, plan = checksums(project.output), project.plan()["shards"]
    written = project.build()["shards"]["written"]
    changed = [name for name, sha in checksums(project.output).items() if sha != before.get(name)]
    assert written == len(changed)
    assert plan["at_least"] <= written <= (plan["at_most"] or written)
    return sorted(map(part_of, changed))


def test_both_layouts_give_the_same_samples_and_batches(twins):
    ours, theirs = map(open_dataset, twins)
    assert (ours.info["format_version"], theirs.info["format_version"]) == (2, 1)
    np.testing.assert_equal(list(map(dict, ours)), list(map(dict, theirs)))
    for access in ("random", "sequential"):
        batches = [list(each.loader(2, access=access)) for each in (ours, theirs)]
        plain = [[{k: np.asarray(v) for k, v in b.items()} for b in each] for each in batches]
        np.testing.assert_equal(*plain)
    changes = answer("diff", twins[1], twins[0])
    assert not any(changes["changes"].values())
    assert changes["settings"] == ["shards: layout by_sample → by_field"]


def test_a_shards_tars_have_the_same_keys_in_the_same_order(twins):
    data = open_dataset(twins[0])
    for shard in data.info["shards"]:
        assert {part_of(file["name"]) for file in shard["files"]} == PARTS
        own = [row["key"] for row in data.index.to_pylist() if row["shard"] == shard["name"]]
        for file in shard["files"]:
            with tarfile.open(twins[0] / "shards" / file["name"]) as tar:
                assert list(dict.fromkeys(name.partition(".")[0] for name in tar.getnames())) == own


def test_no_list_of_shards_leaves_out_a_field(twins):
    by_field, by_sample = (open_dataset(folder, "train") for folder in twins)
    assert [{part_of(file.name) for file in own} for own in by_field.shard_files] == [PARTS] * 2
    assert by_sample.shard_files == [[file] for file in sorted(twins[1].glob("shards/train-*"))]
    with pytest.raises(DatasetError, match="has a tar for each field"):
        _ = by_field.shards


def test_the_card_joins_the_tars_with_stock_webdataset(twins, monkeypatch):
    monkeypatch.chdir(twins[0])
    found = []
    for program in re.findall(r"```python\n(.*?)```", (twins[0] / "README.md").read_text(), re.S):
        exec(program, names := {})
        found.append(list(names["data"]))
    assert [len(each) for each in found] == [8, 8]
    for ours, theirs in zip(*found, strict=True):
        assert (theirs["txt"], theirs["json"]["id"]) == (ours["text"], ours["id"])
        assert theirs["flac"].startswith(b"fLaC")
        assert np.array_equal(theirs["ramp.npy"], ours["ramp"])
        assert ("rare.npy" in theirs, "rare.absent" not in theirs) == ("rare" in ours,) * 2


def test_the_report_and_the_exports_are_alike(twins, tmp_path):
    media = [re.findall(r'src="(data:[^"]+)"', (f / "report.html").read_text()) for f in twins]
    assert media[0]
    assert media[0] == media[1]
    for to in ("ljspeech", "nemo"):
        folders = [tmp_path / f"{to}-{folder.name}" for folder in twins]
        for source, target in zip(twins, folders, strict=True):
            answer("export", source, f"--to={to}", f"--output={target}")
        pattern = "**/*.wav" if to == "ljspeech" else "**/*.tar"
        assert checksums(folders[0], pattern) == checksums(folders[1], pattern)


def test_a_changed_field_writes_and_pushes_only_its_own_tars(project, tmp_path):
    project.build()
    url = f"file://{tmp_path}/pushed"
    answer("push", project.output, url)
    project.recipe["steps"].append("count")
    assert rewritten_parts(project) == ["json"] * 3
    assert answer("push", project.output, url)["shards"] == {"uploaded": 3, "unchanged": 15}
    assert open_dataset(url)["audio/clip1"]["letters"] == len("this is clip1")

    project.recipe["steps"][3]["ramp"]["scale"] = 2
    assert rewritten_parts(project) == ["ramp.npy"] * 3
    project.rows[0]["text"] = "this is clip"
    assert rewritten_parts(project) == ["json", "text_tokens.npy"]
    project.recipe["steps"].remove(RARE)
    assert rewritten_parts(project) == []
    project.assert_equals_a_clean_build()


def test_only_the_audio_decides_the_number_of_shards(project):
    project.recipe["shards"] = {"layout": "by_field", "max_size": "100kB"}
    project.recipe["steps"].remove(RARE)
    project.build()
    sizes = [file.stat().st_size for file in project.output.glob("shards/train-*.flac.tar")]
    assert len(sizes) > 1
    assert max(sizes) <= 100_000
    project.recipe["steps"].append(RARE)
    project.rows[0]["notes"] = "x" * 200_000
    assert set(rewritten_parts(project)) == {"json", "rare.npy", "echo.flac"}


def test_a_change_of_layout_leaves_no_file_of_the_other(project):
    for layout in ("by_field", "by_sample", "by_field"):
        project.recipe["shards"]["layout"] = layout
        project.build()
    project.assert_equals_a_clean_build()


def test_the_loader_opens_only_the_fields_asked_for_and_verify_names_the_rest(twins, tmp_path):
    copy = shutil.copytree(twins[0], tmp_path / "copy")
    assert answer("verify", copy)["samples"] == 9
    others = [file for file in copy.glob("shards/*") if part_of(file.name) != "ramp.npy"]
    for file in others:
        file.unlink()
    batches = open_dataset(copy).loader(9, fields=["ramp", "text"], buckets=1)
    assert [len(batch["ramp"]) for batch in batches] == [9]
    with pytest.raises(DatasetError, match=r"\d\.flac\.tar: cannot read"):
        list(open_dataset(copy).loader(9, fields=["audio"]))
    problems = json.loads(command("verify", copy, "--json").stdout)["problems"]
    assert problems == {f"shards/{file.name}": "it is missing" for file in others}


def test_init_reads_the_dataset_as_a_source_with_its_texts_and_splits(twins, tmp_path):
    copy = shutil.copytree(twins[0], tmp_path / "copy")
    recipe = tmp_path / "again.yaml"
    assert command("init", copy, "--output", recipe).exit_code == 0
    sources = yaml.safe_load(recipe.read_text())["sources"]
    recipe.write_text(json.dumps({"name": "again", "sources": sources, "steps": ["resample"]}))

    def rebuilt():
        output = build(recipe, progress=False, workers=1, accept_changes=True)["output"]
        return open_dataset(output)

    def rows_of(data):
        return sorted(
            zip(*data.index.select(["id", "text", "split"]).to_pydict().values(), strict=True)
        )

    assert rows_of(rebuilt()) == rows_of(open_dataset(copy))
    (copy / "shards/train-000001.flac.tar").rename(tmp_path / "aside")
    result = command("init", copy, "--output", tmp_path / "other.yaml")
    assert (result.exit_code, "without its audio?" in " ".join(result.output.split())) == (2, True)
    (copy / "shards/train-000000.json.tar").unlink()
    result = command("build", recipe)
    assert result.exit_code != 0
    assert "has the texts of" in " ".join(result.output.split())
