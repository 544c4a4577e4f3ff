"""What a plugin's author and its users see: listings, choices, the schema and the debugger."""

import json
from importlib.metadata import version

import jsonschema
import pytest
import yaml

from speechbuild import RecipeError
from tests.support import ROOT, answer, command, run

TRIM = """
    class Mine(Step):
        '''Leaves the audio alone.'''
        name = "trim"
        reads = ("duration",)
        writes = ("mine",)
        #: How much.
        amount: int = 3
        def process(self, duration):
            return {"mine": self.amount}
    """


def test_the_listing_has_origins_fields_settings_and_clashes(project):
    project.plugin(TRIM, steps="Mine")
    found = answer("plugins", "trim", "--file", project.folder / "mine.py")
    built_in, mine = found["plugins"]
    assert (built_in["origin"], built_in["version"]) == ("speechbuild", version("speechbuild"))
    assert (mine["origin"], mine["reads"], mine["writes"]) == ("mine.py", ["duration"], ["mine"])
    setting = {"name": "amount", "type": "integer", "default": 3, "description": "How much."}
    assert mine["settings"] == [setting | {"required": False}]
    assert "'trim' of mine.py takes the place of a built-in one" in found["problems"][0]
    assert "speechbuild-loudness 0.1.0" in command("plugins").stdout
    assert "Did you mean 'trim'" in command("plugins", "trimm").stderr


def test_a_users_plugin_takes_the_place_of_a_built_in_unless_the_recipe_says_otherwise(
    project, inline
):
    project.plugin(TRIM, steps="Mine")
    [warning] = project.build(debug=True)["warnings"]
    assert "`use: {trim: mine.py}`" in warning
    assert project.open()[0]["mine"] == 3
    with pytest.raises(RecipeError, match="theirs has no plugin 'trim'"):
        project.build(overrides={"use": {"trim": "theirs"}})
    assert not project.build(overrides={"use": {"trim": "mine.py"}})["warnings"]
    assert project.open()[0]["mine"] == 3
    project.build(overrides={"use": {"trim": "speechbuild"}}, debug=True)
    assert "mine" not in project.open()[0]


def test_a_breakpoint_takes_commands_under_debug(project):
    del project.rows[1:]
    project.plugin(TRIM.replace("return {", "breakpoint(); return {"), steps="Mine")
    project.recipe["use"] = {"trim": "mine.py"}
    result = run("speechbuild", "build", project.save(), "--debug", input="p duration * 246\nc\n")
    assert result.returncode == 0, result.stderr
    assert "(Pdb) 123.0" in result.stderr


def test_the_schema_takes_every_recipe_and_no_misspelling():
    schema = json.loads(command("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for file in (ROOT / "recipes").glob("*.yaml"):
        validator.validate(recipe := yaml.safe_load(file.read_text()))
    for wrong in (
        {"steps": ["trimm"]},
        {"steps": [{"trim": {"topdb": 3}}]},
        {"steps": [{"trim": {"top_db": "loud"}}]},
        {"sources": ["manifest"]},
        {"shard": {}},
    ):
        assert not validator.is_valid(recipe | wrong)
