import pytest

from speechbuild.cache import packs as module
from speechbuild.cache.packs import Author, Packs, PackWriter
from speechbuild.cache.records import Output, Result
from speechbuild.digests import digest_of
from speechbuild.errors import CacheDamage

KEYS = [digest_of(number) for number in range(3)]


def fill(packs, keys=KEYS):
    with PackWriter(packs, "namespace", Author("run", 0)) as writer:
        for key in keys:
            blob = writer.add_blob(key.encode(), "uint8", (32,))
            writer.add(key, Result([Output(scalars={"key": key}, blobs={"data": blob})]))


def read_all(packs):
    found = {}
    for key, hit in packs.find("namespace", KEYS).items():
        (output,) = hit.result.outputs
        found[key] = (output.scalars["key"], packs.read(output.blobs["data"]).decode())
    return found


def test_results_are_found_in_any_pack_of_their_namespace(tmp_path):
    packs = Packs(tmp_path)
    fill(packs, KEYS[:1])
    fill(packs, KEYS[1:])
    assert read_all(packs) == {key: (key, key) for key in KEYS}
    assert not packs.find("other", KEYS)
    assert not packs.find("namespace", [KEYS[0][:16] + "0" * 16])


def test_no_flipped_byte_and_no_truncation_goes_unnoticed(tmp_path):
    packs = Packs(tmp_path)
    fill(packs)
    (path,) = tmp_path.glob("namespace/*")
    sound = path.read_bytes()
    for at in range(len(sound)):
        for damaged in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
            path.write_bytes(damaged)
            try:
                found = read_all(packs)
            except CacheDamage:
                found = {}
            assert not found, at
            packs.scrub("namespace")
            assert not path.exists()


def test_finished_results_outlive_an_error(tmp_path):
    def keys():
        yield KEYS[0]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fill(Packs(tmp_path), keys())
    assert list(read_all(Packs(tmp_path))) == KEYS[:1]


def test_a_pack_is_closed_when_its_time_is_up(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "SECONDS_PER_PACK", -1)
    fill(Packs(tmp_path))
    assert len(list(tmp_path.glob("namespace/*.pack"))) == len(read_all(Packs(tmp_path))) == 3
