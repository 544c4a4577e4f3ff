import os
import time
from types import SimpleNamespace

from speechbuild.cache import digest_cache
from speechbuild.cache.digest_cache import DigestCache


def digest(tmp_path, reads):
    def compute(path):
        reads.append(path)
        return path.read_text()

    with DigestCache(tmp_path / "store") as known:
        return known.digest(tmp_path / "file", compute)


def test_a_file_is_read_again_only_once_changed_even_with_its_size_and_mtime_kept(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(digest_cache, "_SETTLING_NS", -(10**9))
    file, reads = tmp_path / "file", []
    file.write_text("one")
    assert [digest(tmp_path, reads), digest(tmp_path, reads), len(reads)] == ["one", "one", 1]
    before = file.stat()
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        time.sleep(0.01)
        file.write_text("two")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digest(tmp_path, reads) == "two"


def test_a_file_that_was_just_written_is_not_trusted_to_stay_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(digest_cache, "_SETTLING_NS", 3600 * 10**9)
    (tmp_path / "file").write_text("one")
    reads = []
    assert [digest(tmp_path, reads), digest(tmp_path, reads), len(reads)] == ["one", "one", 2]


def test_digests_are_saved_on_the_way_so_that_a_kill_loses_few(tmp_path, monkeypatch):
    monkeypatch.setattr(digest_cache, "_SECONDS_BETWEEN_SAVES", -1)
    DigestCache(tmp_path / "store").learn("file", (1, 2, 3, 4), "digest")
    assert DigestCache(tmp_path / "store").recall("file", (1, 2, 3, 4)) == "digest"


def test_two_files_of_one_size_and_one_moment_have_different_stamps():
    one, other = (
        SimpleNamespace(st_size=1, st_mtime_ns=2, st_ctime_ns=2, st_ino=inode) for inode in (3, 4)
    )
    assert digest_cache.stamp_of(one) != digest_cache.stamp_of(other)


def test_a_large_cache_keeps_every_digest_and_a_few_new_ones_leave_its_bulk_alone(
    tmp_path, as_if_large
):
    store, expected = tmp_path / "store", {}
    for numbers in (range(40), range(30, 50), range(1)):
        archived = [file.stat().st_ino for file in tmp_path.glob("*") if file != store]
        with DigestCache(store) as known:
            for number in numbers:
                expected[f"file{number}"] = (number, len(numbers), 0, 0), f"{number}-{len(numbers)}"
                known.learn(f"file{number}", *expected[f"file{number}"])
    assert [digest_cache.archive_beside(store).stat().st_ino] == archived
    with DigestCache(store) as known, DigestCache(tmp_path / "other") as other:
        other.absorb(known)
        for each in (known, other):
            assert all(each.recall(name, stamp) == own for name, (stamp, own) in expected.items())
            assert each.recall("file35", (35, 40, 0, 0)) is None
