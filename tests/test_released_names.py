"""Every name in the manual of release 0.1 still works. Never remove one from these lists."""

import inspect
import pkgutil
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

import speechbuild
from tests.inline import builds_inline
from tests.support import Project, answer, command

SETTINGS = yaml.safe_load(Path(__file__).with_name("released_settings.yaml").read_text())

BUILD_OPTIONS = "--output --cache --workers --device --set --limit --json"
COMMANDS = {
    "init": "--for --output",
    "build": f"{BUILD_OPTIONS} --scheduler --debug --profile",
    "plan": BUILD_OPTIONS,
    "inspect": "",
    "verify": "--json",
    "validate": "--set --check --device --json",
    "report": "--output",
    "export": "--to --output --tokenizer",
    "push": "--json",
    "plugins": "--file --json",
    "new-plugin": "",
    "schema": "--file",
    "cache info": "--json",
    "cache gc": "--keep-days --max-size --dry-run --json",
}

ATTRIBUTES = {
    "speechbuild": "BuildError DatasetError RecipeError SpeechbuildError Model hookimpl",
    "speechbuild:Audio": "samples sample_rate duration resampled",
    "speechbuild:Check": "run gpu",
    "speechbuild:Dataset": "shards loader collate bucketing",
    "speechbuild:Loader": "set_epoch repeated state_dict load_state_dict",
    "speechbuild:Member": "name size read",
    "speechbuild:Numbering": "order learned gives",
    "speechbuild:Recording": "offset duration channel digest member open cut",
    "speechbuild:Sample": "key members",
    "speechbuild:Sidecar": "read",
    "speechbuild:Source": "utterances open notes recognise recognition_order",
    "speechbuild:Statistic": "summarize merge finish automatic extend documents_of warnings_about "
    "prepare_for",
    "speechbuild:Step": "reads optional_reads version libraries file_patterns writes process "
    "process_batch setup gpu prepare prepare_for prepare_beside find_sidecar batch_tolerance "
    "runs_in_plan makes_pieces output_sample_rate statistics notes",
    "speechbuild:Url": "__truediv__ __fspath__ parent name path is_file listing open parse",
    "speechbuild:Writer": "extension write size overhead",
    "speechbuild.lightning:DataModule": "dataset",
    "speechbuild.tasks:Build": "recipe output_dir cache_dir device",
}

# As in a signature: those before a `*` may be given by position, and so keep their order.
PARAMETERS = {
    "speechbuild:build": "recipe * output cache workers device overrides limit scheduler debug "
    "profile progress",
    "speechbuild:open_dataset": "path split * where",
    "speechbuild:fetch_model": "model patterns",
    "speechbuild:Array": "name * time_axis rate pad vocabulary hop_length",
    "speechbuild:BadRow": "origin detail",
    "speechbuild:CheckFailed": "* findings",
    "speechbuild:DistributedBucketSampler": "dataset batch_size boundaries num_replicas rank "
    "shuffle * max_duration seed discard_outside repeat_to_fill",
    "speechbuild:Drop": "reason detail * faulty",
    "speechbuild:Origin": "file line",
    "speechbuild:Piece": "suffix fields",
    "speechbuild:Recording": "path offset duration * member digest channel",
    "speechbuild:Sidecar": "name path",
    "speechbuild:Utterance": "id recording fields origin * stated_duration",
    "speechbuild.lightning:DataModule": "path * train valid test where evaluation",
    "speechbuild.testing:build_samples": "steps utterances * plugins",
    "speechbuild.testing:check_step": "step utterances * device",
    "speechbuild.testing:sample_utterances": "sample_rate",
    "speechbuild_kaldi:fbank": "waveforms lengths",
    "speechbuild_rnnt:rnnt_loss": "logits targets logit_lengths target_lengths blank clamp "
    "reduction fused_log_softmax * fastemit_lambda big_blank_durations sigma",
    "speechbuild_rnnt:workspace_size": "* gpu",
    "speechbuild_snac:Decoder": "model",
    "speechbuild_snac:Decoder.decode": "self tokens layout",
    "speechbuild_snac:codes_to_tokens": "codes layout",
    "speechbuild_snac:tokens_to_codes": "tokens layout * levels",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A dataset whose recipe has every key that belongs to no plugin, but for `extends`."""
    project = Project(tmp_path_factory.mktemp("released") / "project", clips=4)
    project.plugin("", **dict.fromkeys(["sources", "steps", "statistics", "writers", "checks"], ""))
    project.recipe["sources"][0]["manifest"] |= {
        "name": "lj",
        "split": "train",
        "set": {"speaker": "linda"},
    }
    project.rows = [row | {"label": "noise"} for row in project.rows]
    only = {"only": {"split": "train", "source": ["lj"]}}
    project.recipe |= {
        "output": "build/corpus",
        "cache": "build/cache",
        "use": {"trim": "speechbuild"},
        "steps": ["resample", {"trim": only}, "text", {"features": {"kinds": ["log_mel"]}}],
        "splits": {"valid": 0.1, "by": "speaker"},
        "shards": {
            "count": 1,
            "buckets": [1, 2],
            "fields": ["audio", "text_tokens", "log_mel"],
            "dtype": "float16",
            "writer": "webdataset",
        },
        "validate": [],
        "max_faulty": 0.5,
    }
    with builds_inline():
        project.summary = project.build()
    return project


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_each_python_name_has_its_attributes(name):
    found = pkgutil.resolve_name(name)
    declared = {
        key for base in getattr(found, "__mro__", ()) for key in inspect.get_annotations(base)
    }
    assert set(ATTRIBUTES[name].split()) - declared - set(dir(found)) == set()


@pytest.mark.parametrize("name", PARAMETERS)
def test_each_call_takes_its_parameters(name):
    positional, _, by_keyword = (part.split() for part in PARAMETERS[name].partition("*"))
    signature = inspect.signature(pkgutil.resolve_name(name))
    assert list(signature.parameters)[: len(positional)] == positional
    assert set(by_keyword) <= signature.parameters.keys()
    signature.bind_partial(*positional, **dict.fromkeys(by_keyword))


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_its_options(name):
    result = command(*name.split(), "--help")
    assert result.exit_code == 0
    assert set(COMMANDS[name].split()) <= set(re.findall(r"^  (--[a-z-]+)", result.stdout, re.M))


@pytest.mark.parametrize("purpose", ["tts", "asr", "codec-lm", "vocoder", "classification"])
def test_init_writes_a_recipe_for_each_purpose(built, tmp_path, purpose):
    recipe = tmp_path / "recipe.yaml"
    command("init", built.folder / "manifest.jsonl", "--for", purpose, "--output", recipe)
    assert yaml.safe_load(recipe.read_text())["steps"]


@pytest.mark.parametrize("form", ["nemo", "lhotse", "parquet"])
def test_each_export_is_written(built, tmp_path, form):
    assert command("export", built.output, "--to", form, "--output", tmp_path).exit_code == 0
    assert (tmp_path / "dataset.json").exists()


def test_each_setting_and_each_of_its_choices_is_in_the_schema():
    schema = jsonschema.Draft202012Validator(yaml.safe_load(command("schema").stdout))

    def is_valid(**keys):
        return schema.is_valid({"name": "a", "sources": [], "steps": []} | keys)

    # The schema takes a variable for a setting of any type.
    anything = "${ANYTHING}"
    refused = []
    for kind, plugins in SETTINGS.items():
        for plugin, settings in plugins.items():
            choices = {}
            for setting in settings:
                choices |= setting if isinstance(setting, dict) else {setting: []}
            base = dict.fromkeys(choices, anything)
            trials = [base] + [base | {name: each} for name in choices for each in choices[name]]
            refused += [
                {plugin: each} for each in trials if not is_valid(**{kind: [{plugin: each}]})
            ]
    assert refused == []
    assert is_valid(extends="old.json", shards={"max_size": "1GB"}, splits={"by": "recording"})
    assert not is_valid(steps=[{"trim": {"top_decibels": anything}}])
    assert not is_valid(steps=[{"text": {"tokenizer": "runes"}}])


def test_each_answer_has_its_keys(built):
    data = built.open()
    expected = [
        (
            built.summary,
            "kept dropped steps shards hours splits drops flagged hours_by_step seconds_by_step "
            "checks warnings name output",
        ),
        (built.plan(), "up_to_date reasons corpus checks warnings shards steps"),
        (built.plan()["shards"], "at_least at_most cached"),
        (answer("verify", built.output), "problems"),
        (
            data.info,
            "format_version name fingerprint splits fields buckets shards statistics dropped "
            "flagged files provenance checksum",
        ),
        (data.info["shards"][0], "name split count duration bytes sha256 bucket_counts"),
        (
            data.index.column_names,
            "id key source split shard duration sample_rate bucket speaker text audio_len members",
        ),
        (data[0], "id key source split text speaker duration sample_rate bucket audio speaker_id"),
    ]
    for found, keys in expected:
        assert set(keys.split()) <= set(found)


def test_the_loader_and_the_sampler_take_their_options(built):
    data = built.open("train")
    loader = data.loader(
        batch_size=4,
        max_duration=200,
        buckets=1,
        fields=["audio", "text_tokens", "log_mel"],
        pad={"log_mel": 0},
        rank=0,
        world_size=1,
        seed=1,
        training=True,
        num_workers=0,
        pin_memory=False,
        multiprocessing_context=None,
        access="sequential",
        weights={"lj": 1},
        transform=dict,
        if_changed="restart",
        align_prior="interpolated",
        reference_audio="self",
    )
    batch = next(iter(loader))
    assert {"align_prior_matrix", "reference_audio", "log_mel_lens"} <= batch.keys()
    assert loader.epoch == 0
    (batch,) = data.loader(4, segment=8192)
    assert batch["audio"].shape == (4, 8192)
    sampler = speechbuild.DistributedBucketSampler(data, max_duration=200)
    sampler.set_epoch(1)
    assert (sampler.discarded, sampler.repeated) == (0, 0)
    assert callable(data.bucketing(batch_size=4, max_duration=200, buckets=1))


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("normalize_pitch", "global"),
        ("normalize_pitch", "speaker"),
        ("phoneme_probability", 0.8),
        ("speaker_embedding", "mean"),
        ("speaker_embedding", "interpolate"),
        ("orpheus", True),
    ],
)
def test_a_loader_option_asks_for_the_field_that_it_needs(built, option, value):
    with pytest.raises(speechbuild.DatasetError, match=f"{option}.* needs"):
        built.open().loader(4, **{option: value})


def test_the_loader_takes_a_feature_extractor_and_the_field_for_its_labels(built):
    from transformers import Wav2Vec2FeatureExtractor

    extractor = Wav2Vec2FeatureExtractor()
    (batch,) = built.open().loader(4, feature_extractor=extractor, labels="label_id")
    assert (len(batch["input_values"]), batch["labels"].shape) == (4, (4,))


def test_a_plugin_that_gives_way_is_replaced_by_another_of_its_name(project, inline):
    mark = """
class Mark(Step):
    name = "mark"
    reads = ("text",)
    writes = ("gave_way",)
    gives_way = False
    def process(self, text):
        return {"gave_way": self.gives_way}
"""
    project.plugin(mark, steps="Mark")
    source = (project.folder / "mine.py").read_text()
    (project.folder / "polite.py").write_text(source.replace("= False", "= True"))
    project.recipe["plugins"].insert(0, "./polite.py")
    project.recipe["steps"].append("mark")
    assert any(
        "mark" in warning and "mine.py" in warning for warning in project.build()["warnings"]
    )
    assert not project.open()[0]["gave_way"]
