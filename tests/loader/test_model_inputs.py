"""A Hugging Face model's inputs and labels, against its own processor."""

import numpy as np
import pytest
import soundfile
import torch
import transformers

import speechbuild
from tests.inline import builds_inline
from tests.support import Project, noise

WHISPER, WAV2VEC2 = "openai/whisper-tiny", "facebook/wav2vec2-base-960h"
#: Each clip's `lang`, and Whisper's code for it.
LANGS = [("fra", "fr"), ("en-US", "en"), ("German", "de"), ("cmn_hans_cn", "zh"), ("nb_NO", "no")]
TEXT = "It\N{RIGHT SINGLE QUOTATION MARK}s a well-known jug, Ann."


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("models"), clips=0)
    for at, lang in enumerate([*(lang for lang, _ in LANGS), None, "tlh", "yue"]):
        project.add(f"c{at}", noise(at, 0.2 + at / 50), id=str(at), lang=lang, text=TEXT)
    with builds_inline():
        project.build()
    return project


def batch_of(project, ids, given, **options):
    data = speechbuild.open_dataset(project.output, where={"id": list(map(str, ids))})
    loader = data.loader(len(ids), fields=[], feature_extractor=given, **options)
    (batch,) = loader
    return batch


def labels_of(project, ids, given, **options):
    batch = batch_of(project, ids, given, **options)
    return [row.tolist() for _, row in sorted(zip(batch["id"], batch["labels"], strict=True))]


def whispers_own(tokenizer, language=None, task=None):
    """Return what the tokenizer gives the text after the start token."""
    tokenizer.set_prefix_tokens(language, task)
    start, *labels = tokenizer(TEXT).input_ids
    assert tokenizer.decode(start) == "<|startoftranscript|>"
    return labels


def test_whisper_by_name_gets_each_samples_language_and_no_start_token(project):
    tokenizer = transformers.AutoTokenizer.from_pretrained(WHISPER)
    expected = [whispers_own(tokenizer, code, "transcribe") for _, code in LANGS]
    with pytest.warns(UserWarning, match="say English for samples without a `lang`"):
        assert labels_of(project, range(6), WHISPER) == [*expected, expected[1]]


def test_a_processors_language_stands_in_and_the_processor_is_not_changed(project):
    processor = transformers.AutoProcessor.from_pretrained(WHISPER)
    for at, lang in ((6, "tlh"), (7, "yue")):
        with pytest.raises(ValueError, match=f"this Whisper has no language '{lang}'"):
            speechbuild.open_dataset(project.output, where={"id": str(at)}).loader(
                1, feature_extractor=processor
            )
    spanish = whispers_own(processor.tokenizer, "spanish", "translate")
    with pytest.warns(UserWarning, match="no language 'tlh', so .* say the processor's, 'spanish'"):
        labels = labels_of(project, [0, 5, 6], processor)
    assert processor.tokenizer(TEXT).input_ids[1:] == spanish
    assert labels == [whispers_own(processor.tokenizer, "fr"), spanish, spanish]


def test_english_only_whisper_gets_no_language_or_task(project):
    try:
        processor = transformers.AutoProcessor.from_pretrained(f"{WHISPER}.en")
    except OSError:
        pytest.skip(f"{WHISPER}.en cannot be downloaded")
    with pytest.warns(UserWarning, match="English alone, and some samples' `lang` is 'tlh'"):
        assert labels_of(project, [1, 6], processor) == [whispers_own(processor.tokenizer)] * 2


def test_whispers_bare_extractor_gets_the_datasets_tokens_only_when_asked(project):
    extractor = transformers.WhisperFeatureExtractor()
    with pytest.warns(UserWarning, match="there are no `labels`"):
        assert batch_of(project, [0], extractor).keys() == {"id", "input_features"}
    stored = project.samples()["0"]["text_tokens"].tolist()
    assert labels_of(project, [0], extractor, labels="text_tokens") == [stored]


def test_a_ctc_model_gets_the_text_as_its_vocabulary_spells_it(project, tmp_path):
    processor = transformers.AutoProcessor.from_pretrained(WAV2VEC2)
    processor.save_pretrained(tmp_path / "whole")
    expected = processor.tokenizer("IT'S A WELL KNOWN JUG ANN").input_ids
    for given in (WAV2VEC2, tmp_path / "whole", processor):
        assert labels_of(project, [0], given) == [expected]
    processor.feature_extractor.save_pretrained(tmp_path / "encoder")
    stored = project.samples()["0"]["text_tokens"].tolist()
    assert labels_of(project, [0], tmp_path / "encoder") == [stored]


@pytest.mark.parametrize("masks", [False, True])
def test_the_extractor_says_whether_there_is_a_mask_and_padding_changes_no_value(project, masks):
    extractor = transformers.Wav2Vec2FeatureExtractor(return_attention_mask=masks)
    batch, samples = batch_of(project, range(8), extractor, buckets=1), project.samples()
    assert ("attention_mask" in batch) == masks
    for name, values in zip(batch["id"], batch["input_values"], strict=True):
        (alone,) = extractor(samples[name]["audio"], sampling_rate=16000).input_values
        np.testing.assert_allclose(values[: len(alone)], alone, atol=1e-5)
        assert not values[len(alone) :].any()


def test_whisper_finds_the_labels_of_real_speech_likely(corpora, tmp_path, inline):
    project = Project(tmp_path, clips=0)
    row = (corpora / "ljspeech/metadata.csv").read_text().splitlines()[0].split("|")
    project.add(
        "lj", *soundfile.read(corpora / f"ljspeech/wavs/{row[0]}.wav"), text=row[2], lang="en"
    )
    project.build()
    (batch,) = project.open().loader(1, fields=[], feature_extractor=WHISPER)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)
    with torch.no_grad():
        assert model(input_features=batch["input_features"], labels=batch["labels"]).loss < 1
