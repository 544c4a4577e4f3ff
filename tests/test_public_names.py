import ast
import importlib
from pathlib import Path

import speechbuild


def test_each_name_is_at_run_time_what_type_checkers_are_told():
    told = {
        each.name: getattr(importlib.import_module(node.module), each.name)
        for node in ast.walk(ast.parse(Path(speechbuild.__file__).read_text()))
        if isinstance(node, ast.ImportFrom) and node.module != "typing"
        for each in node.names
    }
    assert told.keys() == {*speechbuild.__all__, "Examples", "Loader", "DistributedBucketSampler"}
    assert {name: getattr(speechbuild, name) for name in told} == told
