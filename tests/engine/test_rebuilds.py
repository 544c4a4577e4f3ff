"""Work follows the change, and the result is that of a clean build."""

import os
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile

import speechbuild
from speechbuild import BuildError
from speechbuild.cache import digest_cache
from speechbuild.sources import scan
from tests.support import checksums, computed, noise

pytestmark = pytest.mark.usefixtures("inline")

NOTHING = {"resample": 0, "trim": 0, "text": 0}


@pytest.fixture
def built(project):
    project.recipe["shards"] = {"count": 4}
    project.build()
    return project


def work(summary):
    return computed(summary), summary["shards"]["written"]


def test_reordering_touching_and_moving_redo_nothing(built, tmp_path):
    built.rows.reverse()
    os.utime(built.folder / "audio/clip0.wav")
    assert work(built.build(workers=2)) == (NOTHING, 0)
    moved = shutil.move(built.folder, tmp_path / "moved")
    assert work(speechbuild.build(moved / "recipe.yaml", progress=False)) == (NOTHING, 0)


def test_a_transcript_with_a_new_character_redoes_one_text_and_one_shard(built):
    built.rows[3]["text"] = "¡new!"
    assert work(built.build()) == (NOTHING | {"text": 1}, 1)
    built.assert_equals_a_clean_build()


def test_a_replaced_file_redoes_its_audio_even_with_its_size_and_mtime_kept(built):
    file = built.folder / "audio/clip0.wav"
    before = file.stat()
    soundfile.write(file, noise(99), 16000, "PCM_16")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size
    assert work(built.build()) == (NOTHING | {"resample": 1, "trim": 1}, 1)
    built.assert_equals_a_clean_build()


def test_results_survive_other_numbers_of_partitions_and_shards(built):
    built.add("new", noise(50))
    del built.rows[0]
    built.recipe["shards"] = {"count": 2}
    assert work(built.build(workers=2)) == (dict.fromkeys(NOTHING, 1), 2)
    built.assert_equals_a_clean_build()


def test_a_new_threshold_redoes_later_steps_only_where_the_cut_moved_and_back_is_free(project):
    project.add("fading", np.r_[noise(60), noise(61) / 200])
    project.recipe["steps"].append({"filter": {"min_duration": 0.1}})
    project.build()
    changed = project.build(overrides={"trim.top_db": 40})
    assert computed(changed) == NOTHING | {"trim": 9, "filter": 1}
    assert work(project.build()) == (NOTHING | {"filter": 0}, 1)


def test_code_a_version_and_a_named_file_are_part_of_the_key(project):
    def build(version, comment, content):
        source = f"""
            from pathlib import Path
            class Tag(Step):  # {comment}
                name = "tag"
                version = {version}
                reads = ("id",)
                writes = ("tag",)
                file: Path
                def process(self, id):
                    return {{"tag": self.file.read_text()}}
            """
        project.plugin(source, steps="Tag")
        (project.folder / "tag.txt").write_text(content)
        summary = project.build()
        assert project.open()[0]["tag"] == content
        return computed(summary)["tag"], summary["shards"]["written"]

    project.recipe["steps"].append({"tag": {"file": "tag.txt"}})
    assert build(None, "a", "x") == (8, 1)
    assert build(None, "b", "x") == (8, 0)
    assert build(1, "b", "x") == (8, 0)
    assert build(1, "c", "x") == (0, 0)
    assert build(1, "c", "y") == (8, 1)


def test_a_mappings_order_and_a_default_folders_linked_files_are_part_of_the_key(project):
    project.plugin(
        """
        from pathlib import Path
        class Tag(Step):
            name = "tag"
            writes = ("tag",)
            order: dict[str, int]
            folder: Path = Path("model")
            def process(self):
                return {"tag": "".join(self.order) + (self.folder / "linked/file").read_text()}
        """,
        steps="Tag",
    )
    for name in ("model", "real"):
        (project.folder / name).mkdir()
    (project.folder / "model/linked").symlink_to("../real")
    (project.folder / "real/loop").symlink_to("../model")
    for order, content in (("ab", "1"), ("ba", "1"), ("ba", "2")):
        (project.folder / "real/file").write_text(content)
        project.recipe["steps"][1:] = [{"tag": {"order": dict.fromkeys(order, 0)}}]
        project.build()
        assert project.open()[0]["tag"] == order + content


def test_lost_and_damaged_outputs_come_back_from_the_cache(built):
    before = checksums(built.output, "**/*")
    first, second, *_ = built.open().shards
    first.unlink()
    second.write_bytes(b"x" + second.read_bytes()[1:])
    (built.output / "dataset.json").write_text("{")
    assert work(built.build()) == (NOTHING, 2)
    assert checksums(built.output, "**/*") == before


@pytest.mark.parametrize("harm", ["flip", "truncate", "delete"])
def test_a_build_repairs_a_cache_in_which_every_file_is_harmed(built, harm):
    before = checksums(built.output)
    for file in [file for file in built.cache.rglob("*") if file.is_file() and file.stat().st_size]:
        data = bytearray(file.read_bytes())
        if harm == "flip":
            # In a pack this is audio, and in a manifest its rows: both are found only when read.
            data[50 if file.suffix == ".pack" else -1] ^= 0x40
            file.write_bytes(data)
        elif harm == "truncate":
            file.write_bytes(data[: len(data) // 2])
        elif file.suffix == ".pack":
            file.unlink()
    shutil.rmtree(built.output / "shards")
    assert computed(built.build(workers=2)) == dict.fromkeys(NOTHING, 8)
    assert checksums(built.output) == before


def test_one_damaged_pack_costs_only_its_own_results(built):
    pack = max(built.cache.glob("packs/trim-*/*.pack"), key=lambda path: path.stat().st_size)
    data = pack.read_bytes()
    pack.write_bytes(b"x" + data[1:])
    shutil.rmtree(built.output / "shards")
    summary = built.build()
    assert computed(summary) == NOTHING | {"trim": data.count(b"fLaC")}
    assert summary["warnings"][0].startswith(f"damaged files in the cache {built.cache}")


def test_a_file_that_changes_during_the_build_fails_it_and_is_not_cached(project):
    project.plugin(
        """
        from pathlib import Path
        class Meddle(Step):
            name = "meddle"
            def process(self):
                audio = Path(__file__).with_name("audio")
                (audio / "clip0.wav").write_bytes((audio / "clip1.wav").read_bytes())
        """,
        steps="Meddle",
    )
    original = (project.folder / "audio/clip0.wav").read_bytes()
    project.recipe["steps"].insert(0, "meddle")
    with pytest.raises(BuildError, match=r"clip0\.wav changed during the build"):
        project.build()
    (project.folder / "audio/clip0.wav").write_bytes(original)
    project.build()
    assert project.samples()["audio/clip0"]["duration"] == 0.5


def test_a_newer_cache_is_refused(built):
    (built.cache / "format-version-1").rename(built.cache / "format-version-99")
    with pytest.raises(BuildError, match="format version 99"):
        built.build()


def test_a_file_that_is_copied_over_while_it_is_read_is_not_cached_as_bad_audio(project, inline):
    project.plugin(
        """
        import contextlib, io
        from pathlib import Path
        from speechbuild_corpora.manifest import Manifest

        class Racing(Manifest):
            name = "racing"
            @contextlib.contextmanager
            def open(self, recording):
                data, flag = Path(recording.path).read_bytes(), self.path.with_name("race")
                if recording.digest and flag.exists():
                    flag.unlink()
                    time.sleep(0.02)
                    Path(recording.path).write_bytes(data)
                    data = data[:1000]
                yield io.BytesIO(data)
        """,
        sources="Racing",
    )
    project.recipe["sources"] = [{"racing": {"path": "manifest.jsonl"}}]
    (project.folder / "race").touch()
    with pytest.raises(BuildError, match="changed during the build"):
        project.build()
    assert project.build()["kept"] == 8


def test_a_second_recipe_on_the_cache_computes_only_what_it_does_not_share(built):
    built.recipe |= {"name": "second", "steps": [*built.recipe["steps"][:2], "filter"]}
    built.add("new", noise(50))
    assert computed(built.build()) == {"resample": 1, "trim": 1, "filter": 9}


def test_an_untouched_corpus_is_not_listed_again_and_a_young_file_is_not_trusted(
    project, inline, monkeypatch
):
    listed = Mock(wraps=scan.hash_sources)
    monkeypatch.setattr(scan, "hash_sources", listed)
    for settling, lists in ((3600 * 10**9, 2), (-(10**9), 1)):
        monkeypatch.setattr(digest_cache, "_SETTLING_NS", settling)
        listed.reset_mock()
        project.build()
        project.build()
        assert listed.call_count == lists
    project.rows[0]["text"] = "edited"
    assert work(project.build()) == (NOTHING | {"text": 1}, 1)
