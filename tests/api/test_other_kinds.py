"""Third-party sources, statistics, writers and checks, through real builds."""

import json
import zipfile

import pytest

from speechbuild import BuildError
from tests.support import checksums, computed, noise


def test_a_source_can_keep_its_recordings_inside_one_file(project):
    project.plugin(
        """
        import io, zipfile
        from pathlib import Path

        class Zipped(Source):
            name = "zipped"
            path: Path

            def utterances(self):
                for member in zipfile.ZipFile(self.path).namelist():
                    recording = Recording(self.path, member=member)
                    yield Utterance(member, recording, {"text": member}, Origin(self.path))

            def open(self, recording):
                return io.BytesIO(zipfile.ZipFile(recording.path).read(recording.member))
        """,
        sources="Zipped",
    )
    project.recipe["sources"] = [{"zipped": {"path": "all.zip"}}]
    for numbers, expected in (([0, 1], 2), ([2], 1)):
        with zipfile.ZipFile(project.folder / "all.zip", "a") as archive:
            for number in numbers:
                archive.write(project.folder / f"audio/clip{number}.wav", str(number))
        assert computed(project.build())["resample"] == expected
    durations = {name: sample["duration"] for name, sample in project.samples().items()}
    assert durations == {"0": 0.5, "1": 0.6, "2": 0.7}


def test_a_step_that_asks_for_a_statistic_reruns_only_when_its_value_changes(project, inline):
    project.plugin(
        """
        class Longest(Statistic):
            name = "longest"
            reads = ("duration",)
            def summarize(self, duration):
                return duration
            def merge(self, left, right):
                return max(left, right)

        class Relative(Step):
            name = "relative"
            reads = ("duration",)
            writes = ("relative",)
            statistics = (Longest(),)
            def process(self, duration, longest):
                return {"relative": duration / longest}
        """,
        steps="Relative",
    )
    project.recipe["steps"].append("relative")
    project.build(workers=2)
    assert project.open().info["statistics"]["relative.longest"] == 1.2
    project.add("short", noise(20, 0.3))
    assert computed(project.build())["relative"] == 1
    project.add("long", noise(21, 2))
    assert computed(project.build()) == {"resample": 1, "trim": 1, "text": 1, "relative": 10}
    assert project.samples()["audio/clip0"]["relative"] == 0.25
    project.assert_equals_a_clean_build()


def test_the_reader_follows_the_index_into_another_writers_shards(project, inline):
    project.build()
    texts = [sample["text"] for sample in project.open()]
    project.plugin(
        """
        class Bare(Writer):
            name = "bare"
            extension = "bin"
            def size(self, sample):
                return sum(member.size for member in sample.members)
            def write(self, samples):
                return (member for sample in samples for member in sample.members)
        """,
        writers="Bare",
    )
    project.recipe["shards"] = {"writer": "bare"}
    project.build()
    assert list(checksums(project.output)) == ["train-000000.bin"]
    assert [sample["text"] for sample in project.open()] == texts


def test_a_check_sees_the_new_dataset_and_its_failure_keeps_the_old_one(project, inline):
    project.plugin(
        """
        class Polite(Check):
            name = "polite"
            def run(self, dataset, device):
                for sample in dataset:
                    if "drat" in sample["text"]:
                        raise CheckFailed(f"{sample['id']} is rude")
                return {"read": len(dataset)}
        """,
        checks="Polite",
    )
    project.recipe |= {"validate": ["polite"], "shards": {"count": 3}}
    project.build()
    assert json.loads((project.output / "validation.json").read_text()) == {"polite": {"read": 8}}
    before = checksums(project.output, "**/*")
    text, project.rows[2]["text"] = project.rows[2]["text"], "drat"
    with pytest.raises(BuildError, match="the check polite failed: audio/clip2 is rude"):
        project.build()
    (staged,) = checksums(project.output, ".speechbuild/staged/*").items()
    assert checksums(project.output, "**/*") == before | dict([staged])
    project.rows[2]["text"] = text
    project.build()
    assert checksums(project.output, "**/*") == before


def test_a_check_runs_again_when_only_the_drops_change(project, inline):
    project.plugin(
        """
        class Complete(Check):
            name = "complete"
            def run(self, dataset, device):
                if dataset.info["dropped"]:
                    raise CheckFailed("some were dropped")
        """,
        checks="Complete",
    )
    project.recipe["validate"] = ["complete"]
    assert project.build()["checks"] == {"complete": "passed"}
    project.rows.append({"audio_filepath": "gone.wav"})
    with pytest.raises(BuildError, match="some were dropped"):
        project.build()
