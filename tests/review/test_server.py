"""The page's requests, against the real server in a thread."""

import io
import json
import shutil
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from queue import Queue
from unittest.mock import patch
from urllib.parse import urlsplit

import numpy as np
import polars as pl
import pytest
import soundfile
import uvicorn
import yaml

import speechbuild
from speechbuild.review.differences import differences
from speechbuild.review.server import serve
from speechbuild.review.session import Review
from speechbuild.review.views import View
from tests.inline import builds_inline
from tests.support import ROOT, Project, command, noise

SCORER = """
    class Rate(Step):
        name, reads, writes = "rate", ("given",), ("merit",)
        score_directions = {"merit": "higher"}
        def process(self, given):
            return {"merit": given}
    """
MERITS = [4.0, 4.1, 3.9, 2.0, 4.2, 0.5, 4.0, 3.8]


class Client:
    def __init__(self, address):
        self.address = urlsplit(address)

    def request(self, method, path, body=None, headers=None):
        connection = HTTPConnection(self.address.netloc)
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()

    def call(self, name, status=200, **values):
        found, content = self.request("POST", f"{self.address.path}api/{name}", json.dumps(values))
        assert found == status, content
        return json.loads(content)

    def rows(self, **query):
        return self.call("page", view=self.call("view", query=query)["view"])["rows"]

    def ids(self, **query):
        return [(row["id"] or "").removeprefix("audio/") for row in self.rows(**query)]

    def media(self, name, file="audio.wav"):
        (row,) = (each for each in self.rows() if each["id"] == f"audio/{name}")
        version = self.call("state")["dataset"]["version"]
        return self.request("GET", f"{self.address.path}media/{version}/{row['number']}/{file}")

    def decide(self, action, name, value="", status=200):
        choice = {"action": action, "source": "manifest", "id": f"audio/{name}", "value": value}
        return self.call("decide", status, choice=choice)


@contextmanager
def serving(recipe, **options):
    review = Review(recipe, {"output": None, "cache": None, "overrides": {}} | options)
    addresses, servers, run = Queue(), Queue(), uvicorn.Server.run
    with patch.object(uvicorn.Server, "run", lambda *given: (servers.put(given[0]), run(*given))):
        thread = threading.Thread(target=serve, args=(review, 0, addresses.put))
        thread.start()
        server = servers.get(timeout=60)
    try:
        yield Client(addresses.get())
    finally:
        server.should_exit = True
        thread.join()


def scored_project(folder):
    project = Project(folder)
    for row, merit in zip(project.rows, MERITS, strict=True):
        row |= {"given": merit, "speaker": "ann", "^a.*$": str(merit * 5), "reason": "its own"}
    project.rows[1]["text"] = "Ça va (très) bien"
    project.rows.append({"audio_filepath": "audio/gone.wav", "text": "missing"})
    project.plugin(SCORER, steps="Rate")
    project.recipe["steps"][1:1] = ["rate", {"filter": {"where": {"merit": {"min": 1}}}}]
    with builds_inline():
        project.build()
    return project


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return scored_project(tmp_path_factory.mktemp("review") / "project")


@pytest.fixture(scope="module")
def client(built):
    with serving(built.path) as client:
        yield client


@pytest.fixture
def copy(built, tmp_path):
    """A copy of the project that a test may decide on."""
    return shutil.copytree(built.folder, tmp_path / "copy") / "recipe.yaml"


def test_a_dataset_with_a_tar_for_each_field_looks_and_sounds_the_same(client, copy, inline):
    overrides = {"shards": {"layout": "by_field"}}
    speechbuild.build(copy, overrides=overrides, progress=False)
    with serving(copy, overrides=overrides) as other:
        assert other.rows() == client.rows()
        status, sound = other.media("clip1")
        assert (status, sound) == (200, client.media("clip1")[1])


def lines_beside(recipe):
    return list(map(json.loads, recipe.with_name("decisions.jsonl").read_text().splitlines()))


def test_suspects_come_first_and_then_drops_each_with_its_reason(client):
    reasons = {row["id"]: row["cells"]["why"] for row in client.rows()}
    assert list(reasons)[:3] == ["audio/clip3", "audio/clip5", "audio/gone"]
    assert reasons["audio/clip3"] == "merit 2, where the median is 3.95"
    assert reasons["audio/clip5"] == "excluded: its merit is 0.5, which is under 1"
    assert reasons["audio/clip4"] == ""


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"search": "c\u0327A VA (TRÈS"}, "clip1"),
        ({"search": "O/CLIP5"}, "clip5"),
        ({"search": ".*"}, ""),
        ({"show": "dropped"}, "clip5 gone"),
        ({"filters": [{"column": ".merit", "test": "at_most", "value": "2"}]}, "clip3 clip5"),
        ({"filters": [{"column": ".^a.*$", "test": "below", "value": "3"}]}, "clip5"),
        ({"filters": [{"column": ".reason", "test": "is_not", "value": "its own"}]}, "gone"),
        ({"filters": [{"column": "reason", "test": "is", "value": "excluded"}]}, "clip5"),
        ({"filters": [{"column": ".merit", "test": "is_empty"}]}, "gone"),
    ],
)
def test_searches_and_filters(client, query, expected):
    assert client.ids(**query) == expected.split()


def test_every_column_sorts_with_its_gaps_last(client):
    for column in client.call("state")["dataset"]["columns"]:
        assert len(client.ids(sort=column["key"])) == 9
    ascending = [f"clip{number}" for number in np.argsort(MERITS, kind="stable")]
    assert client.ids(sort=".merit", descending=False)[:4] == ascending[:4]
    assert client.ids(sort=".merit")[-2:] == ["clip5", "gone"]


def test_a_view_that_is_sorted_bit_by_bit_has_the_order_of_a_whole_sort():
    values = np.random.default_rng(0).integers(50, size=20_000)
    view = View(values >= 0, pl.Series(values), descending=True)
    expected = np.argsort(-values, kind="stable")
    for count in (100, 2100, 30_000):
        np.testing.assert_array_equal(view.first(count), expected[:count])
    fresh = View(values >= 0, pl.Series(values), descending=True)
    assert fresh.place_of(np.arange(len(values)) == expected[17_000]) == 17_000


def test_a_query_that_makes_no_sense_is_explained(client):
    wrong = {"filters": [{"column": ".merit", "test": "above", "value": "high"}]}
    assert "'high' is not a number" in client.call("view", 400, query=wrong)["error"]
    assert "no column 'nothing'" in client.call("view", 400, query={"sort": ".nothing"})["error"]
    client.call("clip", 409, version="another dataset")


def test_a_histograms_line_keeps_in_a_build_what_the_page_says(client, tmp_path):
    chart, _ = client.call("histograms")
    assert (chart["field"], sum(chart["kept"]), sum(chart["dropped"])) == ("merit", 7, 1)
    assert 3.9 in chart["edges"]
    bound = client.call("bound", field="merit", high=3.9)
    assert (bound["line"], bound["newly_dropped"]) == ("- filter: {where: {merit: {min: 3.9}}}", 2)
    project = scored_project(tmp_path / "project")
    project.recipe["steps"] += yaml.safe_load(bound["line"])
    with builds_inline():
        summary = project.build()
    assert summary["changes"]["removed"] == 2
    assert summary["hours"] * 3600 == pytest.approx(bound["seconds_within"])


def test_audio_comes_from_a_shard_the_cache_or_the_source(built, copy):
    def assert_plays(client, name):
        status, content = client.media(name)
        assert status == 200, content
        samples, _ = soundfile.read(io.BytesIO(content))
        np.testing.assert_array_equal(
            samples, soundfile.read(built.folder / f"audio/{name}.wav")[0]
        )

    with serving(copy) as client:
        assert_plays(client, "clip0")
        assert_plays(client, "clip5")
        assert client.media("clip5", "spectrogram.jpg")[1].startswith(b"\xff\xd8")
        assert b"before its audio was read" in client.media("gone")[1]
    shutil.rmtree(copy.with_name("build") / "cache")
    with serving(copy) as client:
        assert_plays(client, "clip5")
    shutil.rmtree(copy.with_name("build") / "corpus/.speechbuild")
    with serving(copy) as client:
        assert client.rows(search="clip5")[0]["cells"][".merit"] == "0.5"
        assert b"no record of it" in client.media("clip5")[1]


def test_clips_play_without_shipped_audio_and_a_copy_has_its_twin(project, inline):
    project.add("again", noise(0, 0.5))
    project.recipe["shards"] = {"fields": ["text_tokens"]}
    project.build()
    with serving(project.path) as client:
        assert client.media("clip2")[0] == 200
        first = client.call("clip", number=client.rows()[0]["number"])
    assert {first["id"], first["twin"]["id"]} == {"audio/again", "audio/clip0"}


def test_a_part_that_a_step_left_out_plays_and_takes_no_decision(project, inline):
    cutter = """
        class Tail(Step):
            name, reads, writes = "tail", ("recording",), ("recording",)
            def process(self, recording):
                left_out = Piece("-a", Drop("preamble"), recording=recording.cut(0.1, 0.2))
                return [left_out, Piece("-b", {"recording": recording.cut(0.3, None)})]
        """
    project.plugin(cutter, steps="Tail")
    project.recipe["steps"].insert(0, "tail")
    project.build()
    with serving(project.path) as client:
        samples, _ = soundfile.read(io.BytesIO(client.media("clip0-a")[1]))
        client.decide("keep", "clip0-a", status=400)
    whole, _ = soundfile.read(project.folder / "audio/clip0.wav")
    np.testing.assert_array_equal(samples, whole[1600:4800])


@pytest.mark.parametrize("release", ["release-0.1", "format-1"])
def test_a_released_dataset_can_be_reviewed(project, tmp_path, release):
    output = shutil.copytree(ROOT / "tests/dataset/fixtures" / release, tmp_path / "old")
    with serving(project.save(), output=str(output)) as client:
        row = client.rows(show="kept")[0]
        client.call("decide", choice={"action": "drop", "source": row["source"], "id": row["id"]})
        assert client.ids(show="decided") == [row["id"].removeprefix("audio/")]


def test_two_servers_lose_nothing_and_each_undoes_its_own(copy):
    with serving(copy) as one, serving(copy) as other:
        first = one.decide("drop", "clip0")
        threads = [
            threading.Thread(target=client.decide, args=("set_text", f"clip{number}", "new"))
            for number in (1, 2, 3, 4)
            for client in (one, other)
        ]
        for each in threads:
            each.start()
        for each in threads:
            each.join()
        one.call("undo", at=first["at"])
        assert sorted(other.ids(show="decided")) == ["clip1", "clip2", "clip3", "clip4"]
    assert [each["action"] for each in lines_beside(copy)] == ["set_text"] * 8
    assert copy.read_text().count("review: decisions.jsonl\n") == 1


def test_dropping_a_view_is_one_action_and_a_clip_can_leave_it(copy):
    with serving(copy) as client:
        low = {"filters": [{"column": ".merit", "test": "below", "value": "3.9"}]}
        view = client.call("view", query=low)["view"]
        action = client.call("drop-view", view=view, text="merit < 3.9")
        assert [each["id"][-1] for each in lines_beside(copy)] == ["3", "5", "7"]
        client.call("undo", at=action["at"], wanted=["manifest", "audio/clip7"])
        assert client.ids(show="decided") == ["clip3", "clip5"]
        client.call("undo", at=action["at"])
    assert lines_beside(copy) == []


def test_what_cannot_be_decided_is_refused_and_a_damaged_file_is_left_as_it_is(copy):
    with serving(copy) as client:
        client.decide("keep", "gone", status=400)
        client.decide("set_text", "clip0", "\0", status=400)
        client.decide("set_speaker", "clip5", "bo")
        assert [each["action"] for each in lines_beside(copy)] == ["set_speaker", "keep"]
        file = copy.with_name("decisions.jsonl")
        damaged = file.read_text() + "oops\n"
        file.write_text(damaged)
        assert "decisions.jsonl:3" in client.decide("drop", "clip0", status=400)["error"]
        assert "decisions.jsonl:3" in client.call("state")["error"]
    assert file.read_text() == damaged


def test_a_recipe_that_turns_away_from_the_file_stops_the_review(copy):
    with serving(copy) as client:
        client.decide("drop", "clip0")
        named = copy.read_text()
        copy.write_text(named.replace("decisions.jsonl", "false"))
        assert "would not apply" in client.decide("drop", "clip1", status=400)["error"]
        client.call("rebuild", 400)
        copy.write_text(named)
        client.decide("drop", "clip1")


def test_a_recipe_that_cannot_take_the_key_is_not_edited(copy):
    as_json = json.dumps(yaml.safe_load(copy.read_text()))
    copy.write_text(as_json)
    with serving(copy) as client:
        client.decide("drop", "clip0")
        assert client.call("state")["notice"].startswith("Add `review: decisions.jsonl`")
    assert copy.read_text() == as_json
    assert command("build", copy).exit_code == 2


def test_only_the_page_with_the_token_is_answered(client, built):
    own, netloc = client.address.path, client.address.netloc
    assert client.address.hostname == "127.0.0.1"
    drop = json.dumps({"choice": {"action": "drop", "source": "manifest", "id": "audio/clip0"}})
    for path, headers in (
        ("/api/decide", {}),
        (f"/{'0' * 32}/api/decide", {}),
        (f"{own}api/decide", {"Origin": "http://127.0.0.1:1"}),
        (f"{own}api/decide", {"Origin": "null"}),
        (f"{own}api/decide", {"Sec-Fetch-Site": "same-site"}),
        (f"{own}api/decide", {"Host": "review.invalid", "Origin": "http://review.invalid"}),
    ):
        assert client.request("POST", path, drop, headers)[0] == 403
    assert not (built.folder / "decisions.jsonl").exists()
    assert client.request("GET", "/")[0] == 403
    assert client.request("GET", own, headers={"Origin": f"http://{netloc}"})[0] == 200
    version = client.call("state")["dataset"]["version"]
    for path in ("../routes.py", "..%2Froutes.py", f"media/{version}/9/audio.wav"):
        assert client.request("GET", own + path)[0] == 404
    assert client.media("clip0", "recipe.yaml")[0] == 404


def test_the_command_explains_a_port_in_use_and_a_recipe_that_does_without(client, built):
    result = command("review", built.path, "--port", client.address.port)
    assert (result.exit_code, "Choose another port" in result.output) == (2, True)
    result = command("review", built.path, "--set", "review=false")
    assert (result.exit_code, "every decision unapplied" in result.output) == (2, True)


@pytest.mark.parametrize(
    ("text", "heard", "marked"),
    [
        ('The "lower-case" type.', "the lower case type", ([], [])),
        ("a black box here", "A block book, here too", (["black box"], ["block book,", "too"])),
        ("今天天气很好", "今天天器很好。", (["气"], ["器"])),
        ("दिल है", "दाल है", (["दिल"], ["दाल"])),
    ],
)
def test_differences_are_of_words_and_leave_both_texts_whole(text, heard, marked):
    both = differences(text, heard)
    assert ["".join(part for part, _ in parts) for parts in both] == [text, heard]
    assert tuple([part for part, differs in parts if differs] for parts in both) == marked


def test_the_page_writes_no_markup():
    static = Path(ROOT, "speechbuild/review/static")
    scripts = "".join(file.read_text() for file in static.glob("*.js"))
    assert "textContent" in scripts
    assert not any(each in scripts for each in ("innerHTML", "outerHTML", "insertAdjacentHTML"))
