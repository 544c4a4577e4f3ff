import json

import numpy as np
import pytest

from speechbuild import DatasetError, open_dataset
from speechbuild.dataset.replacement import describe_harm
from speechbuild.remote import retries
from tests.support import answer, command

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture
def built(project):
    project.recipe["shards"] = {"count": 4}
    project.build()
    return project


def files_of(project):
    files = (each for each in project.output.rglob("*") if ".speechbuild" not in each.parts)
    return {str(f.relative_to(project.output)): f.read_bytes() for f in files if f.is_file()}


def pushed(bucket):
    return {name: content for name, content in bucket.contents("set/").items() if name[0] != "."}


def writes(bucket):
    return [each for each in bucket.take_requests() if each.startswith(("PUT", "DELETE"))]


def test_a_push_uploads_what_changed_with_dataset_json_last_and_can_be_read(built, bucket):
    url, count = f"{bucket.url}/set", len(built.open().shards)
    bucket.put("set/notes.txt", b"mine")
    assert answer("push", built.output, url)["shards"] == {"uploaded": count, "unchanged": 0}
    assert writes(bucket)[-1] == "PUT set/dataset.json"
    assert pushed(bucket) == files_of(built) | {"notes.txt": b"mine"}
    remote = open_dataset(url)
    for ours, theirs in zip(built.open(), remote, strict=True):
        assert ours["id"] == theirs["id"]
        assert np.array_equal(ours["audio"], theirs["audio"])

    assert answer("push", built.output, url)["bytes"] == 0
    assert writes(bucket) == []

    built.rows[0]["text"] = "clip0 is this"
    built.build()
    assert answer("push", built.output, url)["shards"] == {"uploaded": 1, "unchanged": count - 1}
    puts = [each for each in writes(bucket) if each.startswith("PUT")]
    assert (sum("/shards/" in each for each in puts), puts[-1]) == (1, "PUT set/dataset.json")
    assert "clip0 is this" in open_dataset(url).index["text"].to_pylist()
    with pytest.raises(DatasetError, match="was rebuilt after it was opened"):
        list(remote)

    shard = next(name for name in pushed(bucket) if name.startswith("shards/"))
    bucket.put(f"set/{shard}", bytes(len(pushed(bucket)[shard])))
    assert answer("push", built.output, url)["shards"]["uploaded"] == 1

    built.build(overrides={"shards.count": 1})
    assert answer("push", built.output, url)["removed"] == count - 1
    assert pushed(bucket) == files_of(built) | {"notes.txt": b"mine"}
    assert list(bucket.contents("set/.speechbuild/")) == ["pushed.json"]


def test_a_push_that_fails_leaves_the_old_dataset_or_none_and_goes_on(built, bucket, monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE_SECONDS", 0)
    url = f"{bucket.url}/set"
    answer("push", built.output, url)
    old = pushed(bucket)
    for row in built.rows:
        row["text"] += " this"
    built.build()
    first, *_, last = built.open().info["shards"]

    def fail_at(end):
        bucket.server.failing = lambda each: each[:3] == "PUT" and each.endswith(end) and 500
        result = command("push", built.output, url, "--json")
        assert (result.exit_code, url in json.loads(result.stdout)["error"]) == (1, True)
        bucket.server.failing = {}.get

    fail_at(last["sha256"])
    assert pushed(bucket) == old
    bucket.take_requests()
    fail_at(last["name"])
    assert not any(each.endswith(first["sha256"]) for each in writes(bucket))
    with pytest.raises(DatasetError, match="is not a dataset"):
        open_dataset(url)
    assert answer("push", built.output, url)["bytes"] == 0
    assert pushed(bucket) == files_of(built)


def refusal(folder, bucket):
    """Return the message of a push that must fail and write nothing."""
    bucket.take_requests()
    result = command("push", folder, f"{bucket.url}/set")
    assert (result.exit_code, writes(bucket)) == (1, [])
    assert "--accept-changes" in result.stderr
    return result.stderr


def variant(project, label, rows, **recipe):
    """Build these rows into a new folder, as someone who has not got the first build would."""
    project.rows = rows
    project.recipe |= recipe
    project.build(output=project.folder / label)
    return project.folder / label


def test_a_different_dataset_is_replaced_only_when_asked(built, bucket):
    url, rows = f"{bucket.url}/set", built.rows
    answer("push", built.output, url)
    others = variant(built, "others", [row | {"id": f"new{at}"} for at, row in enumerate(rows)])
    assert "8 of the 8 clips there would be lost" in refusal(others, bucket)
    # A tool that copies a dataset leaves no record of a push.
    bucket.remove("set/.speechbuild/pushed.json")
    spoken = variant(built, "spoken", [rows[0] | {"text": "this is a clip0"}, *rows[1:]])
    assert "in `vocabulary` would change their meaning: 10 is 'c' there, and 'a' here" in refusal(
        spoken, bucket
    )
    renamed = variant(built, "renamed", rows, name="other")
    message = refusal(renamed, bucket)
    assert f"replace 'corpus' (8 clips) at {url} with 'other' (8 clips)" in message
    assert "The names differ" in message

    bucket.put("set/index.parquet", b"damaged")
    assert "the clips cannot be compared" in refusal(others, bucket)
    answer("push", built.output, url)
    assert pushed(bucket) == files_of(built)
    bucket.put("set/dataset.json", pushed(bucket)["dataset.json"].replace(b"corpus", b"other"))
    assert "damaged or was edited" in refusal(renamed, bucket)
    answer("push", others, url, "--accept-changes")
    assert sorted(open_dataset(url).index["id"].to_pylist()) == [f"new{at}" for at in range(8)]


def test_an_interrupted_push_is_no_way_to_replace_a_larger_dataset(built, bucket, monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE_SECONDS", 0)
    url = f"{bucket.url}/set"
    answer("push", built.output, url)
    small = variant(built, "small", built.rows[:3])
    assert "5 of the 8 clips there would be lost" in refusal(small, bucket)

    # By now the small dataset's index is in place.
    bucket.server.failing = {f"PUT /{bucket.name}/set/dataset.json": 500}.get
    for _ in range(2):
        assert command("push", small, url, "--accept-changes").exit_code == 1
        assert "dataset.json" not in pushed(bucket)
        assert "5 of the 8 clips there would be lost" in refusal(small, bucket)
    bucket.server.failing = {}.get
    assert answer("push", small, url, "--accept-changes")["bytes"] == 0
    assert len(open_dataset(url)) == 3
    assert list(bucket.contents("set/.speechbuild/")) == ["pushed.json"]


@pytest.mark.parametrize(
    ("old", "new", "shared", "is_refused"),
    [
        (200, 190, 190, False),
        (200, 189, 189, True),
        (200, 900, 189, True),
        (8, 4, 4, False),
        (8, 3, 3, True),
        (3, 900, 3, False),
        (3, 3, 1, True),
    ],
)
def test_how_many_clips_a_push_may_lose(old, new, shared, is_refused):
    def described(count, speakers):
        statistics = {"speakers": {"symbols": speakers}}
        return {"name": "a", "splits": {"train": {"count": count}}, "statistics": statistics}

    harm = describe_harm(described(old, ["ann"]), described(new, ["ann", "bo"]), shared)
    assert bool(list(harm)) == is_refused


def test_a_copy_that_another_tool_made_is_not_uploaded_again(built, bucket):
    for name, content in files_of(built).items():
        bucket.put(f"set/{name}", content)
    assert answer("push", built.output, f"{bucket.url}/set")["shards"]["uploaded"] == 0


def test_a_url_is_not_taken_for_a_folder(built, monkeypatch):
    monkeypatch.chdir(built.folder)
    for arguments in (
        ("build", built.path, "--output"),
        ("build", built.path, "--cache"),
        ("export", built.output, "--to=parquet", "--output"),
        ("report", built.output, "--output"),
        ("verify",),
    ):
        result = command(*arguments, "s3://datasets/set")
        assert (result.exit_code, "URL" in result.stderr) == (2, True), arguments
    assert not (built.folder / "s3:").exists()


def test_a_damaged_shard_a_foreign_file_and_a_wrong_url_are_refused(built, bucket):
    bucket.put("theirs/index.parquet", b"theirs")
    for url, message in (
        (f"{bucket.url}/theirs", "holds index.parquet, which is not of a dataset"),
        (built.folder / "copy", "expected a URL to write to"),
    ):
        result = command("push", built.output, url)
        assert (result.exit_code, message in result.stderr) == (2, True)
    assert writes(bucket) == []
    result = command("push", built.output, "s3://absent/set")
    assert (result.exit_code, "No such bucket: 's3://absent'" in result.stderr) == (1, True)

    shard = built.open().shards[0]
    shard.write_bytes(shard.read_bytes()[::-1])
    result = command("push", built.output, f"{bucket.url}/set")
    assert (result.exit_code, f"{shard} is damaged" in result.stderr) == (1, True)
    assert "dataset.json" not in pushed(bucket)


def test_any_file_system_that_can_be_written_will_do(built):
    copy = built.folder / "copies/new"
    for text in ("clip0 is", "is clip0"):
        built.rows[0]["text"] = text
        built.build()
        answer("push", built.output, f"file://{copy}")
        assert answer("verify", copy)["samples"] == 8
    assert answer("push", built.output, f"file://{copy}")["bytes"] == 0
    under_a_file = f"file://{built.path}/set"
    result = command("push", built.output, under_a_file)
    assert (result.exit_code, under_a_file in result.stderr) == (1, True)
