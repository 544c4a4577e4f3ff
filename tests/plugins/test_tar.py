import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechbuild import Member, Sample
from speechbuild_shards.tar import TarWriter


def header(name, size):
    return next(TarWriter().write([Sample("key", [Member(name, size, bytes)])]))


@given(st.text("az_09.é", max_size=48), st.integers(0, 8**11 - 1))
def test_a_header_is_the_one_that_tarfile_writes(name, size):
    info = tarfile.TarInfo(f"key.{name}")
    info.size = size
    assert header(name, size) == info.tobuf(tarfile.USTAR_FORMAT, encoding="utf-8")


@pytest.mark.parametrize(("name", "size"), [("x" * 97, 1), ("x", 8**11)])
def test_a_member_that_a_header_cannot_hold_is_refused(name, size):
    with pytest.raises(ValueError, match="cannot hold"):
        header(name, size)
