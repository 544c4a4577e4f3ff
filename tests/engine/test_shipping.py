"""`shards.fields` and `shards.dtype`."""

import numpy as np
import pytest
import webdataset

from speechbuild import BuildError, RecipeError
from tests.support import checksums, command, computed

pytestmark = pytest.mark.usefixtures("inline")


def test_fbank_ships_without_audio_in_float16_and_nothing_is_recomputed(project):
    project.recipe["steps"] += ["fbank", {"features": {"kinds": ["energy"]}}]
    project.build()
    whole, statistics = project.samples(), project.open().info["statistics"]
    project.recipe["shards"] = {"fields": ["fbank", "text_tokens", "text"], "dtype": "float16"}
    project.recipe["validate"] = ["rnnt"]
    assert not any(computed(project.build()).values())
    data = project.open()
    for sample in webdataset.WebDataset(list(map(str, data.shards)), shardshuffle=False).decode():
        assert {name for name in sample if "__" not in name} == {
            "json",
            "txt",
            "fbank.npy",
            "text_tokens.npy",
        }
        expected = whole[sample["json"]["id"]]["fbank"].astype(np.float16)
        np.testing.assert_array_equal(sample["fbank.npy"], expected, strict=True)
    assert {name: each["dtype"] for name, each in data.info["fields"].items()} == {
        "fbank": "float16",
        "text_tokens": "int32",
    }
    assert data[0]["fbank"].dtype == np.float16
    assert data[0]["duration"] == whole[data[0]["id"]]["duration"]
    assert data.info["statistics"] == statistics
    assert command("verify", project.output).exit_code == 0
    assert command("inspect", project.output, data[0]["id"]).exit_code == 0
    project.assert_equals_a_clean_build()


def test_a_value_that_would_overflow_fails_the_build_and_keeps_the_dataset(project):
    project.plugin(
        """
        class Large(Step):
            name = "large"
            reads = ("duration",)
            writes = (Array("large", allow_nan=True),)
            def process(self, duration):
                return {"large": np.array([-np.inf, 65519.0 + (duration == 1)])}
        """,
        steps="Large",
    )
    project.recipe["steps"].append("large")
    project.build()
    before = checksums(project.output)
    project.recipe["shards"] = {"dtype": "float16"}
    with pytest.raises(BuildError, match="the large of 'audio/clip5' has the value 65520"):
        project.build()
    assert checksums(project.output) == before
    del project.rows[5]
    project.build()
    assert project.open()[0]["large"].tolist() == [-np.inf, 65504]


@pytest.mark.parametrize(
    ("shards", "message"),
    [
        ({"fields": ["fbnk"]}, "provides the field 'fbnk'. Did you mean 'fbank'"),
        ({"fields": "fbank"}, "rnnt: it reads 'text_tokens', which `shards.fields` leaves out"),
        ({"dtype": "float16"}, "the padding value of 'energy', -1e.06, does not fit"),
        ({"dtype": "int8"}, "float16"),
    ],
)
def test_what_cannot_ship_is_refused(project, shards, message):
    project.recipe["steps"] += ["fbank", {"features": {"kinds": ["energy"], "pad_value": -1e6}}]
    project.recipe |= {"shards": shards, "validate": ["rnnt"]}
    with pytest.raises(RecipeError, match=rf"recipe.yaml:\d+: .*{message}"):
        project.build()


@pytest.mark.parametrize("value", ["np.nan", "-np.inf", "complex(1, np.nan)"])
def test_an_array_that_is_not_finite_fails_the_build_and_is_not_cached(project, inline, value):
    project.plugin(
        f"""
        class Broken(Step):
            name = "broken"
            reads = ("duration",)
            writes = (Array("broken"),)
            def process(self, duration):
                return {{"broken": np.array([1, {value}]) ** (duration == 1)}}
        """,
        steps="Broken",
    )
    project.recipe["steps"].append("broken")
    for _ in range(2):
        with pytest.raises(BuildError, match="failed on 'audio/clip5': 'broken' has values that"):
            project.build()
