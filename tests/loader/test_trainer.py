"""The Trainer of transformers and the plugin's, with small random models of real architectures."""

import pickle
from types import SimpleNamespace

import accelerate
import numpy as np
import pytest
import torch
import transformers

from speechbuild import open_dataset
from speechbuild.loader import trainer_phase
from speechbuild_huggingface import trainer as bucketed
from tests.common.small_whisper import small_whisper
from tests.inline import builds_inline
from tests.loader.two_processes import in_two_processes
from tests.support import Project, noise

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:.*pin_memory.*"
)
BOTH = pytest.mark.parametrize("library", [transformers, bucketed], ids=["stock", "bucketed"])
TRAIN, VALID = 13, 5
CODES = """
class Codes(Step):
    name, reads, writes = "codes", ("audio",), (Array("snac", time_axis=0),)

    def process(self, audio):
        count = 7 * int(audio.duration * 5)
        return {"snac": (np.abs(audio.samples[:count]) * 4095).astype("uint16").reshape(-1, 7)}
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Each clip has a length and a text of its own."""
    project = Project(tmp_path_factory.mktemp("trainer"), clips=0)
    for at, seconds in enumerate(np.random.default_rng(0).permutation(np.arange(18) / 50 + 0.25)):
        text = "ABCDEFGHIJKLMNOPQR"[at] + " GO" * (at % 3)
        project.add(f"c{at}", noise(at, seconds), text=text, label=at % 3, lang="en")
    held_out, project.rows = project.rows[TRAIN:], project.rows[:TRAIN]
    project.write_manifest("valid.jsonl", held_out)
    project.recipe["sources"].append({"manifest": {"path": "valid.jsonl", "split": "valid"}})
    project.plugin(CODES, steps="Codes")
    project.recipe["steps"] = [{"resample": {"sample_rate": 16000}}, "codes"]
    with builds_inline():
        project.build()
    return project.output


@pytest.fixture(scope="module")
def processors():
    load = transformers.AutoProcessor.from_pretrained
    return SimpleNamespace(
        whisper=load("openai/whisper-tiny", chunk_length=1),
        ctc=load("facebook/wav2vec2-base-960h", return_attention_mask=True),
    )


@pytest.fixture(autouse=True)
def forget_accelerate():
    yield
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)


def small_wav2vec2(head="ForCTC"):
    """It has dropout and masks of its own, so its weights show any stray random draw."""
    torch.manual_seed(0)
    config = transformers.Wav2Vec2Config(
        **dict.fromkeys(("hidden_size", "intermediate_size", "classifier_proj_size"), 8),
        **dict.fromkeys(("num_hidden_layers", "num_attention_heads"), 1),
        conv_dim=[4, 4],
        conv_stride=[20, 10],
        conv_kernel=[20, 10],
        num_conv_pos_embeddings=2,
        num_conv_pos_embedding_groups=1,
        feat_extract_norm="layer",
        ctc_loss_reduction="mean",
        layerdrop=0,
        mask_time_length=2,
        num_labels=3,
    )
    return getattr(transformers, f"Wav2Vec2{head}")(config)


def make_trainer(kind, model, folder, train, valid=None, given=None, **arguments):
    """The trainer's `seen` has what the model was given in training."""
    quiet = {"disable_tqdm": True, "use_cpu": True}
    if issubclass(kind, transformers.Seq2SeqTrainer):
        generation = {"predict_with_generate": True, "generation_max_length": 6}
        args = transformers.Seq2SeqTrainingArguments(folder, **quiet | generation | arguments)
    else:
        args = transformers.TrainingArguments(folder, **quiet | arguments)
    given = {"data_collator": train.collate} | (given or {})
    trainer = kind(model, args, train_dataset=train, eval_dataset=valid, **given)
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.seen = []

    def note(module, _, inputs):
        if module.training:
            kept = inputs.keys() - {"num_items_in_batch"}
            trainer.seen.append({name: inputs[name].numpy() for name in kept})

    model.register_forward_pre_hook(note, with_kwargs=True)
    return trainer


def unpadded(labels, pad=-100):
    return [row[row != pad].tolist() for row in labels]


def labels_in(batches):
    return [row for batch in batches for row in unpadded(batch["labels"])]


def open_splits(path, **options):
    return [open_dataset(path, split, **options) for split in ("train", "valid")]


def ctc_labels(processor, data):
    return [processor.tokenizer(text).input_ids for text in data.index["text"].to_pylist()]


def whisper_labels(processor, data):
    prompt = "<|en|><|transcribe|><|notimestamps|>"
    texts = [f"{prompt}{text}<|endoftext|>" for text in data.index["text"].to_pylist()]
    return processor.tokenizer(texts, add_special_tokens=False).input_ids


@BOTH
def test_whisper_trains_and_generates(library, path, processors, tmp_path):
    train, valid = open_splits(path, feature_extractor=processors.whisper)
    given = {"compute_metrics": lambda output: {"clips": len(output.predictions)}}
    model, kind = small_whisper(seconds=1), library.Seq2SeqTrainer
    trainer = make_trainer(kind, model, tmp_path, train, valid, given, num_train_epochs=1)
    trainer.train()
    assert all(batch.keys() == {"input_features", "labels"} for batch in trainer.seen)
    expected = whisper_labels(processors.whisper, train.dataset)
    assert sorted(labels_in(trainer.seen)) == sorted(expected)
    assert trainer.evaluate()["eval_clips"] == VALID


@BOTH
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"remove_unused_columns": False},
        {"dataloader_num_workers": 1},
        {"train_sampling_strategy": "group_by_length"},
        {"train_sampling_strategy": "batch_rebalance"},
        {"train_sampling_strategy": "sequential"},
    ],
    ids=str,
)
def test_a_ctc_model_gets_its_processors_inputs(library, arguments, path, processors, tmp_path):
    train, valid = open_splits(path, feature_extractor=processors.ctc)
    given = {"processing_class": processors.ctc}
    arguments = arguments | {"num_train_epochs": 1, "save_strategy": "no"}
    model = small_wav2vec2()
    trainer = make_trainer(library.Trainer, model, tmp_path, train, valid, given, **arguments)
    trainer.train()
    expected = ctc_labels(processors.ctc, train.dataset)
    assert set(map(tuple, labels_in(trainer.seen))) == set(map(tuple, expected))
    if arguments.get("train_sampling_strategy") == "sequential":
        assert labels_in(trainer.seen) == expected
    for batch in trainer.seen:
        clips = [train.dataset[expected.index(row)]["audio"] for row in labels_in([batch])]
        inputs = processors.ctc(audio=clips, sampling_rate=16000, padding=True, return_tensors="np")
        np.testing.assert_equal(batch, {**inputs, "labels": batch["labels"]})
    assert trainer.evaluate()["eval_loss"] > 0


@BOTH
def test_a_classifier_gets_label_numbers(library, path, processors, tmp_path):
    train, valid = open_splits(path, feature_extractor=processors.ctc.feature_extractor)
    model = small_wav2vec2("ForSequenceClassification")
    trainer = make_trainer(library.Trainer, model, tmp_path, train, valid)
    trainer.train()
    assert trainer.seen[0].keys() == {"input_values", "attention_mask", "labels"}
    output = trainer.predict(valid)
    assert output.predictions.shape == (VALID, 3)
    assert output.label_ids.tolist() == [sample["label_id"] for sample in valid.dataset]


def small_llama(vocabulary):
    sizes = {"hidden_size": 2, "intermediate_size": 2, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(vocab_size=vocabulary, num_attention_heads=1, **sizes)
    return transformers.LlamaForCausalLM(config)


@BOTH
def test_a_language_model_gets_orpheus_rows(library, path, processors, tmp_path):
    options = {"orpheus": processors.ctc.tokenizer, "where": {"id": ["audio/c0", "audio/c1"]}}
    train = open_dataset(path, "train", **options)
    trainer = make_trainer(library.Trainer, small_llama(156940), tmp_path, train, max_steps=1)
    trainer.train()
    (batch,) = trainer.seen
    is_padding = batch["input_ids"] == 128263
    assert is_padding.any()
    masked = {
        "labels": np.where(is_padding, -100, batch["input_ids"]),
        "attention_mask": ~is_padding,
    }
    np.testing.assert_equal(batch, {"input_ids": batch["input_ids"], **masked})


def as_tokens(sample):
    return sample | dict.fromkeys(("input_ids", "labels"), sample["snac"].ravel())


@BOTH
def test_a_function_makes_a_models_rows_and_the_rest_is_removed(library, path, tmp_path):
    train = open_dataset(path, "train", fields=["snac"], transform=as_tokens, pad={"labels": -100})
    trainer = make_trainer(library.Trainer, small_llama(4096), tmp_path, train, num_train_epochs=1)
    trainer.train()
    assert trainer.seen[0].keys() == {"input_ids", "labels"}
    codes = [sample["snac"].ravel().tolist() for sample in train.dataset]
    assert sorted(labels_in(trainer.seen)) == sorted(codes)


class OwnModel(torch.nn.Linear):
    def forward(self, audio, audio_lens, label_id):
        logits = super().forward(audio.sum(1, keepdim=True) / audio_lens[:, None])
        return {"loss": torch.nn.functional.cross_entropy(logits, label_id), "logits": logits}


@pytest.mark.parametrize(
    ("library", "options"), [(transformers, {"fields": ["audio", "label_id"]}), (bucketed, {})]
)
def test_a_model_of_ones_own_takes_stored_fields_by_name(library, options, path, tmp_path):
    train, valid = open_splits(path, **options)
    trainer = make_trainer(library.Trainer, OwnModel(1, 3), tmp_path, train, max_steps=1)
    trainer.train()
    assert trainer.seen[0].keys() == {"audio", "audio_lens", "label_id"}
    assert trainer.predict(valid).label_ids.tolist() == [each["label_id"] for each in valid]


def test_single_examples_collate_as_a_batch_does_and_survive_pickling(path, processors):
    for options in ({"feature_extractor": processors.ctc}, {"orpheus": processors.ctc.tokenizer}):
        data = open_dataset(path, "valid", fields=["id"], **options)
        (batch,) = data.loader(VALID, buckets=1)
        data = pickle.loads(pickle.dumps(data))
        collated = data.collate([data[data.dataset.find_row(name)] for name in batch["id"]])
        assert collated.pop("id") == batch.pop("id")
        torch.testing.assert_close(collated, batch)


def test_the_processor_is_enough_and_the_datasets_batching_is_kept(path, processors, tmp_path):
    train, valid = open_dataset(path, "train", max_duration=1.3), open_dataset(path, "valid")
    given = {"processing_class": processors.ctc, "data_collator": valid.collate}
    # Each of these would change which clips transformers evaluates, or their order.
    arguments = {"train_sampling_strategy": "group_by_length", "dataloader_drop_last": True}
    model = small_wav2vec2()
    trainer = make_trainer(bucketed.Trainer, model, tmp_path, train, valid, given, **arguments)
    trainer.train()
    loader, expected = train.loader(feature_extractor=processors.ctc, seed=42), []
    for epoch in range(3):
        loader.set_epoch(epoch)
        expected += [unpadded(batch["labels"]) for batch in loader]
    assert [unpadded(batch["labels"]) for batch in trainer.seen] == expected
    for data in (valid, train.dataset):
        assert unpadded(trainer.predict(data).label_ids) == ctc_labels(processors.ctc, data)


def test_a_collator_of_the_users_own_is_used(path, processors, tmp_path):
    train = open_dataset(path, "train", feature_extractor=processors.ctc)
    given = {"data_collator": lambda examples: train.collate(examples[:1])}
    trainer = make_trainer(bucketed.Trainer, small_wav2vec2(), tmp_path, train, train, given)
    trainer.train()
    assert {len(batch["labels"]) for batch in trainer.seen} == {1}


def test_mistakes_are_named(path, processors, tmp_path):
    def train(library, data):
        make_trainer(library.Trainer, small_wav2vec2(), tmp_path, data).train()

    with pytest.raises(ValueError, match=r"no field that the model takes.*`feature_extractor`"):
        train(transformers, open_dataset(path, "train"))
    data = open_dataset(path, "train", feature_extractor=processors.ctc, max_duration=2)
    with pytest.raises(ValueError, match="`max_duration` would have no effect"):
        train(transformers, data)
    with pytest.raises(TypeError, match="makes its own loader"):
        bucketed.Trainer(small_wav2vec2(), make_arguments(tmp_path), None, data.loader()).train()
    with pytest.raises(TypeError, match="unknown option 'were'"):
        open_dataset(path, were={})


def make_arguments(folder):
    return transformers.TrainingArguments(folder, use_cpu=True)


def augmenting(path):
    return [{"noise": {"path": path, "probability": 1}}, "gain"]


@BOTH
def test_augment_differs_between_epochs_and_is_off_in_evaluation(
    library, path, processors, tmp_path
):
    options = {"feature_extractor": processors.whisper}
    train, valid = open_splits(path, augment=[*augmenting(path), "spec_augment"], **options)
    clean_train, clean_valid = open_splits(path, **options)
    arguments = {"num_train_epochs": 2, "save_strategy": "no"}
    trainer = make_trainer(library.Trainer, small_whisper(1), tmp_path, train, valid, **arguments)
    trainer.train()
    features = [clip for batch in trainer.seen for clip in batch["input_features"]]
    features += [example["input_features"].numpy() for example in clean_train]
    assert len({clip.tobytes() for clip in features}) == 3 * TRAIN
    assert trainer.evaluate()["eval_loss"] == trainer.evaluate(clean_valid)["eval_loss"]
    assert trainer.evaluate(train)["eval_loss"] == trainer.evaluate(clean_train)["eval_loss"]
    parts = (torch.utils.data.Subset(each, [0, 3]) for each in (train, clean_train))
    assert len({trainer.evaluate(part)["eval_loss"] for part in parts}) == 1


@BOTH
def test_held_out_clips_are_not_trained_on_unasked(library, path, processors, tmp_path):
    whole = open_dataset(path, feature_extractor=processors.ctc)
    arguments = {"max_steps": 1, "save_strategy": "no"}
    trainer = make_trainer(library.Trainer, small_wav2vec2(), tmp_path, whole, **arguments)
    assert len(trainer.predict(whole).label_ids) == TRAIN + VALID
    parts = torch.utils.data.Subset(whole, range(17)), torch.utils.data.ConcatDataset([whole])
    for data in (whole, *parts, whole.dataset):
        trainer.train_dataset = data
        with pytest.raises(ValueError, match="clips of the held-out split 'valid'"):
            trainer.train()
    trainer.train_dataset = open_dataset(path, feature_extractor=processors.ctc, training=True)
    assert trainer.train().global_step == 1


def test_a_spawned_worker_knows_what_the_trainer_reads_for(path, monkeypatch):
    train = open_dataset(path, "train", fields=["audio"], augment=["gain"])
    with monkeypatch.context() as spawning:
        spawning.setattr(trainer_phase, "get_spawning_popen", object)
        spawning.setattr(trainer_phase, "_find_phase", lambda: "evaluation")
        sent = pickle.dumps(train)
    assert np.array_equal(pickle.loads(sent)[0]["audio"], train.dataset[0]["audio"])
    assert not np.array_equal(train[0]["audio"], train.dataset[0]["audio"])


def test_clips_without_a_text_get_no_labels_unnoticed(project, processors, inline):
    project.recipe["steps"] = ["resample"]
    del project.rows[4:]
    for row in project.rows[1:]:
        row |= {"text": "", "lang": "en"}
    project.rows[0]["lang"] = "en"
    project.build()
    with pytest.warns(UserWarning, match="3 clips have no text"):
        open_dataset(project.output, feature_extractor=processors.whisper)
    silent = {"where": {"text": ""}, "feature_extractor": processors.whisper}
    assert "labels" not in open_dataset(project.output, **silent)[0]
    with pytest.raises(ValueError, match="no clip has one"):
        open_dataset(project.output, labels="text", **silent)


def train_ctc(library, path, processor, folder, checkpoint=None, options=None, **arguments):
    """Two epochs with augmentation, a checkpoint after each update, and evaluations between."""
    options = {"feature_extractor": processor, "augment": augmenting(path)} | (options or {})
    train, valid = open_splits(path, **options)
    settings = {
        "per_device_train_batch_size": 2,
        "gradient_accumulation_steps": 2,
        "num_train_epochs": 2,
        "save_steps": 1,
        "eval_strategy": "steps",
        "eval_steps": 3,
    }
    if checkpoint:
        settings["save_strategy"] = "no"
    model = small_wav2vec2()
    trainer = make_trainer(library.Trainer, model, folder, train, valid, **settings | arguments)
    trainer.train(checkpoint and str(folder / f"checkpoint-{checkpoint}"))
    trainer.accelerator.wait_for_everyone()
    return trainer.seen, [each.detach().numpy() for each in model.parameters()]


def assert_resumed(resumed, unbroken, batches_done):
    np.testing.assert_equal(resumed, (unbroken[0][batches_done:], unbroken[1]))


@BOTH
def test_resuming_gives_the_batches_and_weights_of_an_unbroken_run(
    library, path, processors, tmp_path
):
    run = library, path, processors.ctc, tmp_path
    unbroken = train_ctc(*run)
    # An epoch has 7 batches and 4 updates.
    for checkpoint, batches_done in ((4, 7), (6, 11)):
        assert_resumed(train_ctc(*run, checkpoint), unbroken, batches_done)
    if library is transformers:
        with pytest.raises(ValueError, match="its sampler differed"):
            train_ctc(bucketed, *run[1:], 6)


def test_resuming_takes_other_workers_but_not_other_batches(path, processors, tmp_path):
    run, sequential = (bucketed, path, processors.ctc, tmp_path), {"access": "sequential"}
    unbroken = train_ctc(*run, None, sequential, dataloader_num_workers=2, eval_strategy="no")
    assert_resumed(train_ctc(*run, 5, sequential), unbroken, 9)
    for cause, options, arguments in (
        ("seed", {}, {"seed": 1}),
        ("selection", {"where": {"label": [0, 1]}}, {}),
        ("batching", {"max_duration": 0.7}, {}),
        ("gradient_accumulation_steps", {}, {"gradient_accumulation_steps": 1}),
    ):
        with pytest.raises(ValueError, match=f"its {cause} differed.*ignore_data_skip"):
            train_ctc(*run, 5, sequential | options, **arguments)
    seen, _ = train_ctc(*run, 5, sequential, seed=1, ignore_data_skip=True)
    assert seen


def evaluate(library, path, processors, folder):
    """Return what a CTC model and Whisper predict for five clips, in batches of three and two."""
    outputs = []
    for kind, model, processor, size in (
        (library.Trainer, small_wav2vec2(), processors.ctc, 3),
        (library.Seq2SeqTrainer, small_whisper(seconds=1), processors.whisper, 2),
    ):
        valid = open_dataset(path, "valid", feature_extractor=processor)
        trainer = make_trainer(kind, model, folder, valid, per_device_eval_batch_size=size)
        outputs.append(trainer.predict(valid))
    return outputs


def one_process(folder, path, processors):
    results = {}
    for library in (transformers, bucketed):
        run = library, path, processors.ctc, folder / library.__name__
        results[library.__name__] = {
            "unbroken": train_ctc(*run),
            "resumed": train_ctc(*run, 3),
            "outputs": evaluate(library, path, processors, folder),
        }
    return results


@pytest.fixture(scope="module")
def ranks(path, processors, tmp_path_factory):
    return in_two_processes(one_process, tmp_path_factory.mktemp("ranks"), path, processors)


@BOTH
def test_two_processes_resume_within_an_epoch(library, ranks):
    first, second = (results[library.__name__] for results in ranks)
    for results in (first, second):
        assert_resumed(results["resumed"], results["unbroken"], 6)
    np.testing.assert_equal(first["resumed"][1], second["resumed"][1])


def test_two_processes_share_each_epoch_in_equal_steps(ranks, path, processors):
    first, second = (results[bucketed.__name__]["unbroken"][0] for results in ranks)
    assert len(first) == len(second) == 8
    epochs = [labels_in(first[:4] + second[:4]), labels_in(first[4:] + second[4:])]
    expected = sorted(ctc_labels(processors.ctc, open_dataset(path, "train")))
    assert list(map(sorted, epochs)) == [expected, expected]
    assert epochs[0] != epochs[1]


def loss_of(model, path, processor, size):
    """Return the mean over the clips of the loss of each one's batch."""
    valid = open_dataset(path, "valid", feature_extractor=processor)
    batches = torch.utils.data.DataLoader(valid, size, collate_fn=valid.collate)
    return sum(model.eval()(**each).loss.item() * len(each["labels"]) for each in batches) / VALID


def test_two_processes_evaluate_each_clip_once_and_in_order(ranks, path, processors, tmp_path):
    ctc_alone, whisper_alone = evaluate(transformers, path, processors, tmp_path)
    ctc_loss = loss_of(small_wav2vec2(), path, processors.ctc, 3)
    whisper_loss = loss_of(small_whisper(seconds=1), path, processors.whisper, 2)
    for results in ranks:
        ctc, whisper = results[bucketed.__name__]["outputs"]
        assert unpadded(ctc.label_ids) == unpadded(ctc_alone.label_ids)
        assert unpadded(whisper.label_ids) == unpadded(whisper_alone.label_ids)
        assert unpadded(whisper.predictions) == unpadded(whisper_alone.predictions)
        assert ctc.metrics["test_loss"] == pytest.approx(ctc_loss)
        assert whisper.metrics["test_loss"] == pytest.approx(whisper_loss)
        # The original Seq2SeqTrainer keeps the repeats, as the manual says.
        ctc, whisper = results["transformers"]["outputs"]
        assert (len(ctc.predictions), len(whisper.predictions)) == (VALID, 8)
