import re
import subprocess
import sys
from importlib.metadata import version

from tests.support import command


def test_help_imports_no_command_and_lists_commands_that_all_load():
    call = [sys.executable, "-X", "importtime", "-m", "speechbuild", "--help"]
    result = subprocess.run(call, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)$", result.stderr, re.MULTILINE))
    assert "typer" in imported
    assert not imported & {"numpy", "pydantic"}
    names = re.findall(r"^  ([a-z-]+) ", result.stdout.partition("Commands:")[2], re.MULTILINE)
    assert {"build", "new-plugin", "cache"} < set(names)
    for name in set(names) - {"schema"}:
        assert re.search("^(Arguments|Commands):", command(name, "--help").output, re.MULTILINE)


def test_version_and_short_help():
    assert command("--version").stdout == f"speechbuild {version('speechbuild')}\n"
    assert "--accept-changes" in command("build", "-h").stdout
