"""Every row is the origin of a sample, or of a line in dropped.jsonl."""

import shutil

import numpy as np
import pytest

from speechbuild import BuildError
from tests.support import checksums, noise


def test_each_kind_of_bad_row_is_dropped_with_its_line_and_the_build_goes_on(project, inline):
    audio = project.folder / "audio"
    (audio / "junk.wav").write_bytes(b"not audio at all")
    (audio / "cut.wav").write_bytes((audio / "clip1.wav").read_bytes()[:5000])
    project.add("silent", np.zeros(8000))
    project.add("untold", noise(30), text=" ")
    good = {"audio_filepath": "audio/clip0.wav", "text": "x"}
    project.rows += [
        good | {"audio_filepath": "audio/gone.wav"},
        good | {"audio_filepath": "audio/junk.wav"},
        good | {"audio_filepath": "audio/cut.wav"},
        good | {"audio_filepath": "audio"},
        good | {"offset": 0.1, "duration": 5},
        good | {"offset": -1},
        good | {"id": "lone", "text": "\ud800"},
        {"audio_filepath": "audio/clip0.wav", "id": "textless"},
        {"text": "no audio"},
        '{"audio_filepath": "audio/clip0.wav", "text": ',
        project.rows[1],
    ]
    project.recipe["max_faulty"] = 0.5
    summary = project.build()
    assert (summary["kept"], summary["dropped"]) == (8, 13)
    assert [
        (each["origin"], each["id"], each["step"], each["reason"]) for each in project.dropped()
    ] == [
        ("manifest.jsonl:9", "audio/silent", "trim", "silent"),
        ("manifest.jsonl:10", "audio/untold", "text", "empty_text"),
        ("manifest.jsonl:11", "audio/gone", "source", "missing_audio"),
        ("manifest.jsonl:12", "audio/junk", "resample", "unreadable_audio"),
        ("manifest.jsonl:13", "audio/cut", "resample", "truncated"),
        ("manifest.jsonl:14", "audio", "source", "missing_audio"),
        ("manifest.jsonl:15", "audio/clip0@0.1", "resample", "span_past_end"),
        ("manifest.jsonl:16", "audio/clip0@-1.0", "source", "bad_row"),
        ("manifest.jsonl:17", "lone", "source", "bad_row"),
        ("manifest.jsonl:18", "textless", "text", "missing_field"),
        ("manifest.jsonl:19", None, "source", "bad_row"),
        ("manifest.jsonl:20", None, "source", "bad_row"),
        ("manifest.jsonl:21", "audio/clip1", "source", "duplicate_id"),
    ]
    project.rows.insert(0, "")
    assert project.build()["steps"]["resample"]["computed"] == 0
    assert project.dropped()[0]["origin"] == "manifest.jsonl:10"


def test_the_same_duplicate_wins_in_any_order(project, inline):
    for row in project.rows:
        row["id"] = "same"
    assert project.build()["kept"] == 1
    before = checksums(project.output)
    project.rows.reverse()
    project.build()
    assert checksums(project.output) == before


@pytest.mark.parametrize("harm", [lambda file: file.unlink(), lambda file: file.write_bytes(b"?")])
def test_a_source_that_went_bad_does_not_replace_a_good_dataset(project, inline, harm):
    project.build()
    for number in range(3):
        harm(project.folder / f"audio/clip{number}.wav")
    with pytest.raises(BuildError, match=r"(?s)3 of the 8 rows .*max_faulty.*manifest.jsonl:1: "):
        project.build()
    assert len(project.open()) == 8


def test_max_faulty_applies_to_each_source(project, inline):
    (project.folder / "small.jsonl").write_text('{"audio_filepath": "gone.wav", "text": "x"}')
    project.recipe["sources"].append({"manifest": {"path": "small.jsonl", "name": "small"}})
    with pytest.raises(BuildError, match="1 of the 1 rows of the source 'small'"):
        project.build()


def test_a_build_that_keeps_nothing_fails(project, inline):
    project.recipe["steps"].append({"filter": {"min_duration": 60}})
    with pytest.raises(BuildError, match=r"(?s)every utterance was dropped.*too_short"):
        project.build()
    shutil.rmtree(project.folder / "audio")
    project.recipe["max_faulty"] = 1
    with pytest.raises(BuildError, match=r"(?s)every utterance was dropped.*missing_audio"):
        project.build()


def test_a_fault_of_the_machine_fails_the_build_and_is_not_remembered_as_a_drop(project, inline):
    project.plugin(
        """
        class Flaky(Step):
            name = "flaky"
            def process(self):
                if os.environ.get("FLAKY"):
                    raise OSError(28, "No space left on device")
        """,
        steps="Flaky",
    )
    project.recipe["steps"].append("flaky")
    result = project.cli(env={"FLAKY": "1"})
    assert result.returncode == 1
    assert result.stderr.endswith("OSError: [Errno 28] No space left on device\n")
    assert project.build()["kept"] == 8


@pytest.mark.parametrize("error", ["OSError(5, 'Input/output error')", "KeyboardInterrupt"])
def test_an_error_that_the_decoder_swallows_is_not_taken_for_bad_audio(project, inline, error):
    project.plugin(
        f"""
        import io, traceback
        from speechbuild_corpora.manifest import Manifest

        class Failing(io.FileIO):
            def read(self, size):
                in_callback = any(each.name == "vio_read" for each in traceback.extract_stack())
                if in_callback and self.tell() + size > 9000 and os.environ.get("FLAKY"):
                    raise {error}
                return super().read(size)

        class Flaky(Manifest):
            name = "flaky"
            def open(self, recording):
                return Failing(recording.path)
        """,
        sources="Flaky",
    )
    project.recipe["sources"] = [{"flaky": {"path": "manifest.jsonl"}}]
    result = project.cli(env={"FLAKY": "1"})
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert project.build()["kept"] == 8
