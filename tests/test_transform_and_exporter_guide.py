"""The code in docs/guides/transform-and-exporter.md runs, and gives the output that is shown."""

import csv
import re
import shlex
import tomllib
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

import numpy as np
import pytest
import soundfile

import speechbuild
from speechbuild import registry
from tests.inline import builds_inline
from tests.support import ROOT, answer, command

GUIDE = (ROOT / "docs/guides/transform-and-exporter.md").read_text()


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The guide's two files, and the demo's clips with no step but `resample`."""
    folder = tmp_path_factory.mktemp("guide")
    transform, _, exporter = examples("python")
    (folder / "random_gain.py").write_text(transform)
    (folder / "flac_list.py").write_text(exporter)
    with builds_inline():
        speechbuild.build(
            ROOT / "recipes/demo.yaml",
            output=folder / "build/demo",
            cache=folder / "build/cache",
            overrides={"steps": ["resample"], "validate": [], "report": False},
            workers=1,
            progress=False,
        )
    return folder


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_the_transform_scales_each_clip_by_the_gain_that_it_reports(capsys):
    names = {}
    exec(examples("python")[1], names)
    assert capsys.readouterr().out == examples("text")[0]
    batch, stored = names["batch"], {each["id"]: each["audio"] for each in names["data"]}
    for name, audio, gain_db in zip(batch["id"], batch["audio"], batch["gain_db"], strict=True):
        expected = stored[name] * 10 ** (gain_db.item() / 20)
        np.testing.assert_allclose(audio[: len(expected)], expected, atol=1e-6)


def test_the_exporter_writes_every_clip_and_the_line_that_is_shown():
    result = command(*shlex.split(examples("sh")[0])[1:])
    assert result.exit_code == 0, result.output
    assert "note: the lists have no header" in result.stderr
    output = Path("build/demo-flac_list")
    text = (output / "train.csv").read_text()
    assert examples("text")[1] in text
    rows = csv.reader(text.splitlines(), delimiter=";")
    for (path, *cells), sample in zip(rows, speechbuild.open_dataset("build/demo"), strict=True):
        assert cells == [sample["speaker"], sample["text"]]
        np.testing.assert_array_equal(soundfile.read(output / path)[0], sample["audio"])


def test_once_installed_both_are_listed_and_need_no_file(folder, tmp_path, monkeypatch):
    declared = tomllib.loads(examples("toml")[0])["project"]["entry-points"]["speechbuild"]
    installed = [EntryPoint(name, module, "speechbuild") for name, module in declared.items()]
    installed += entry_points(group="speechbuild")
    monkeypatch.setattr(registry, "entry_points", lambda group: installed)
    monkeypatch.syspath_prepend(folder)
    kinds = {each["name"]: each["kind"] for each in answer("plugins")["plugins"]}
    assert (kinds["random_gain"], kinds["flac_list"]) == ("transform", "exporter")
    assert "The most decibels to take off." in command("plugins", "random_gain").stdout
    (batch,) = speechbuild.open_dataset("build/demo").loader(12, fields=[], random_gain=3)
    assert -3 <= batch["gain_db"].min() < batch["gain_db"].max() <= 0
    answer("export", "build/demo", "--to=flac_list", "--output", tmp_path / "out")
    assert len(list(tmp_path.glob("out/clips/*.flac"))) == 12
