"""What reaches a real server, and what comes back, for a source's and a dataset's URLs."""

import asyncio
import hashlib
import json
import os
import re
import shutil
import time
import traceback
from urllib.parse import unquote

import fsspec.asyn
import numpy as np
import pytest
from werkzeug import Request, Response
from werkzeug.exceptions import HTTPException
from werkzeug.utils import send_from_directory

from speechbuild import DatasetError, RecipeError, Url, open_dataset
from speechbuild.remote import files, retries
from tests.inline import builds_inline
from tests.servers import Web
from tests.support import Project

# With escapes that a client must not respell, an apostrophe, and a slash at the end.
QUERY = "name=UTF-8''a%20b&scope=id%2Fs3%3A%7e&sig=SIGNATURE%2B%3D/"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A dataset in which one clip has no text."""
    project = Project(tmp_path_factory.mktemp("urls") / "project", clips=3)
    project.recipe["steps"].remove("text")
    del project.rows[1]["text"]
    with builds_inline():
        project.build()
    return project


def serving(folder, query=None):
    """Serve a folder. With `query`, refuse every request that lacks exactly that query."""

    @Request.application
    def serve(request):
        if query is not None and request.environ["QUERY_STRING"] != query:
            return Response(status=403)
        try:
            return send_from_directory(folder, request.path[1:], request.environ)
        except HTTPException as error:
            return error

    return Web(serve)


@Request.application
def echo(request):
    """Answer with the request's target as it was sent. Redirect to `to`, if that is given."""
    if "to" in request.args:
        # Werkzeug's Response would encode the address.
        location = request.args["to"].encode().decode("latin-1")
        return lambda _, start: start("302 Found", [("Location", location)]) and []
    return Response(request.environ["RAW_URI"])


def content_of(url):
    with Url(url).open() as file:
        return file.read()


def assert_same_samples(remote, local):
    for theirs, ours in zip(remote, local, strict=True):
        assert np.array_equal(theirs.pop("audio"), ours.pop("audio"))
        assert theirs == ours


def test_a_clip_without_text_is_read_from_s3(built, bucket):
    sizes = [each["size"] for row in built.open().index["members"].to_pylist() for each in row]
    assert 0 in sizes
    bucket.put_folder(built.output, "set")
    assert_same_samples(open_dataset(f"{bucket.url}/set"), built.open())


def test_a_dataset_is_read_through_a_chain_of_protocols(built, tmp_path):
    archive = shutil.make_archive(tmp_path / "set", "zip", built.output)
    assert_same_samples(open_dataset(f"zip://::file://{archive}"), built.open())
    with serving(built.output.parent, "sig=a%2Fb") as server:
        chain = f"simplecache::{server.url}/corpus?sig=a%2Fb"
        assert_same_samples(open_dataset(chain), built.open())


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        (f"/a%2Fb%7e%3d+c.wav?{QUERY}", f"/a%2Fb%7e%3d+c.wav?{QUERY}"),
        ("/a b/é[1] 100%.wav?q=ж z#part", "/a%20b/%C3%A9%5B1%5D%20100%25.wav?q=%D0%B6%20z"),
        ("/a/../b c%2Fd::e.wav", "/b%20c%2Fd::e.wav"),
    ],
)
def test_a_url_is_sent_as_written_but_for_what_a_url_may_not_hold(written, sent):
    with Web(echo) as server:
        assert content_of(server.url + written).decode() == sent
        escaped = "".join(f"%{byte:02X}" for byte in (server.url + written).encode())
        assert content_of(f"{server.url}/?to={escaped}").decode() == sent


@pytest.mark.usefixtures("inline")
def test_a_signature_reaches_the_server_with_a_manifest_and_each_clip(project):
    del project.rows[2:]
    (project.folder / "audio/clip0.wav").rename(project.folder / "audio/é 0.wav")
    (project.folder / "audio/clip1.wav").rename(project.folder / "audio/é 1.wav")
    with serving(project.folder, QUERY) as server:
        project.rows[0]["audio_filepath"] = "audio/é 0.wav"
        project.rows[1]["audio_filepath"] = f"{server.url}/audio/é 1.wav?{QUERY}"
        project.recipe["sources"] = [{"manifest": {"path": f"{server.url}/manifest.jsonl?{QUERY}"}}]
        project.build()
    assert set(project.samples()) == {"audio/é 0", "audio/é 1"}


@pytest.mark.usefixtures("inline")
def test_a_signed_url_of_a_table_or_its_audio_has_its_extension_before_the_query(project):
    query = "name=notes.txt&sig=a/b.mp3"
    shutil.copytree(project.folder / "audio", project.folder / "test")
    (project.folder / "audio").rename(project.folder / "train")
    with serving(project.folder, query) as server:
        paths = [
            "train/clip0.wav",
            "train/clip1",
            f"{server.url}/test/clip2.wav?{query}",
            f"{server.url}/test/clip3?{query}",
        ]
        rows = "".join(f"{path},hello\n" for path in paths)
        (project.folder / "metadata.csv").write_text(f"file_name,text\n{rows}")
        project.recipe["sources"] = [{"table": {"path": f"{server.url}/metadata.csv?{query}"}}]
        (warning,) = project.build()["warnings"]
    assert set(project.samples()) == {"train/clip0", "train/clip1", "test/clip2", "test/clip3"}
    # Only a table that is called `metadata` takes its parts from the folders of its clips.
    assert "it reads test and train as one" in warning


def test_a_dataset_at_a_signed_url_is_read_by_the_reader_the_loader_and_webdataset(built, tmp_path):
    import webdataset

    shutil.copytree(built.output, tmp_path / "my sét")
    ids = sorted(built.samples())
    with serving(tmp_path, QUERY) as server:
        data = open_dataset(f"{server.url}/my sét/?{QUERY}")
        assert_same_samples(data, built.open())
        batches = data.loader(2, num_workers=1)
        assert sorted(each for batch in batches for each in batch["id"]) == ids
        assert data.shards == [f"{server.url}/my%20s%C3%A9t/shards/train-000000.tar?{QUERY}"]
        stock = webdataset.WebDataset(data.shards, shardshuffle=False).decode()
        assert sorted(sample["json"]["id"] for sample in stock) == ids


def test_no_error_shows_a_password_or_a_signature(built, tmp_path, monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE_SECONDS", 0)
    shutil.copytree(built.output, tmp_path / "my set")
    with serving(tmp_path) as server, Web(echo) as redirecting:
        url = server.url.replace("//", "//me:PASS WORD@") + f"/my set?{QUERY}"
        data = open_dataset(url)
        assert data.path == str(Url(url)) == f"{server.url}/my set"
        calls = [
            lambda: data[0],
            lambda: next(iter(data.loader(1, num_workers=0))),
            lambda: data.loader("validation"),
            lambda: open_dataset(url),
            Url(url).open,
            Url(url).listing,
            Url(f"{redirecting.url}/?to={server.url}/a?b='%26sig=SIGNATURE").open,
        ]
        for status in (403, 404, 500):
            server.failing = lambda _, status=status: status
            for call in calls:
                with pytest.raises((DatasetError, RecipeError, OSError), match="http:") as info:
                    call()
                error = info.value
                while error:
                    shown = f"{traceback.format_exception_only(error)} {error!r}"
                    assert "SIGNATURE" not in shown
                    assert "WORD" not in shown
                    error = error.__cause__


@pytest.fixture
def let_pass(monkeypatch):
    """Give a function that moves the clock of fsspec's event loop on, by some seconds."""
    loop, passed = fsspec.asyn.get_loop(), []
    monkeypatch.setattr(loop, "time", lambda: time.monotonic() + sum(passed))

    async def turn_the_loop():
        for _ in range(10):
            await asyncio.sleep(0)

    def let_pass(seconds):
        # The client first takes in what was sent, and then sees its timers run out.
        asyncio.run_coroutine_threadsafe(turn_the_loop(), loop).result()
        passed.append(seconds)
        asyncio.run_coroutine_threadsafe(turn_the_loop(), loop).result()

    return let_pass


def test_a_slow_download_may_take_an_hour_and_a_stalled_one_ends(let_pass, monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE_SECONDS", 0)

    def trickle(environ, start_response):
        pauses = {"/slow": [30] * 120, "/stalled": [1, 90, 1]}[environ["PATH_INFO"]]
        start_response("200 OK", [("Content-Length", str(len(pauses)))])
        for seconds in pauses:
            yield b"x"
            let_pass(seconds)

    with Web(trickle) as server:
        assert content_of(f"{server.url}/slow") == b"x" * 120
        with pytest.raises(OSError, match=r"Timeout.*/stalled"):
            content_of(f"{server.url}/stalled")


def test_the_proxy_variables_count(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with Web(Response("direct")) as server, Web(echo) as proxy:
        url = f"{server.url}/a.wav?{QUERY}"
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert content_of(url).decode() == url
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert content_of(url) == b"direct"


class Hub:
    """The part of the Hugging Face Hub's API that reads the files of the dataset `me/corpus`."""

    def __init__(self):
        self.files = {}

    @Request.application
    def __call__(self, request):
        route = request.path.removeprefix("/api").removeprefix("/datasets/me/corpus")
        if not self.files:
            return Response(status=404, headers={"X-Error-Code": "RepoNotFound"})
        if route.startswith("/resolve/main/"):
            name = route.removeprefix("/resolve/main/")
            if name not in self.files:
                return Response(status=404, headers={"X-Error-Code": "EntryNotFound"})
            response = Response(self.files[name])
            response.set_etag(self.entry(name)["oid"])
            return response.make_conditional(request, True, len(self.files[name]))
        if route.startswith("/tree/main"):
            folder = unquote(route.removeprefix("/tree/main")).strip("/")
            answer = [self.entry(name) for name in self.files if os.path.dirname(name) == folder]
        else:
            answer = {"id": "me/corpus"}
        return Response(json.dumps(answer), mimetype="application/json")

    def entry(self, name):
        content = self.files[name]
        oid = hashlib.sha1(content).hexdigest()
        return {"type": "file", "path": name, "size": len(content), "oid": oid}


def test_the_hub_is_seen_as_it_is_now(built, monkeypatch):
    hub, root = Hub(), "hf://datasets/me/corpus"
    with Web(hub) as server:
        monkeypatch.setitem(fsspec.config.conf, "hf", {"endpoint": server.url, "token": False})
        with pytest.raises(OSError, match="Repository Not Found"):
            Url(f"{root}/a.txt").is_file()
        hub.files = {"a.txt": b"one"}
        assert Url(root).listing() == ([], ["a.txt"])
        first = files.entry_of(f"{root}/a.txt")
        hub.files = {"a.txt": b"two", "b.txt": b""}
        assert files.entry_of(f"{root}/a.txt").version not in (first.version, None)
        assert files.entries_in(root) == {
            name: files.entry_of(f"{root}/{name}") for name in ("a.txt", "b.txt")
        }
        assert not Url(f"{root}/c.txt").is_file()
        hub.files["a.txt"] = b"longer"
        statuses = iter([503])
        server.failing = lambda request: next(statuses, None)
        assert content_of(f"{root}/a.txt") == b"longer"

        for file in filter(os.path.isfile, built.output.rglob("*")):
            hub.files[str(file.relative_to(built.output))] = file.read_bytes()
        data = open_dataset(root)
        server.requests.clear()
        assert_same_samples(data, built.open())
        assert all(re.match("GET /datasets/.*/resolve/", each) for each in server.requests)
