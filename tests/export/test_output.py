"""Exporting again: what is rewritten, what is kept, and what an interruption leaves."""

import itertools
import json
import os
import shutil
from pathlib import Path

import pytest
import soundfile

from speechbuild_exports import clip_list
from tests.inline import builds_inline
from tests.support import Project, answer, command, noise, snapshot


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """A dataset, and the same with a clip gone, one added, one recorded again and one corrected."""
    project = Project(tmp_path_factory.mktemp("output"), clips=5)
    with builds_inline():
        project.build(output=project.folder / "old")
        del project.rows[0]
        project.add("added", noise(20))
        soundfile.write(project.folder / "audio/clip1.wav", noise(21), 16000)
        project.rows[1]["text"] = "corrected"
        project.build(output=project.folder / "new")
    return project.folder / "old", project.folder / "new"


@pytest.fixture
def out(datasets, tmp_path):
    export(datasets[0], tmp_path / "out")
    return tmp_path / "out"


def export(dataset, output, *more, to="piper"):
    return answer("export", dataset, "--to", to, "--output", output, *more)


def refusal(dataset, output):
    before = snapshot(output)
    result = command("export", dataset, "--to=piper", "--output", output)
    assert (result.exit_code, snapshot(output)) == (2, before)
    return result.stderr


def content(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def test_only_changed_clips_are_converted_and_the_result_is_that_of_a_first_export(
    datasets, out, tmp_path, monkeypatch
):
    converted, convert = [], clip_list.convert
    monkeypatch.setattr(clip_list, "convert", lambda *each: converted.append(1) or convert(*each))
    before = snapshot(out)
    assert export(datasets[0], out)["files"]["written"] == 0
    assert (snapshot(out), converted) == (before, [])

    assert export(datasets[1], out)["files"]["removed"] == 1
    after = snapshot(out)
    touched = {file.stem for file in out.glob("wavs/*") if after[file] != before.get(file)}
    assert (touched, len(converted)) == ({"audio_clip1", "audio_added"}, 2)
    export(datasets[1], tmp_path / "first")
    assert content(out) == content(tmp_path / "first")

    export(datasets[1], out, "--set=sample_rate=16000")
    assert {soundfile.info(file).samplerate for file in out.glob("wavs/*")} == {16000}


def test_a_trainers_cache_is_kept_and_changed_clips_get_another(datasets, out):
    def cache_in(summary):
        return Path(summary["next"].partition("--data.cache_dir ")[2].split()[0])

    cache = cache_in(export(datasets[0], out))
    cache.mkdir(parents=True)
    (cache / "1.pt").write_text("theirs")
    (out / "wavs/mine.wav").write_text("mine")
    again = export(datasets[0], out)
    assert (cache_in(again), "were kept" in str(again["notes"])) == (cache, False)
    changed = export(datasets[1], out)
    assert cache_in(changed) != cache
    assert "were kept: cache/, wavs/" in changed["notes"][-1]
    export(datasets[1], out, to="audiofolder")
    assert [file.name for file in out.glob("wavs/*")] == ["mine.wav"]
    assert (cache / "1.pt").read_text() == "theirs"


def test_a_file_that_was_edited_or_lost_is_written_again_and_the_edit_is_kept(datasets, out):
    before = content(out)
    edited = bytes(len(before["wavs/audio_clip2.wav"]))
    status = (out / "wavs/audio_clip2.wav").stat()
    (out / "wavs/audio_clip2.wav").write_bytes(edited)
    os.utime(out / "wavs/audio_clip2.wav", ns=(status.st_atime_ns, status.st_mtime_ns))
    (out / "wavs/audio_clip3.wav").unlink()
    assert "wavs/audio_clip2.wav had been changed" in export(datasets[0], out)["notes"][-1]
    (out / "metadata.csv").write_text("mine")
    export(datasets[0], out)
    kept = {".edited/1/wavs/audio_clip2.wav": edited, ".edited/2/metadata.csv": b"mine"}
    assert content(out) == before | kept


def test_a_file_of_the_users_is_never_overwritten(datasets, out, tmp_path):
    (out / "wavs/AUDIO_ADDED.wav").write_text("mine")
    assert "holds wavs/AUDIO_ADDED.wav, which no export wrote" in refusal(datasets[1], out)

    (out / "wavs").rename(tmp_path / "elsewhere")
    (out / "wavs").symlink_to(tmp_path / "elsewhere")
    assert "holds wavs, which no export wrote" in refusal(datasets[1], out)
    assert "which no export wrote" in refusal(datasets[1], tmp_path / "elsewhere")
    assert "which no export wrote" in refusal(datasets[1], datasets[1])
    (out / ".speechbuild-export.json").write_text("{")
    assert "is damaged" in refusal(datasets[1], out)


def test_an_export_is_not_replaced_by_one_of_a_dataset_that_was_built_from_it(out, project, inline):
    project.recipe |= {"name": "derived", "sources": [{"export": {"path": str(out)}}]}
    assert "is an export of 'corpus'" in refusal(project.build()["output"], out)


def test_an_export_of_the_first_release_is_replaced(datasets, tmp_path):
    (tmp_path / "out/train").mkdir(parents=True)
    for name in ("out/train/audio_0.tar", "outside"):
        (tmp_path / name).write_text("old")
    names = ["train/audio_0.tar", "../outside"]
    (tmp_path / "out/.speechbuild-export.json").write_text(json.dumps(names))
    export(datasets[0], tmp_path / "out")
    export(datasets[0], tmp_path / "first")
    assert content(tmp_path / "out") == content(tmp_path / "first")
    assert ((tmp_path / "out/train").exists(), (tmp_path / "outside").exists()) == (False, True)


def test_an_interruption_at_any_rename_leaves_a_whole_export_or_none(datasets, out, monkeypatch):
    (out / "mine.txt").write_text("mine")
    old = content(out)
    export(datasets[1], out)
    new, absences = content(out), 0

    def counting(function):
        def call(*arguments, **options):
            if next(calls) == fatal:
                raise KeyboardInterrupt
            return function(*arguments, **options)

        return call

    for fatal in itertools.count():
        export(datasets[0], out)
        assert content(out) == old
        calls = itertools.count()
        with monkeypatch.context() as patch:
            for name in ("rename", "replace", "unlink"):
                patch.setattr(Path, name, counting(getattr(Path, name)))
            result = command("export", datasets[1], "--to=piper", "--output", out)
        if result.exit_code == 0:
            break
        absences += not out.exists()
        assert not out.exists() or content(out) == old, fatal
    assert (content(out), absences > 5) == (new, True)
    assert os.listdir(out.parent) == ["out"]


def test_a_recipe_does_not_take_an_interrupted_export_for_its_corpus(out, inline):
    project = Project(out.parent / "project", clips=1)
    (out / "dataset.json").unlink()
    out.rename(project.folder / "out.unfinished")
    project.recipe |= {"sources": [{"folder": {"path": "."}}], "steps": ["resample"]}
    assert project.build()["kept"] == 1


def test_what_a_killed_export_left_is_cleared_and_no_other_folder_is_taken_for_it(datasets, out):
    (out.parent / ".out.speechbuild/new/wavs").mkdir(parents=True)
    (out.parent / ".out.speechbuild/new/wavs/half.wav").touch()
    export(datasets[0], out)
    assert (os.listdir(out.parent), (out / "wavs/half.wav").exists()) == (["out"], False)
    shutil.copytree(out, out.with_name("out.unfinished"))
    assert "Move one of the two away" in refusal(datasets[1], out)
