"""The helpers that plugins share."""

import gzip
import sys
import tomllib

import pytest

from speechbuild import (
    Array,
    RecipeError,
    choose_hop_length,
    extras,
    open_text,
    read_text,
    require_extra,
)
from tests.support import ROOT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    content = f"café{line_end}b{line_end}".encode(encoding)
    (tmp_path / "plain").write_bytes(content)
    (tmp_path / "zipped.gz").write_bytes(gzip.compress(content))
    assert read_text(tmp_path / "plain") == "café\nb\n"
    for name in ("plain", "zipped.gz"):
        with open_text(tmp_path / name) as file:
            assert list(file) == ["café\n", "b\n"]


def test_a_bad_byte_refuses_a_small_file_and_spoils_one_line_of_a_list(tmp_path):
    (tmp_path / "list").write_bytes(b"\xef\xbb\xbfa\n\xe9\nb")
    with pytest.raises(ValueError, match="list:2: not UTF-8"):
        read_text(tmp_path / "list")
    with open_text(tmp_path / "list") as file:
        assert list(file) == ["a\n", "\udce9\n", "b"]


@pytest.mark.parametrize("caught", [RecipeError, ValueError, ImportError])
def test_a_missing_extra_gives_a_command_that_works_in_a_clone(monkeypatch, caught):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(caught, match=r"^this needs an extra\..* pip install '\.\[models\]'$"):
        require_extra("models", "this")


def test_every_extra_that_can_be_required_can_be_installed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert extras._MODULES.keys() <= project["optional-dependencies"].keys()


def test_the_hop_is_the_setting_or_another_steps_or_the_default():
    arrays = {"tokens": Array("tokens"), "pitch": Array("pitch", hop_length=300)}
    assert choose_hop_length(200, arrays) == 200
    assert choose_hop_length(None, arrays) == 300
    assert choose_hop_length(None, {}) == 256
