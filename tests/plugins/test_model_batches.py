"""`align` and `ssl` in batches. The device "cpu:0" takes the path that a GPU takes."""

import numpy as np
import pytest
import torch
import transformers

from speechbuild import Audio
from speechbuild.testing.comparing import difference
from speechbuild_models.align import Align
from speechbuild_models.network import Network
from speechbuild_models.ssl import Ssl
from tests.support import Project, noise, save_seeded_wav2vec2, speech

# In no order. The shortest is one frame of the models that take a waveform.
CLIPS = [speech(at, 16000).samples[:size] for at, size in ((5, 9001), (3, 20000), (7, 719))]
WAVEFORM = {"conv_dim": [8] * 7, "num_conv_pos_embeddings": 16}
STABLE = WAVEFORM | {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
TOGETHER = {
    "wav2vec2-base": ("Wav2Vec2", WAVEFORM),
    "xls-r and mms": ("Wav2Vec2", STABLE | {"adapter_attn_dim": 4}),
    "hubert-base": ("Hubert", WAVEFORM | {"conv_pos_batch_norm": True}),
    "hubert-large": ("Hubert", STABLE),
    "wavlm-base": ("WavLM", WAVEFORM),
    "wavlm-large": ("WavLM", STABLE),
    "unispeech": ("UniSpeech", WAVEFORM),
    "unispeech-sat": ("UniSpeechSat", WAVEFORM),
    "data2vec": ("Data2VecAudio", WAVEFORM | {"num_conv_pos_embeddings": 3}),
    "conformer": ("Wav2Vec2Conformer", WAVEFORM),
    "rotary conformer": ("Wav2Vec2Conformer", WAVEFORM | {"position_embeddings_type": "rotary"}),
    "w2v-bert": ("Wav2Vec2Bert", {}),
}
APART = {
    "sew": ("SEW", {"conv_dim": [8] * 13, "num_conv_pos_embeddings": 16}),
    "an adapter": ("Wav2Vec2", WAVEFORM | {"add_adapter": True}),
}


def save_seeded(folder, family, settings):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "vocab_size": 6}
    config = getattr(transformers, f"{family}Config")(
        **sizes, num_hidden_layers=2, num_attention_heads=2, **settings
    )
    torch.manual_seed(0)
    model = getattr(transformers, f"{family}ForCTC")(config).eval().requires_grad_(False)
    # Biases start at zero, where they would leave the padding at zero too.
    for weights in model.parameters():
        weights += torch.randn(weights.shape) / 5
    if family == "Wav2Vec2Bert":
        extractor = transformers.SeamlessM4TFeatureExtractor()
    else:
        has_mask = settings.get("feat_extract_norm") == "layer"
        extractor = transformers.Wav2Vec2FeatureExtractor(return_attention_mask=has_mask)
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    return model, extractor


def passes_of(network):
    """A list that gains the number of clips in each pass through the model."""
    sizes = []
    network._model.register_forward_hook(lambda _, __, output: sizes.append(len(output[0])))
    return sizes


@pytest.mark.filterwarnings("ignore:Support for mismatched key_padding_mask")
@pytest.mark.parametrize("name", TOGETHER | APART)
def test_each_encoder_gives_a_clip_in_a_batch_the_frames_that_it_has_alone(tmp_path, name, device):
    model, extractor = save_seeded(tmp_path, *(TOGETHER | APART)[name])
    clips = CLIPS if name in TOGETHER else CLIPS[:2]
    network = Network(tmp_path, "ForCTC", f"{device}:0")
    passes = passes_of(network)
    batch = list(network.encode(clips, layer=1))
    assert passes == ([3] if name in TOGETHER else [1, 1])
    for clip, frames in zip(clips, batch, strict=True):
        inputs = extractor(clip, sampling_rate=16000, return_tensors="pt")
        alone = model(**inputs, output_hidden_states=True)
        expected = alone.logits[0], alone.hidden_states[1][0]
        torch.testing.assert_close(tuple(frames), expected, rtol=0, atol=1e-4, check_device=False)


@pytest.mark.parametrize("name", ["wav2vec2-base", "hubert-base", "data2vec", "conformer"])
def test_those_clips_do_show_that_a_mask_is_not_enough(tmp_path, name):
    model, extractor = save_seeded(tmp_path, *TOGETHER[name])
    options = {"sampling_rate": 16000, "return_tensors": "pt", "return_attention_mask": True}
    [alone] = model(**extractor(CLIPS[0], **options)).logits
    padded = model(**extractor(CLIPS, padding=True, **options)).logits[0, : len(alone)]
    assert (padded - alone).abs().max() > 0.01


def together_and_alone(step, device, **fields):
    """The outcomes of one batch, and those of its clips one at a time."""
    step = step.prepare(None).prepare_beside({})
    step.setup(device)
    passes = passes_of(step._network)
    together = list(step.process_batch(**fields))
    sizes, alone = passes.copy(), []
    for at in range(len(together)):
        alone += step.process_batch(**{name: [values[at]] for name, values in fields.items()})
    return together, alone, sizes


def test_align_gives_a_batch_of_real_speech_the_results_of_its_clips_alone(device):
    whole = speech(9)
    audio = [whole, whole, Audio(whole.samples[:14000], 22050), Audio(noise(0, 0.1), 16000)]
    text = ["Who moved the blue jug?", "Кто там?", "Who moved", "far too many letters"]
    tokens, nothing = [np.zeros(len(each), np.int32) for each in text], [None] * len(text)
    fields = {"text_tokens": tokens, "text_offsets": nothing, "word_spans": nothing}
    together, alone, passes = together_and_alone(
        Align(words=True), f"{device}:0", audio=audio, text=text, **fields
    )
    assert passes == [3]
    assert [len(each["words"] or ()) for each in together] == [5, 0, 2, 0]
    assert difference(together, alone, Align.batch_tolerance) is None


def test_ssl_gives_a_batch_of_real_speech_the_results_of_its_clips_alone(device):
    audio = [Audio(clip, 16000) for clip in CLIPS]
    step = Ssl(kind="embedding_and_probs", merge_repeats=True)
    together, alone, passes = together_and_alone(step, f"{device}:0", audio=audio)
    assert passes == [3]
    assert difference(together, alone, step.batch_tolerance) is None


def test_on_the_cpu_a_batch_changes_no_bit(tmp_path):
    save_seeded_wav2vec2(tmp_path, "Model")
    audio = [Audio(clip, 16000) for clip in CLIPS]
    together, alone, passes = together_and_alone(Ssl(model=tmp_path), "cpu", audio=audio)
    assert passes == [1, 1, 1]
    assert difference(together, alone) is None


def test_a_clip_that_is_dropped_takes_none_of_its_batch_along(tmp_path, inline, device):
    save_seeded_wav2vec2(tmp_path / "model", "Model")
    project = Project(tmp_path, clips=1)
    # Spans of one recording, which share a batch.
    project.rows = [
        project.rows[0] | {"id": str(each), "duration": each, "offset": 0}
        for each in (0.01, 0.2, 0.3, 0.45)
    ]
    project.recipe["steps"][1:] = [{"ssl": {"model": "model", "max_duration": 0.4}}]
    summary = project.build(device=device)
    assert (summary["drops"], summary["warnings"]) == ({"too_long": 1, "too_short": 1}, [])
    assert set(project.samples()) == {"0.2", "0.3"}
