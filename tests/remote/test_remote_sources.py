"""Corpora on a real S3 server and a real HTTP server."""

import json
import os
from collections import Counter
from urllib.parse import quote

import pytest
from werkzeug import Request, Response
from werkzeug.exceptions import NotFound
from werkzeug.utils import send_from_directory

from speechbuild import BuildError, RecipeError, Url
from speechbuild.remote import retries
from speechbuild.sources import source_scan
from tests.servers import Web
from tests.support import checksums, computed, noise


def read_from(project, kind, **settings):
    project.recipe["sources"] = [{kind: settings}]


@pytest.fixture
def uploaded(project, bucket):
    project.save()
    bucket.put_folder(project.folder, "corpus")
    read_from(project, "manifest", path=f"{bucket.url}/corpus/manifest.jsonl")
    return project


def test_a_corpus_on_s3_builds_as_its_copy_does_and_changes_by_etag(project, bucket):
    for number in range(8, 20):
        project.add(f"clip{number}", noise(number, 0.1))
    project.build(output=project.folder / "local", cache=project.folder / "other", debug=True)
    bucket.put_folder(project.folder / "audio", "corpus/audio")
    bucket.put("corpus/manifest.jsonl", (project.folder / "manifest.jsonl").read_bytes())
    # The clips are on the second page of their folder.
    for number in range(1100):
        bucket.put(f"corpus/audio/an-other-{number}.wav", b"")
    read_from(project, "manifest", path=f"{bucket.url}/corpus/manifest.jsonl")
    assert project.build()["kept"] == 20
    assert checksums(project.output) == checksums(project.folder / "local")

    # The same bytes again have a new time, and the same ETag.
    bucket.put_folder(project.folder / "audio", "corpus/audio")
    bucket.take_requests()
    assert set(computed(project.build()).values()) == {0}
    requests = bucket.take_requests()
    assert [each for each in requests if "?" not in each] == ["GET corpus/manifest.jsonl"]
    assert ["continuation-token" in each for each in requests[1:]] == [False, True]

    bucket.put("corpus/audio/clip8.wav", (project.folder / "audio/clip9.wav").read_bytes()[::-1])
    project.add("clip10", noise(99, 0.1))
    bucket.put("corpus/audio/clip10.wav", (project.folder / "audio/clip10.wav").read_bytes())
    bucket.remove("corpus/audio/clip11.wav")
    assert computed(project.build(debug=True))["resample"] == 2
    assert {(each["id"], each["reason"], each["origin"]) for each in project.dropped()} == {
        ("audio/clip8", "unreadable_audio", f"{bucket.url}/corpus/manifest.jsonl:9"),
        ("audio/clip11", "missing_audio", f"{bucket.url}/corpus/manifest.jsonl:12"),
    }


@pytest.mark.usefixtures("inline")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("folder", {"path": "", "subfolders": "speaker"}),
        ("ljspeech", {"path": "lj"}),
        ("table", {"path": "lj/part{1..2}.tsv", "audio_root": "lj/wavs"}),
        ("manifest", {"path": "**/*.jsonl"}),
    ],
)
def test_each_layout_reads_the_same_from_a_bucket(project, bucket, kind, settings):
    corpus = project.folder / "corpus"
    (corpus / "lj/lists").mkdir(parents=True)
    wavs = (project.folder / "audio").rename(corpus / "lj/wavs")
    (wavs / "clip0.wav").rename(wavs / "a b#é::1.wav")
    (wavs / "clip1.txt").write_text("one")
    (corpus / "lj/metadata.csv").write_text("clip1|One.|one\na b#é::1|Two.|two\n")
    for number in (1, 2):
        (corpus / f"lj/part{number}.tsv").write_text(f"path\ttext\nclip{number}\twords\n")
    row = {"audio_filepath": "../wavs/a b#é::1.wav", "text": "x", "id": "up"}
    (corpus / "lj/lists/a.jsonl").write_text(json.dumps(row))
    bucket.put_folder(corpus, "corpus")
    bucket.put("corpus/lj/wavs/", b"")
    project.recipe["steps"].remove("text")
    shards = []
    for root in (corpus, f"{bucket.url}/corpus"):
        places = {key: f"{root}/{settings[key]}" for key in settings.keys() - {"subfolders"}}
        read_from(project, kind, **settings | places)
        assert project.build()["dropped"] == 0
        shards.append(checksums(project.output))
    assert shards[0] == shards[1]


@pytest.mark.usefixtures("inline")
def test_passing_errors_are_retried_and_lasting_ones_fail_the_build(uploaded, bucket, monkeypatch):
    tries = Counter()

    def fail_at_first(request):
        tries[request] += 1
        return 500 if tries[request] == 1 else None

    bucket.server.failing = fail_at_first
    monkeypatch.setattr(retries, "_FIRST_PAUSE", 0.01)
    assert uploaded.build()["kept"] == 8
    assert min(tries.values()) > 1

    monkeypatch.setattr(retries, "PATIENCE_SECONDS", 0.1)
    for status, method in ((503, "HEAD"), (403, "HEAD"), (500, "GET")):
        uploaded.recipe["steps"][0] = {"resample": {"sample_rate": 8000}}
        failed = f"{method} /{bucket.name}/corpus/audio/clip3.wav"
        bucket.server.failing = {failed: status}.get
        bucket.server.requests.clear()
        with pytest.raises(BuildError, match=f"{bucket.url}/corpus/audio/clip3.wav"):
            uploaded.build()
        assert (bucket.server.requests.count(failed) == 1) == (status == 403)
    bucket.server.failing = {}.get
    assert uploaded.build()["kept"] == 8


@pytest.mark.usefixtures("inline")
def test_a_file_that_is_replaced_during_the_build_is_never_taken_for_the_old(uploaded, bucket):
    downloads = []

    def replace_before_the_second_download(request):
        if request.startswith("GET") and request.endswith("clip3.wav"):
            downloads.append(request)
            if len(downloads) == 2:
                other = (uploaded.folder / "audio/clip4.wav").read_bytes()
                bucket.put("corpus/audio/clip3.wav", other)

    bucket.server.failing = replace_before_the_second_download
    with pytest.raises(BuildError, match=r"clip3\.wav changed during the build"):
        uploaded.build()


@pytest.mark.usefixtures("inline")
def test_no_credential_of_a_signed_url_is_shown_or_stored(project, as_if_large, monkeypatch, capfd):
    password, token = "hunter2/pass", "signed-token"

    @Request.application
    def serve(request):
        if request.args.get("sig") != token or request.authorization.password != password:
            return Response(status=403)
        try:
            return send_from_directory(project.folder, request.path[1:], request.environ)
        except NotFound as error:
            return error

    with Web(serve) as server:
        signed = server.url.replace("//", f"//me:{quote(password, safe='')}@") + "/{}?sig=" + token
        project.rows[1]["audio_filepath"] = signed.format("audio/clip1.wav")
        project.rows[2]["audio_filepath"] = signed.format("audio/none.wav")
        project.rows[3]["audio_filepath"] = "simplecache::" + signed.format("audio/clip3.wav")
        project.recipe["report"] = True
        read_from(project, "manifest", path=signed.format("manifest.jsonl"))
        shown = [project.build(progress=True), project.plan(), project.dropped()]
        assert (shown[0]["kept"], shown[0]["drops"]) == (6, {"missing_audio": 2})
        assert "audio/clip1" in project.samples()

        # fsspec reports this as a missing file, which would drop the clip.
        server.failing = lambda request: 503 if "clip4" in request else None
        monkeypatch.setattr(retries, "PATIENCE_SECONDS", 0.1)
        with pytest.raises(BuildError, match=r"503.*audio/clip4\.wav") as failure:
            project.build()
    shown += [failure.value, failure.value.__cause__, capfd.readouterr()]
    stored = [file.read_bytes() for file in project.output.parent.rglob("*") if file.is_file()]
    for secret in ("hunter2", token):
        assert secret not in " ".join(map(str, shown))
        assert not any(secret.encode() in content for content in stored)


@pytest.mark.parametrize(
    ("kind", "path", "message"),
    [
        ("manifest", "{}/none.jsonl", r"cannot read s3://.*/none.jsonl: No such file"),
        ("manifest", "{}/*.jsonl", "no file matches s3://"),
        ("manifest", "s3://id:se/cret@bucket/a.jsonl", "s3://bucket/a.jsonl: S3 takes no cred"),
        ("manifest", "s4://bucket/a.jsonl", "cannot be a URL with s4://"),
        ("kaldi", "{}/data", "should be a local path here"),
        ("folder", "http://127.0.0.1:1/audio", "cannot be listed"),
    ],
)
def test_a_url_that_cannot_be_read_is_refused_at_its_line(project, bucket, kind, path, message):
    bucket.put("something", b"")
    read_from(project, kind, path=path.format(bucket.url))
    with pytest.raises(RecipeError, match=rf"recipe.yaml:\d+: .*{message}"):
        project.build()


def test_a_url_joins_as_a_path_does_and_keeps_its_query():
    url = Url("https://me:pw@host:8080/a/b@c.jsonl?sig=1").parent / "../d e#.wav"
    assert os.fspath(url) == "https://me:pw@host:8080/d%20e%23.wav?sig=1"
    assert (str(url), url.name) == ("https://host:8080/d%20e%23.wav", "d e#.wav")
    assert str(Url("https://host:8080/a/b@c.wav")) == "https://host:8080/a/b@c.wav"
    assert Url("s3://bucket/a?b").parent / "c?" == Url("s3://bucket/c?")
    assert [Url.parse(each) for each in ("a/b", "zip::s3://a", "nothing://a")] == [None] * 3


@pytest.mark.usefixtures("inline")
def test_files_on_a_slow_disk_are_looked_at_in_threads_to_the_same_end(project, monkeypatch):
    project.rows[7]["audio_filepath"] = "none.wav"
    project.build()
    monkeypatch.setattr(source_scan, "_ROWS_PER_BATCH", 2)
    monkeypatch.setattr(source_scan, "_SLOW_SECONDS", -1)
    project.add("clip6", noise(60))
    del project.rows[-1]
    summary = project.build()
    assert (computed(summary)["resample"], summary["drops"]) == (1, {"missing_audio": 1})
