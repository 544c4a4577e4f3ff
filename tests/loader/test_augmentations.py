"""The built-in augmentations, measured on the batches that they give."""

import tracemalloc

import numpy as np
import pytest
import soundfile
from scipy import signal

from speechbuild import open_dataset
from tests.support import noise

RATE = 8000


def pairs(data, name, size=53, **settings):
    """Each clip's clean and augmented samples."""
    augment = [{name: {"probability": 1} | settings}]
    batch = next(iter(data.loader(size, fields=["audio", "clean_audio"], augment=augment)))
    rows = zip(batch["clean_audio"], batch["audio"], batch["audio_lens"], strict=True)
    return [(clean[:end].double().numpy(), own[:end].double().numpy()) for clean, own, end in rows]


def ratio_db(clean, noisy):
    return 10 * np.log10(np.var(clean) / np.mean((noisy - clean) ** 2))


def tone(hertz, seconds, rate):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def strongest_hertz(samples):
    return np.abs(np.fft.rfft(samples, RATE)).argmax()


def room(seed, delay=40):
    response = noise(seed, 0.2, RATE) * np.geomspace(1, 1e-3, 1600)
    response[: delay + 1] = 0
    response[delay] = 0.9
    return response


@pytest.mark.parametrize("seconds", [0.05, 5])
def test_noise_covers_the_clip_at_the_ratio_that_was_asked_for(train, tmp_path, seconds):
    soundfile.write(tmp_path / "offset.wav", noise(0, seconds, 44100) + 0.5, 44100)
    for clean, noisy in pairs(train, "noise", path=tmp_path, snr_db=7):
        assert ratio_db(clean, noisy) == pytest.approx(7, abs=1e-3)
        assert ratio_db(clean[-400:], noisy[-400:]) == pytest.approx(7, abs=2)


def test_ratios_fill_their_range_and_some_clips_stay_clean(train, tmp_path):
    soundfile.write(tmp_path / "noise.wav", noise(0, 3), 16000)
    clips = pairs(train, "noise", path=tmp_path, snr_db=[5, 25], probability=0.7)
    ratios = [ratio_db(*pair) for pair in clips if not np.array_equal(*pair)]
    assert 28 < len(ratios) < 46
    assert 5 <= min(ratios) < 8 < 22 < max(ratios) <= 25


def test_loud_results_are_turned_down_and_not_clipped(train, tmp_path):
    for clean, loud in pairs(train, "gain", db=30):
        np.testing.assert_allclose(loud, clean / np.abs(clean).max(), atol=1e-6)
    soundfile.write(tmp_path / "hum.wav", tone(3000, 2, RATE), RATE)
    for _, noisy in pairs(train, "noise", path=tmp_path, snr_db=-20):
        assert np.abs(noisy).max() == 1
        frequencies, power = signal.periodogram(noisy, RATE, "hann")
        hum = power[np.abs(frequencies - 3000) < 50].sum()
        assert 10 * np.log10((power.sum() - hum) / hum) == pytest.approx(-20, abs=0.1)


def write_aac(path, samples, rate):
    import av

    with av.open(path, "w") as container:
        stream = container.add_stream("aac", rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "fltp", "mono")
        frame.sample_rate = rate
        container.mux([*stream.encode(frame), *stream.encode(None)])


def test_a_folder_gives_every_sound_that_it_has_and_skips_the_rest(train, tmp_path, capfd):
    deep = tmp_path / "free sound [é]"
    deep.mkdir()
    (deep / "loop").symlink_to(tmp_path)
    opposite = np.stack([tone(1000, 2, 48000), -tone(1000, 2, 48000)], axis=1)
    soundfile.write(deep / "stereo.WAV", opposite, 48000)
    soundfile.write(tmp_path / "a.mp3", tone(1500, 4, 16000) + noise(0, 4) / 3, 16000)
    soundfile.write(tmp_path / "pause.flac", np.pad(tone(2000, 2, 16000), (0, 32000)), 16000)
    write_aac(tmp_path / "phone.m4a", tone(2500, 2, 22050), 22050)
    soundfile.write(tmp_path / ".hidden.wav", tone(3000, 2, RATE), RATE)
    soundfile.write(tmp_path / "silent.wav", np.zeros(RATE), RATE)
    soundfile.write(tmp_path / "nan.wav", np.full(RATE, np.nan), RATE, "FLOAT")
    soundfile.write(tmp_path / "empty.wav", [], RATE)
    (tmp_path / "broken.wav").write_text("<html>Not found</html>")
    (tmp_path / "LICENSE").write_text("CC BY")
    with pytest.warns(UserWarning, match="skipping") as caught:
        clips = pairs(train, "noise", path=tmp_path, snr_db=10)
    messages = " ".join(str(each.message) for each in caught)
    assert all(part in messages for part in ("2 of the files", "broken.wav", "nan.wav"))
    heard = {round(strongest_hertz(noisy - clean), -2) for clean, noisy in clips}
    assert heard == {1000, 1500, 2000, 2500}
    assert "mpg123" not in capfd.readouterr().err
    assert [ratio_db(*pair) for pair in clips] == pytest.approx([10] * 53, abs=1e-3)


@pytest.mark.parametrize("extension", ["wav", "flac", "mp3"])
def test_a_recording_is_heard_throughout(train, tmp_path, extension):
    samples = np.concatenate([tone(hertz, 4, RATE) for hertz in (1000, 2000, 3000)])
    soundfile.write(tmp_path / f"long.{extension}", samples, RATE)
    clips = pairs(train, "noise", path=tmp_path)
    assert {round(strongest_hertz(own - clean), -2) for clean, own in clips} == {1000, 2000, 3000}


def test_a_long_recording_is_never_held_whole(train, tmp_path):
    soundfile.write(tmp_path / "long.wav", np.resize(np.int16([9, -9]), 600 * RATE), RATE)
    augment = [{"noise": {"path": tmp_path, "probability": 1}}]
    next(iter(train.loader(2, fields=[], augment=augment)))
    tracemalloc.start()
    next(iter(train.loader(2, fields=[], augment=augment)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < (tmp_path / "long.wav").stat().st_size / 4


def test_a_dataset_gives_neither_held_out_clips_nor_the_clip_itself(corpus):
    # Each clip of the corpus is a tone of its own pitch, and `valid` has the clips from 53 on.
    own = open_dataset(corpus.output, "train", where={"id": "audio/clip0"})
    chosen = [f"audio/clip{number}" for number in (0, 20, 53, 54, 55, 56, 57)]
    others = open_dataset(corpus.output, where={"id": chosen})
    augment = [{"noise": {"path": others, "probability": 1}}]
    loader = own.loader(1, fields=["audio", "clean_audio"], augment=augment)
    for epoch in range(20):
        loader.set_epoch(epoch)
        (batch,) = loader
        added = (batch["audio"] - batch["clean_audio"])[0].numpy()
        assert strongest_hertz(added) == pytest.approx(0.15 * RATE / 2 / np.pi, abs=10)
    assert ratio_db(*pairs(own, "noise", path=corpus.output, snr_db=9)[0]) == pytest.approx(9)
    with pytest.raises(ValueError, match="all held out"):
        pairs(own, "noise", path=open_dataset(corpus.output, "valid"))


def test_reverberation_is_the_convolution_at_the_clips_level_and_time(train, tmp_path):
    response = room(0)
    response[200] = 1
    soundfile.write(tmp_path / "inverted.wav", -response / 50, RATE, "FLOAT")
    for clean, wet in pairs(train, "reverb", path=tmp_path):
        expected = signal.lfilter(response, 1, np.pad(clean, (0, 40)))[40:]
        expected *= min(clean.std() / expected.std(), 1 / np.abs(expected).max())
        np.testing.assert_allclose(wet, expected, atol=1e-5)


def test_a_delay_at_another_rate_moves_nothing(train, tmp_path):
    delay = np.zeros((4800, 2))
    delay[1200, 0] = delay[2400, 1] = 0.5
    soundfile.write(tmp_path / "delay.wav", delay, 48000)
    for clean, wet in pairs(train, "reverb", path=tmp_path):
        assert ratio_db(clean, wet) > 30


def test_noise_among_responses_is_skipped(train, tmp_path):
    soundfile.write(tmp_path / "room.wav", np.pad(room(0), (0, 2 * RATE)), RATE)
    expected = pairs(train, "reverb", 9, path=tmp_path)
    for number in range(4):
        soundfile.write(tmp_path / f"noise{number}.wav", noise(number, 2), 16000)
        knocks = np.concatenate([room(1), np.zeros(RATE // 2), room(2) / 2, np.zeros(RATE)])
        soundfile.write(tmp_path / f"noise{number + 4}.wav", knocks, RATE)
    with pytest.warns(UserWarning, match=r"noise\d.wav, which is silent or does not die away"):
        found = pairs(train, "reverb", 9, path=tmp_path)
    assert all(map(np.array_equal, found, expected))


@pytest.mark.filterwarnings("ignore:.*skipping")
@pytest.mark.parametrize(
    ("name", "file", "message"),
    [
        ("noise", "absent", "absent' does not exist"),
        ("noise", "empty", "has no audio that can be read"),
        ("noise", "export", "may have held-out clips"),
        ("noise", "silent.wav", "has only silence"),
        ("reverb", "silent.wav", "has no impulse response"),
    ],
)
def test_a_place_without_sounds_is_refused_at_once(train, tmp_path, name, file, message):
    for folder in ("empty", "export"):
        (tmp_path / folder).mkdir()
    (tmp_path / "export/.speechbuild-export.json").touch()
    soundfile.write(tmp_path / "silent.wav", np.zeros(9), RATE)
    with pytest.raises(ValueError, match=message):
        train.loader(2, augment=[{name: {"path": tmp_path / file}}])


@pytest.mark.parametrize(("field", "time_axis"), [("fbank", 0), ("log_mel", 1)])
def test_spec_augment_hides_whole_bands_and_stretches_of_the_clip_alone(train, field, time_axis):
    masks = {"frequency_masks": 1, "frequency_width": 0.5, "time_masks": 2, "time_width": 0.2}
    fields = [field, f"clean_{field}"]
    (batch,) = train.loader(53, fields=fields, augment=[{"spec_augment": masks}])
    own, clean = (np.moveaxis(batch[name].numpy(), 1 + time_axis, 1) for name in fields)
    band_shares, stretch_shares = [], []
    for masked, stored, frames in zip(own, clean, batch[f"{field}_lens"], strict=True):
        assert np.array_equal(masked[frames:], stored[frames:])
        hidden = masked[:frames] != stored[:frames]
        assert masked[:frames][hidden] == pytest.approx(stored[:frames].mean(), rel=1e-5)
        bands, stretches = hidden.all(axis=0), hidden.all(axis=1)
        assert np.array_equal(hidden, bands | stretches[:, None])
        band_shares.append(bands.mean())
        stretch_shares.append(stretches.mean())
    assert (min(band_shares), max(band_shares)) == (0, 0.5)
    assert 0.3 < max(stretch_shares) <= 0.4
