import librosa
import numpy as np
import pytest
import soundfile

from speechbuild import Audio, Drop, Recording
from speechbuild_audio.resample import Resample
from speechbuild_audio.trim import Trim
from tests.support import noise, speech

STEP = 1 / 32768


def resample(*recordings, **settings):
    return Resample(**settings).process_batch(list(recordings))


@pytest.mark.parametrize("channel", [None, 1])
def test_a_stereo_span_is_librosas(tmp_path, channel):
    file = tmp_path / "stereo.wav"
    soundfile.write(file, np.c_[noise(0, 2, 44100), noise(1, 2, 44100)], 44100, "PCM_24")
    (result,) = resample(Recording(file, 0.5, 1.25), channel=channel)
    expected, _ = librosa.load(file, sr=22050, mono=channel is None, offset=0.5, duration=1.25)
    expected = expected if channel is None else expected[channel]
    np.testing.assert_allclose(result["audio"].samples, expected, rtol=0, atol=STEP)
    assert result["gain"] == 1


def test_every_real_format_decodes_as_in_librosa(corpora):
    files = sorted((corpora / "formats").iterdir())
    assert {file.suffix for file in files} == {".mp3", ".opus", ".flac", ".wav"}
    for file, result in zip(files, resample(*map(Recording, files)), strict=True):
        expected = librosa.load(file, sr=22050)[0] * result["gain"]
        np.testing.assert_allclose(result["audio"].samples, expected, rtol=0, atol=STEP)


def test_overshoot_scales_the_clip_down(tmp_path):
    square = np.sign(np.sin(np.arange(8000) / 10)) * 0.999
    soundfile.write(tmp_path / "a.wav", square, 8000, "FLOAT")
    (result,) = resample(Recording(tmp_path / "a.wav"))
    plain = librosa.resample(square, orig_sr=8000, target_sr=22050)
    assert result["gain"] == pytest.approx(1 / np.abs(plain).max(), abs=2 * STEP)
    assert result["gain"] < 0.9
    np.testing.assert_allclose(result["audio"].samples, plain * result["gain"], rtol=0, atol=STEP)


@pytest.mark.parametrize("extension", ["flac", "mp3", "ogg"])
def test_a_span_does_not_depend_on_the_others_asked_for(tmp_path, extension):
    file = tmp_path / f"long.{extension}"
    soundfile.write(file, speech(2).samples, 22050)
    spans = [Recording(file, offset, 0.7) for offset in (0, 0.5, 2.1, 3)]
    for span, together in zip(spans, resample(*spans), strict=True):
        np.testing.assert_array_equal(together["audio"].samples, resample(span)[0]["audio"].samples)


def test_damage_in_a_long_file_costs_only_the_spans_that_it_touches(tmp_path):
    file = tmp_path / "long.flac"
    soundfile.write(file, noise(0, 30), 16000)
    data = bytearray(file.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 64] = bytes(64)
    file.write_bytes(data)
    results = resample(*(Recording(file, offset, 4) for offset in (1, 13, 25)))
    assert [isinstance(result, Drop) for result in results] == [False, True, False]


@pytest.mark.parametrize(
    ("name", "samples", "keep", "reason"),
    [
        ("a.wav", noise(0), 0, "empty"),
        ("a.wav", noise(0), 9000, "truncated"),
        ("a.flac", noise(0), 9000, "truncated"),
        ("a.wav", np.zeros(0), None, "empty"),
        ("a.wav", np.r_[noise(0), np.nan], None, "not_finite"),
    ],
)
def test_bad_audio_is_dropped_as_faulty(tmp_path, name, samples, keep, reason):
    file = tmp_path / name
    soundfile.write(file, samples, 16000, "FLOAT" if name.endswith("wav") else None)
    file.write_bytes(file.read_bytes()[:keep])
    (drop,) = resample(Recording(file))
    assert (drop.reason, drop.faulty) == (reason, True)
    assert str(tmp_path) not in drop.detail


def test_a_damaged_header_does_not_exhaust_memory(tmp_path):
    soundfile.write(tmp_path / "a.mp3", noise(0), 16000)
    data = (tmp_path / "a.mp3").read_bytes()
    count = data.index(b"Xing") + 8
    (tmp_path / "a.mp3").write_bytes(data[:count] + b"\x7f" + data[count + 1 :])
    soundfile.write(tmp_path / "b.wav", noise(0, 60), 1)
    endless, slow = resample(Recording(tmp_path / "a.mp3"), Recording(tmp_path / "b.wav"))
    assert endless["audio"].duration == pytest.approx(0.5, abs=0.1)
    assert slow.detail == "its header states a rate of 1 Hz"


def test_a_wav_from_a_pipe_is_not_taken_for_truncated(tmp_path):
    file = tmp_path / "a.wav"
    soundfile.write(file, noise(0), 16000, "PCM_16")
    data = file.read_bytes()
    file.write_bytes(data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:])
    assert resample(Recording(file))[0]["audio"].duration == 0.5


@pytest.mark.parametrize(
    "settings",
    [{}, {"top_db": 20}, {"top_db": 35, "ref": 1.0}, {"frame_length": 401, "hop_length": 160}],
)
def test_trim_cuts_where_librosa_does(settings):
    for number in range(12):
        padded = np.pad(speech(number).samples, 7000)
        padded += noise(number, len(padded), 1).astype(np.float32) / 2000
        expected, _ = librosa.effects.trim(padded, **settings)
        assert len(expected) < len(padded)
        trimmed = Trim(**settings).process(Audio(padded, 22050))["audio"]
        np.testing.assert_array_equal(trimmed.samples, expected)


def test_a_margin_keeps_silence_but_invents_none():
    audio = Audio(np.pad(noise(0), (9000, 0)), 16000)
    lengths = [Trim(margin=each).process(audio)["audio"].duration for each in (0, 0.1, 9)]
    assert lengths[1:] == [pytest.approx(lengths[0] + 0.1), audio.duration]
