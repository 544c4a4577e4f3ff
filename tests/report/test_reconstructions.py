"""Decoding a dataset's codes for the report: what it plays, what it costs, and what it trusts."""

import base64
import io
import json
import re
import shutil
import sys

import numpy as np
import pytest
import soundfile

from speechbuild import DatasetError
from speechbuild.report.reconstructions import find_reconstructors
from tests.support import ROOT, Project, command, run

pytestmark = pytest.mark.usefixtures("inline")

EIGHT_BITS = """
    from pathlib import Path

    class Bytes(CodecStep):
        name, reads = "bytes", ("audio",)
        writes = (Array("pcm", rate=16000), Array("pcm_gain", time_axis=None))
        model: Path

        @property
        def codes_field(self):
            return "pcm"

        def process(self, audio):
            codes = np.rint(audio.samples * 127 + 128).astype(np.uint8)
            return {"pcm": np.pad(codes, (0, 99)), "pcm_gain": np.ones(1) / 127}

        def count_codes(self, clips, field):
            return np.bincount(np.concatenate(clips), minlength=256)[None]

        def load_decoder(self):
            with open(self.model.with_name("loads"), "a") as log:
                log.write("x")
            sign = int(self.model.read_text())
            return lambda clip: Audio(sign * (clip["pcm"] - 128.0) * clip["pcm_gain"], 16000)
    """


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    project = Project(tmp_path / "project", clips=0)
    for number in range(2):
        project.add(f"tone{number}", 0.5 * np.sin(np.arange(8000) * (number + 1) / 10))
    (project.folder / "weights").write_text("1")
    project.plugin(EIGHT_BITS, steps="Bytes")
    project.recipe["steps"][1:] = [{"bytes": {"model": "weights"}}]
    project.recipe["report"] = True
    return project


def loads(project):
    log = project.folder / "loads"
    return len(log.read_text()) if log.exists() else 0


def players(project, caption):
    page = (project.output / "report.html").read_text()
    found = re.findall(f'{caption}</figcaption><audio [^>]*base64,([^"]*)', page)
    return [soundfile.read(io.BytesIO(base64.b64decode(each)))[0] for each in found]


def described(**settings):
    """Return the description of a stranger's dataset with SNAC codes."""
    step = {"name": "snac", "settings": settings, "fingerprint": "../unknown"}
    return {"fields": {"snac": {}}, "provenance": {"steps": [step]}}


def test_a_sample_decodes_to_its_length_and_the_model_loads_once(project):
    project.build()
    data = project.open()
    assert find_reconstructors(data.info).keys() == {"pcm"}
    decode = find_reconstructors(data)["pcm"]
    assert loads(project) == 0
    for sample in data:
        np.testing.assert_allclose(decode(sample).samples, sample["audio"], atol=0.51 / 127)
    assert loads(project) == 1
    with pytest.raises(DatasetError, match="no such field"):
        decode({"duration": 1})


def test_only_the_command_decodes_and_builds_keep_what_it_made(project):
    project.build()
    page = (project.output / "report.html").read_text()
    assert "pcm, level 0" in page
    assert "To hear what the codes decode to" in page
    assert (loads(project), players(project, "Decoded from pcm")) == (0, [])

    assert command("report", project.output).stderr == ""
    decoded, originals = players(project, "Decoded from pcm"), players(project, "Original")
    assert len(decoded) == 2
    np.testing.assert_allclose(decoded, originals, atol=0.05)
    assert "To hear what" not in (project.output / "report.html").read_text()

    project.rows[0]["text"] = "a new text"
    project.recipe["shards"] = {"fields": ["pcm", "pcm_gain"]}
    project.build()
    np.testing.assert_array_equal(players(project, "Decoded from pcm"), decoded)
    assert (loads(project), players(project, "Original")) == (1, [])


def test_a_model_that_changed_or_fails_is_only_a_warning(project):
    project.build()
    (project.folder / "weights").write_text("broken")
    result = command("report", project.output)
    assert (result.exit_code, loads(project)) == (0, 0)
    assert "has moved or changed since the build" in result.stderr
    project.build()
    result = command("report", project.output)
    assert (result.exit_code, loads(project)) == (0, 1)
    assert "warning: cannot decode 'pcm': invalid literal" in result.stderr


def test_a_field_that_only_divides_between_models_is_not_decoded(project):
    (project.folder / "others").write_text("-1")
    only = {"id": ["audio/tone0"]}
    project.recipe["steps"].append({"bytes": {"model": "others", "only": only}})
    project.build()
    assert find_reconstructors(project.open()) == {}


def test_a_strangers_dataset_leads_to_no_plugin_file(project, tmp_path, monkeypatch):
    project.build()
    shutil.copy(project.folder / "mine.py", project.output)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another home"))
    monkeypatch.chdir(project.output)
    assert command("report", ".").exit_code == 0
    assert (loads(project), find_reconstructors(project.open())) == (0, {})


def test_a_strangers_dataset_leads_to_no_folder_and_no_download(tmp_path, monkeypatch):
    sample = {"snac": np.zeros((1, 7), np.uint16), "duration": 1}
    with pytest.raises(DatasetError, match="its model is a folder"):
        find_reconstructors(described(model=str(tmp_path)))["snac"](sample)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: sys.exit("asked"))
    with pytest.raises(DatasetError, match="run: hf download stranger/model"):
        find_reconstructors(described(model="stranger/model"))["snac"](sample)


def test_finding_the_codecs_of_a_released_dataset_imports_no_torch():
    info = json.loads((ROOT / "tests/dataset/fixtures/format-1/dataset.json").read_text())
    program = (
        "import json, sys; from speechbuild.report.reconstructions import find_reconstructors; "
        "print(*find_reconstructors(json.load(sys.stdin)), 'torch' in sys.modules)"
    )
    assert run("python", "-c", program, input=json.dumps(info)).stdout == "snac False\n"
