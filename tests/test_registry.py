import sys
from importlib.metadata import EntryPoint, entry_points

import pytest

from speechbuild import Step, registry
from speechbuild.registry import PluginError, Registry
from tests.support import PLUGIN_HEADER

REGISTER = "@hookimpl\ndef speechbuild_steps():\n    return [Mine]\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("1 / 0", r"(?s)ZeroDivisionError.*mine.py\", line 4"),
        ("def speechbuild_steps(): return []", "registers nothing"),
        ("@hookimpl\ndef speechbuild_step(): return []", "Did you mean 'speechbuild_steps'"),
        ("class Mine(Step): pass\n" + REGISTER, "Mine needs a `name`"),
        ("class Mine(Check): name = 'a'\n" + REGISTER, "not a Step class"),
    ],
)
def test_a_faulty_plugin_is_explained(tmp_path, source, message):
    (tmp_path / "mine.py").write_text(PLUGIN_HEADER + source)
    with pytest.raises(PluginError, match=message):
        Registry([tmp_path / "mine.py"]).find(Step, "trim")


def test_a_broken_installed_plugin_stops_only_those_who_need_it(monkeypatch):
    broken = EntryPoint("broken", "no_such_package.plugin", "speechbuild")
    installed = [broken, *entry_points(group="speechbuild")]
    monkeypatch.setattr(registry, "entry_points", lambda group: installed)
    assert Registry().find(Step, "trim").name == "trim"
    with pytest.raises(PluginError, match=r"no_such_package\.plugin failed to load"):
        Registry().find(Step, "theirs")


def test_two_plugins_of_one_name_clash_unless_one_gives_way(tmp_path):
    files = [tmp_path / "mine.py", tmp_path / "theirs.py"]
    for file in files:
        file.write_text(PLUGIN_HEADER + "class Mine(Step): name = 'trim'\n" + REGISTER)
    with pytest.raises(PluginError, match=r"both .*mine.py and .*theirs.py"):
        Registry(files).find(Step, "trim")
    files[1].write_text(files[1].read_text().replace("'trim'", "'trim'; gives_way = True"))
    assert sys.modules[Registry(files).find(Step, "trim").__module__].__file__ == str(files[0])
