"""The `codec` step in a recipe: its refusals, and what readers of its dataset get."""

import json
import shutil

import numpy as np
import pyarrow.parquet
import pytest
from safetensors.torch import load_file, save_file

from speechbuild import BuildError, RecipeError
from speechbuild.report.reconstructions import find_reconstructors
from speechbuild_codecs import Decoder
from speechbuild_codecs.step import Codec
from tests.common.seeded_codecs import encode_whole, frames_of, save_seeded_codec
from tests.inline import builds_inline
from tests.support import Project, command, speech

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mimi")
    return folder, save_seeded_codec(folder, "mimi", speech(1))


@pytest.fixture(scope="module")
def built(tmp_path_factory, seeded):
    project = Project(tmp_path_factory.mktemp("codec"), clips=0)
    for number in range(3):
        project.add(f"c{number}", speech(number, 24000).samples[: 12000 + 5000 * number], 24000)
    codec = {"model": str(seeded[0]), "codebooks": 4}
    project.recipe["steps"] = [{"resample": {"sample_rate": 24000}}, {"codec": codec}]
    project.recipe["report"] = True
    with builds_inline():
        assert project.build()["warnings"] == []
    return project


def test_each_clip_has_the_codes_that_it_gets_alone(built, seeded):
    data = built.open()
    field = {"dtype": "uint16", "time_axis": 0, "rate": 12.5, "pad": 2048, "aligned": True}
    assert data.info["fields"]["codes"] == field
    for sample in data:
        expected = frames_of(encode_whole(seeded[1], sample["audio"]))[:, :4]
        np.testing.assert_array_equal(sample["codes"], expected)


def test_a_padded_row_of_a_batch_decodes_as_its_sample_does(built, seeded):
    data, decoder = built.open(), Decoder(seeded[0])
    (batch,) = data.loader(batch_size=3)
    row = batch["id"].index("audio/c0")
    assert (batch["codes"][row, 7:] == 2048).all()
    audio = decoder.decode(batch["codes"][row])
    assert len(audio.samples) == 7 * 1920
    reconstruction = find_reconstructors(data)["codes"](data["audio/c0"])
    np.testing.assert_array_equal(reconstruction.samples, audio.samples[:12000])
    for codes, message in [
        ([[1, 2], [2048, 3]], "frame 1 has 2048 at level 0"),
        ([[2048]], "no frames"),
        (np.zeros((4, 9), int), r"shape \(frames, codebooks\)"),
        ([[0.5]], "should be integers"),
    ]:
        with pytest.raises(ValueError, match=message):
            decoder.decode(codes)


def test_a_segment_has_the_codes_of_its_audio(built):
    data, starts = built.open(), []
    (batch,) = data.loader(batch_size=3, segment=3840)
    for name, audio, codes in zip(batch["id"], batch["audio"], batch["codes"], strict=True):
        whole = data[name]
        cuts = [whole["audio"][start:][:3840] for start in range(0, 22000, 1920)]
        starts.append([np.array_equal(cut, audio) for cut in cuts].index(True))
        np.testing.assert_array_equal(codes, whole["codes"][starts[-1] :][:2])
    assert any(starts)
    with pytest.raises(ValueError, match="multiple of the hop length, 1920"):
        data.loader(batch_size=3, segment=4000)


def test_the_report_and_an_export_have_the_codes(built, tmp_path):
    codes = np.concatenate([sample["codes"] for sample in built.open()])
    assert command("report", built.output).stderr == ""
    page = (built.output / "report.html").read_text()
    assert f"{len(set(codes[:, 3]))} of 2,048 codes in {len(codes)} tokens" in page
    assert page.count("Decoded from codes") == 3
    assert command("export", built.output, "--to", "parquet", "--output", tmp_path).exit_code == 0
    rows = pyarrow.parquet.read_table(tmp_path / "data")["codes"].to_pylist()
    np.testing.assert_array_equal(np.concatenate(rows), codes)


@pytest.mark.parametrize(
    ("config", "codebooks", "message"),
    [
        ({"model_type": "mimi"}, 33, "codebooks is 33, and .* has only 32"),
        ({"model_type": "xcodec2"}, 8, "codebooks is 8, and .* has only 1"),
        ({"model_type": "mimi"}, 0, "codebooks"),
        ({"model_type": "mimi"}, 8, "has no model.safetensors"),
        ({"model_type": "whisper"}, 8, "is 'whisper'. It should be one of mimi, dac"),
        ({"vq_strides": [4, 2, 1]}, 3, "Use the step `snac`"),
        ({"model_type": "encodec", "normalize": True}, 8, "needs a chunk_length_s"),
        ({"model_type": "dac", "downsampling_ratios": "x"}, 8, "is not usable"),
    ],
)
def test_a_wrong_model_or_count_is_refused_at_its_line(project, config, codebooks, message):
    (project.folder / "config.json").write_text(json.dumps(config))
    project.recipe["steps"].append({"codec": {"model": ".", "codebooks": codebooks}})
    with pytest.raises(RecipeError, match=rf"recipe.yaml:\d+: .*{message}"):
        project.build()


def test_codes_replace_no_other_field_unnoticed(project, seeded):
    codec = {"model": str(seeded[0])}
    project.recipe["steps"] += [{"codec": codec}, {"codec": codec}]
    assert project.plan()["warnings"][0].endswith("it replaces an earlier step's 'codes'")
    codec["field"] = "text"
    with pytest.raises(RecipeError, match="would replace each clip's text"):
        project.build()


def test_a_folder_is_loaded_as_data_and_must_have_every_weight(seeded, tmp_path):
    folder = shutil.copytree(seeded[0], tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config |= {"attn_implementation": "no such kernel", "transformers_weights": "other.safetensors"}
    (folder / "config.json").write_text(json.dumps(config))
    Codec(model=folder).setup("cpu")
    weights = load_file(folder / "model.safetensors")
    weights.popitem()
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(BuildError, match=r"the weights in .* lack"):
        Codec(model=folder).setup("cpu")
