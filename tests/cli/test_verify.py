import json

import pyarrow
import pyarrow.parquet
import pytest

from speechbuild.dataset.format import checksum_of, sha256_of
from tests.support import answer, command

SHARD = "shards/train-000001.tar"


@pytest.fixture
def output(project, inline):
    project.recipe["shards"] = {"count": 2}
    project.rows.append("not a row")
    project.build()
    return project.output


def problems(output):
    result = command("verify", output, "--json")
    assert result.exit_code == 1
    return json.loads(result.stdout)["problems"]


def test_a_whole_dataset_passes_and_a_stray_shard_is_a_warning(output):
    (output / "shards/old.tar").touch()
    verdict = answer("verify", output)
    assert (verdict["samples"], verdict["shards"], verdict["problems"]) == (8, 2, {})
    assert "shards/old.tar is not part of the dataset" in verdict["warnings"][0]


@pytest.mark.parametrize("name", [SHARD, "index.parquet", "dropped.jsonl", "validation.json"])
def test_a_damaged_file_is_named_and_deleting_it_lets_a_build_restore_it(project, output, name):
    data = (output / name).read_bytes()
    middle = len(data) // 2
    for damaged in (data[:middle], data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]):
        (output / name).write_bytes(damaged)
        assert list(problems(output)) == [name]
    (output / name).unlink()
    assert list(problems(output)) == [name]
    assert name in command("verify", output).stdout
    project.build()
    assert not answer("verify", output)["problems"]


@pytest.mark.parametrize(
    "edit",
    [
        ('"count": 8', '"count": 9'),
        ("top_db", "top_dc"),
        ("files", "filer"),
        ("sum", "sun"),
        ("}", ""),
    ],
)
def test_an_edited_description_is_noticed(output, edit):
    file = output / "dataset.json"
    file.write_text(file.read_text().replace(*edit))
    assert list(problems(output)) == ["dataset.json"]


@pytest.mark.parametrize(
    "harm",
    [
        lambda rows: rows.pop(),
        lambda rows: rows.__setitem__(1, rows[0]),
        lambda rows: rows[0].update(text="another"),
        lambda rows: rows[0].update(split="valid"),
        lambda rows: rows[0].update(shard="../elsewhere.tar"),
        lambda rows: rows[0].update(members=rows[1]["members"]),
        lambda rows: rows[0]["members"][-1].update(offset=0),
    ],
)
def test_an_index_that_disagrees_with_the_shards_is_noticed_despite_its_checksum(output, harm):
    index = pyarrow.parquet.read_table(output / "index.parquet")
    rows = index.to_pylist()
    harm(rows)
    pyarrow.parquet.write_table(
        pyarrow.Table.from_pylist(rows, index.schema), output / "index.parquet"
    )
    info = json.loads((output / "dataset.json").read_text())
    info["files"]["index.parquet"] = sha256_of(output / "index.parquet")
    (output / "dataset.json").write_text(json.dumps(info | {"checksum": checksum_of(info)}))
    assert list(problems(output)) == ["index.parquet"]


def test_a_folder_that_is_no_dataset_is_an_error(tmp_path):
    result = command("verify", tmp_path)
    assert (result.exit_code, "is not a dataset" in result.stderr) == (1, True)
