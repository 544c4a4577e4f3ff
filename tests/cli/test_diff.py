import shutil
from pathlib import Path

import pytest

from speechbuild.dataset.store import LocalStore
from tests.support import answer, command, noise

pytestmark = pytest.mark.usefixtures("inline")

FIXTURES = Path(__file__).parent.parent / "dataset/fixtures"


@pytest.fixture
def old(project):
    """A copy of the project's first dataset."""
    project.rows = [row | {"speaker": "ann"} for row in project.rows]
    project.plugin(
        """
        class Level(Step):
            name = "level"
            reads = ("audio",)
            writes = (Array("level"),)
            scale: float = 1

            def process(self, audio):
                return {"level": audio.samples[::100] * self.scale}
        """,
        steps="Level",
    )
    project.recipe["steps"].append("level")
    project.build()
    return shutil.copytree(project.output, project.folder / "old")


def test_it_names_the_clips_and_fields_that_a_build_counts_and_reads_no_audio(
    project, old, monkeypatch
):
    del project.rows[0]
    project.rows[0]["text"] = "this is clip2"
    project.rows[1]["id"] = "renamed"
    project.add("clip3", noise(30, 0.8))
    project.rows.pop()
    project.add("new", noise(31, 3.6), speaker="bob")
    summary = project.build()

    read_ranges, contents = LocalStore.read_ranges, []

    def recording(*arguments):
        contents.extend(read_ranges(*arguments))
        return read_ranges(*arguments)

    monkeypatch.setattr(LocalStore, "read_ranges", recording)
    found = answer("diff", old, project.output)
    assert contents
    assert not any(b"fLaC" in content for content in contents)
    assert found["changes"] == summary["changes"]
    assert [clip["id"] for clip in found["clips"]["added"]] == ["audio/new"]
    assert [clip["id"] for clip in found["clips"]["removed"]] == ["audio/clip0"]
    assert {clip["id"]: clip["fields"] for clip in found["clips"]["changed"]} == {
        "audio/clip1": ["raw_text", "text", "text_tokens"],
        "audio/clip3": ["audio", "level"],
        "renamed": ["id"],
    }
    assert found["hours"]["speaker"]["bob"] == {"old": 0, "new": 0.001}
    assert found["numberings"]["speakers"] == {"added": ["bob"], "removed": [], "renumbered": {}}
    assert not found["settings"]


def test_it_names_changed_settings_moves_and_new_numbers(project, old):
    project.recipe["steps"][1:] = ["text", {"level": {"scale": 2}}]
    project.recipe["splits"] = {"valid": 0.5}
    project.rows[0]["speaker"] = "\x1b[2Jal"
    summary = project.build(renumber=True)
    found = answer("diff", old, project.output)
    assert found["changes"] == summary["changes"]
    assert found["settings"] == ["level: scale 1 → 2", "splits: valid none → 0.5", "trim: removed"]
    assert all("level" in clip["fields"] for clip in found["clips"]["changed"])
    moved = {clip["id"] for clip in found["clips"]["moved"] if clip["old_split"] == "train"}
    assert moved == {sample["id"] for sample in project.open("valid")}
    assert found["numberings"]["speakers"]["renumbered"] == {"ann": {"old": 0, "new": 1}}
    text = command("diff", old, project.output).stdout
    assert "train → valid" in text
    assert "\x1b" not in text


def test_released_datasets_compare_and_a_damaged_one_is_refused(project, old):
    released = FIXTURES / "release-0.1"
    assert command("diff", released, released).stdout == "Changes of clips: none\n"
    assert answer("diff", old, released)["changes"]["removed"] == 8
    (old / "digests.npy").write_bytes(b"")
    shutil.rmtree(old / ".speechbuild")
    result = command("diff", old, project.output)
    assert (result.exit_code, "speechbuild verify" in result.stderr) == (1, True)
