"""What `export` promises an exporter plugin, and what it says of a faulty one."""

import json
import textwrap

import pytest

from tests.inline import builds_inline
from tests.support import PLUGIN_HEADER, Project, command, snapshot

EXPORTER = """
    from pathlib import Path

    class Mine(Exporter):
        name = "mine"
        header: Path | None = None
        count: int = 1
        def write(self, export, folder):
            print("writing")
            header = self.header.read_text() if self.header else ""
            (folder / "out.txt").write_text(header + "x" * (6 // self.count))

    @hookimpl
    def speechbuild_exporters():
        return [Mine]
    """


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("exporters"), clips=2)
    with builds_inline():
        project.build()
    return project.output


@pytest.fixture
def export(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, source=EXPORTER):
        (tmp_path / "mine.py").write_text(PLUGIN_HEADER + textwrap.dedent(source))
        return command("export", dataset, "--file=mine.py", "--output=out", *arguments)

    return run


def test_settings_are_typed_and_what_an_exporter_prints_stays_out_of_the_json(export, tmp_path):
    (tmp_path / "head.txt").write_text("# ")
    result = export("--to=mine", "--set=count=2", "--set=header=head.txt", "--json")
    assert json.loads(result.stdout)["splits"] == {"train": 2}
    assert (tmp_path / "out/out.txt").read_text() == "# xxx"
    assert (tmp_path / "out/dataset.json").exists()


def test_a_bug_shows_the_plugins_line_and_leaves_the_earlier_export(export, tmp_path):
    assert export("--to=mine").exit_code == 0
    before = snapshot(tmp_path / "out")
    result = export("--to=mine", "--set=count=0")
    assert result.exit_code == 1
    assert "the exporter mine failed: ZeroDivisionError" in result.stderr
    assert 'mine.py", line' in result.stderr
    assert snapshot(tmp_path / "out") == before
    assert sorted(each.name for each in tmp_path.iterdir()) == ["mine.py", "out"]


def test_a_field_that_the_dataset_lacks_is_named_before_anything_is_written(export, tmp_path):
    result = export("--to=mine", source=EXPORTER.replace("count: int", "reads = ('snac',); n: int"))
    assert (result.exit_code, "--to mine needs the field 'snac'" in result.stderr) == (1, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--to=nemoo"], "Did you mean 'nemo'"),
        (["--to=mine", "--set=cuont=2"], "Did you mean 'count'"),
        (["--to=mine", "--set=count=many"], "count='many': Input should be a valid integer"),
        (["--to=mine", "--set=count=[1"], "is not valid YAML"),
        (["--to=nemo", "--tokenizer=any"], "--to nemo: unknown option 'tokenizer'"),
        (["--to=parquet", "--tokenizer=any"], "has no SNAC codes"),
    ],
)
def test_a_wrong_call_is_refused(export, arguments, message):
    result = export(*arguments)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
