"""Every format that `resample` reads, whole and damaged."""

import io
import re
import tracemalloc
import warnings
from pathlib import Path

import av
import numpy as np
import pytest
import scipy.io.wavfile
import scipy.signal
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from speechbuild import Drop, Recording
from speechbuild.decoding.ffmpeg import FFmpeg
from speechbuild_audio.resample import Resample
from tests.common.encoding import encode
from tests.support import noise, speech

RATE = 48000
VOICE = speech(2, RATE).samples[: 3 * RATE] * 0.8
STEREO = np.c_[VOICE, VOICE[::-1]]


def by_soundfile(subtype, format=None):
    return lambda path, samples=STEREO: soundfile.write(path, samples, RATE, subtype, format=format)


def by_ffmpeg(codec, **options):
    return lambda path, samples=STEREO: encode(path, codec, [samples], RATE, **options)


#: How each is written, and the least signal-to-noise ratio that its coding leaves, in dB.
FORMATS = {
    "u8.wav": (by_soundfile("PCM_U8"), 20),
    "16.wav": (by_soundfile("PCM_16"), 70),
    "24.wav": (by_soundfile("PCM_24"), 110),
    "32.wav": (by_soundfile("PCM_32"), 110),
    "float.wav": (by_soundfile("FLOAT"), 110),
    "ulaw.wav": (by_soundfile("ULAW"), 30),
    "a.rf64": (by_soundfile("PCM_16"), 70),
    "a.w64": (by_soundfile("PCM_16"), 70),
    "a.au": (by_soundfile("PCM_16"), 70),
    "a.flac": (by_soundfile("PCM_16"), 70),
    "a.sph": (by_soundfile("PCM_16", "NIST"), 70),
    "a.ogg": (by_soundfile("VORBIS"), 12),
    "a.opus": (by_soundfile("OPUS", "OGG"), 12),
    "a.mp3": (by_soundfile("MPEG_LAYER_III"), 12),
    "tagged.mp3": (by_ffmpeg("libmp3lame"), 12),
    "a.m4a": (by_ffmpeg("aac"), 12),
    "streamable.m4a": (by_ffmpeg("aac", movflags="faststart"), 12),
    "lossless.m4a": (by_ffmpeg("alac"), 70),
    "a.webm": (by_ffmpeg("libopus"), 12),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    for name, (write, _) in FORMATS.items():
        write(folder / name)
    return folder


def decode(*recordings, **settings):
    results = Resample(sample_rate=RATE, **settings).process_batch(list(recordings))
    return [each if isinstance(each, Drop) else each["audio"].samples for each in results]


def held(data, *span):
    return Recording("unused", *span, _opener=lambda: io.BytesIO(data))


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_back_what_was_written_in_its_place(files, name):
    whole, right = decode(Recording(files / name), Recording(files / name, 1, 1.5, channel=1))
    # AAC pads its last frame.
    assert 0 <= len(whole) - len(STEREO) <= 1024 * name.endswith("m4a")
    for actual, expected in (
        (whole[: len(STEREO)], STEREO.mean(axis=1)),
        (right, STEREO[RATE : RATE * 5 // 2, 1]),
    ):
        error = np.square(actual - expected).sum() + 1e-20
        assert 10 * np.log10(np.square(expected).sum() / error) > FORMATS[name][1]


@pytest.mark.parametrize("name", ["a.flac", "a.opus", "a.mp3", "a.m4a", "a.webm"])
def test_spans_in_any_order_are_slices_of_the_whole(files, name):
    (whole,) = decode(Recording(files / name))
    spans = [(0, 2.5), (0.5, 0.25), (1.375, 1.5), (2.75, 0.125), (1, 1)]
    results = decode(*(Recording(files / name, *span) for span in spans))
    for (offset, duration), samples in zip(spans, results, strict=True):
        expected = whole[round(offset * RATE) : round((offset + duration) * RATE)]
        np.testing.assert_array_equal(samples, expected)


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_that_was_cut_short_is_dropped_as_truncated(files, name):
    data = (files / name).read_bytes()
    for share in (0.5, 0.9):
        (drop,) = decode(held(data[: int(len(data) * share)]))
        assert (drop.reason, drop.faulty) == ("truncated", True)


@pytest.mark.parametrize("name", ["16.wav", "a.flac", "a.mp3", "streamable.m4a", "a.webm"])
def test_the_spans_before_a_cut_are_kept(files, name):
    data = (files / name).read_bytes()
    early, late = decode(*(held(data[: len(data) * 2 // 3], offset, 0.5) for offset in (0.2, 2.4)))
    np.testing.assert_array_equal(early, decode(held(data, 0.2, 0.5))[0])
    assert late.reason == "truncated"


def test_what_decodes_counts_where_a_header_understates_it(files, tmp_path):
    def seconds(data):
        return len(decode(held(data))[0]) / RATE

    wav, flac, mp3, ogg = (
        (files / name).read_bytes() for name in ("16.wav", "a.flac", "a.mp3", "a.ogg")
    )
    assert seconds(wav[:40] + bytes(4) + wav[44:]) == 3
    assert seconds(flac[:22] + bytes(4) + flac[26:]) == 3
    assert seconds(mp3 + mp3) == pytest.approx(6, abs=0.1)
    by_soundfile("VORBIS")(tmp_path / "second.ogg")
    assert seconds(ogg + (tmp_path / "second.ogg").read_bytes()) == pytest.approx(6, abs=0.1)
    # Without a Xing header the first frames' bit rate is all that a guess has to go on.
    by_soundfile("MPEG_LAYER_III")(tmp_path / "a.mp3", np.r_[noise(0, 0.5, RATE), VOICE / 1000])
    variable = (tmp_path / "a.mp3").read_bytes().replace(b"Xing", bytes(4))
    assert soundfile.info(io.BytesIO(variable)).duration != pytest.approx(3.5, abs=0.5)
    assert seconds(variable) == pytest.approx(3.5, abs=0.1)


def test_tags_after_the_audio_are_no_damage(files):
    for name in ("a.mp3", "a.ogg"):
        data = (files / name).read_bytes()
        assert len(decode(held(data + b"TAG" + bytes(125)))[0]) == pytest.approx(3 * RATE, abs=1200)


def test_junk_at_the_end_of_an_mp3_is_a_loss_only_in_the_place_of_audio(files):
    data, picture = (files / "tagged.mp3").read_bytes(), np.random.default_rng(0).bytes(50_000)
    for ending in (bytes(8000), picture, b"APETAGEX" + bytes(24) + picture):
        assert len(decode(held(data + ending))[0]) == pytest.approx(3 * RATE, abs=2400)
    assert decode(held(data[:-8000] + bytes(8000)))[0].reason == "unreadable_audio"


def test_a_playlist_is_not_followed(files, tmp_path, monkeypatch):
    monkeypatch.chdir(files)
    (tmp_path / "a.mp3").write_text("ffconcat version 1.0\nfile 16.wav\n")
    assert decode(Recording(tmp_path / "a.mp3"))[0].reason == "unreadable_audio"


@pytest.mark.parametrize("name", ["16.wav", "a.ogg", "a.mp3", "a.webm"])
def test_a_clip_over_the_limit_is_dropped_undecoded_and_its_spans_are_not(files, name, monkeypatch):
    assert len(decode(Recording(files / name, 0.5, 2), max_duration=2)[0]) == 2 * RATE
    monkeypatch.setattr(soundfile.SoundFile, "read", None)
    monkeypatch.setattr(FFmpeg, "decode", None)
    (drop,) = decode(Recording(files / name), max_duration=2)
    assert (drop.reason, drop.faulty) == ("too_long", False)


def test_the_spans_of_a_long_recording_are_never_all_in_memory(project, inline):
    minutes = (np.tile(VOICE[::6, None], (20, 1)) for _ in range(5))
    encode(project.folder / "long.mp3", "libmp3lame", minutes, 8000)
    project.recipe["steps"] = [{"resample": {"sample_rate": 48000}}]
    project.build()
    project.rows = [
        {"audio_filepath": "long.mp3", "offset": at, "duration": 3} for at in range(0, 297, 3)
    ]
    tracemalloc.start()
    try:
        assert project.build(accept_changes=True)["kept"] == 99
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 300 * 8000 * 4


def test_a_disks_error_under_ffmpeg_is_not_taken_for_bad_audio(files):
    class Failing(io.BytesIO):
        def read(self, size):
            if size > 2000 and self.tell() > 0:
                raise OSError(5, "Input/output error")
            return super().read(min(size, 5000))

    data = (files / "a.mp3").read_bytes()
    with pytest.raises(OSError, match="Input/output"):
        decode(Recording("unused", _opener=lambda: Failing(data)))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    name=st.sampled_from(list(FORMATS)),
    edits=st.lists(st.tuples(st.integers(0, 900) | st.integers(-900, 9000), st.binary(max_size=6))),
    keep=st.none() | st.integers(0, 5000),
)
def test_any_damage_gives_finite_audio_or_a_drop(files, name, edits, keep):
    data = bytearray((files / name).read_bytes())
    for at, junk in edits:
        data[at : at + len(junk) or None] = junk
    (result,) = decode(held(bytes(data[:keep])), max_duration=60)
    assert isinstance(result, Drop) or (len(result) and np.isfinite(result).all())


@pytest.mark.parametrize(
    "junk", [bytes(6000), np.random.default_rng(0).bytes(6000)], ids=["0", "?"]
)
@pytest.mark.parametrize("name", ["a.ogg", "a.opus", "a.mp3", "a.m4a", "a.webm"])
def test_lost_audio_never_shifts_the_spans_after_it(tmp_path, name, junk):
    FORMATS[name][0](tmp_path / name, np.tile(STEREO, (5, 1)))
    data = (tmp_path / name).read_bytes()
    damaged = data[: len(data) // 2] + junk + data[len(data) // 2 + len(junk) :]
    whole, early, late = decode(held(damaged), held(damaged, 1, 1), held(damaged, 12, 1))
    np.testing.assert_array_equal(early, decode(held(data, 1, 1))[0])
    assert whole.reason == late.reason == "unreadable_audio"


def id3(size, flags=0):
    length = bytes(size >> shift & 127 for shift in (21, 14, 7, 0))
    return b"ID3\4\0" + bytes([flags]) + length + bytes(size + 10 * bool(flags))


@pytest.mark.parametrize("name", ["16.wav", "a.flac", "a.ogg", "a.m4a", "a.webm"])
def test_id3_tags_before_any_format_change_nothing(files, name):
    data = (files / name).read_bytes()
    tags = id3(300, flags=0x10) + id3(70_000)
    tagged, plain, cut = (
        decode(held(each))[0] for each in (tags + data, data, tags + data[: len(data) // 2])
    )
    np.testing.assert_array_equal(tagged, plain)
    assert cut.reason == "truncated"


def test_a_data_size_that_counts_the_header_is_no_truncation(files):
    data = (files / "float.wav").read_bytes()
    at = data.index(b"data") + 4
    present = len(data) - at - 4

    def stating(size):
        return decode(held(data[:at] + size.to_bytes(4, "little") + data[at + 4 :]))[0]

    for size in (present + 36, present + 44, len(data) - 8, len(data)):
        np.testing.assert_array_equal(stating(size), STEREO.mean(axis=1))
    assert stating(present + 1000).reason == "truncated"


@pytest.mark.parametrize("channels", [1, 3, 9])
def test_a_wav_of_64_bit_integers_is_read(channels):
    samples = VOICE[:, None] * np.linspace(0.2, 1, channels)
    scipy.io.wavfile.write(file := io.BytesIO(), RATE, (samples * 2.0**63).astype(np.int64))
    data = file.getvalue()
    np.testing.assert_allclose(decode(held(data))[0], samples.mean(axis=1), atol=1e-6)
    assert decode(held(data[: len(data) // 2]))[0].reason == "truncated"


def test_scipys_odd_wavs_give_scipys_samples_or_a_drop():
    paths = sorted(Path(scipy.io.__file__).parent.glob("tests/data/*.wav"))
    dropped = []
    for path in paths:
        rate = int(re.search(r"(\d+)Hz", path.name)[1])
        (result,) = Resample(sample_rate=rate, channel=0).process_batch([Recording(path)])
        if isinstance(result, Drop):
            dropped.append(path.name)
        elif re.search("64bit|4bytes|32bit|24bit.wav", path.name):
            with warnings.catch_warnings(action="ignore"):
                expected = scipy.io.wavfile.read(path)[1]
            if expected.dtype.kind == "i":
                expected = expected / 2.0 ** (8 * expected.itemsize - 1)
            actual = result["audio"].samples / result["gain"]
            np.testing.assert_allclose(actual, expected.reshape(len(actual), -1)[:, 0], atol=1e-6)
    assert len(paths) > 15
    # The first two are damaged, and FFmpeg reads none of the others.
    assert all(re.search("early-eof|incomplete|(36|45|53)bit", name) for name in dropped)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.wv", "wavpack"), ("a.tta", "tta"), ("a.nut", "pcm_s32le_planar"), ("a.avi", "pcm_u8")],
)
def test_rarer_formats_are_read(tmp_path, name, codec):
    (samples,) = decode(Recording(encode(tmp_path / name, codec, [STEREO], RATE)))
    np.testing.assert_allclose(samples, STEREO.mean(axis=1), atol=0.01)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp3", "libmp3lame"), ("a.aac", "aac"), ("a.opus", "libopus")]
)
def test_joined_files_of_other_rates_and_channels_keep_their_pitch_and_length(
    tmp_path, name, codec
):
    data = b""
    for rate, channels, hertz in ((48000, 2, 300), (16000, 1, 500), (24000, 2, 700)):
        tone = np.sin(2 * np.pi * hertz * np.arange(rate) / rate) / 2
        data += encode(
            tmp_path / name, codec, [np.tile(tone[:, None], channels)], rate
        ).read_bytes()
    (whole,) = decode(held(data))
    assert len(whole) / RATE == pytest.approx(3, abs=0.3)
    for offset, hertz in ((0.3, 300), (1.3, 500), (2.3, 700)):
        (span,) = decode(held(data, offset, 0.5))
        assert 2 * np.abs(np.fft.rfft(span)).argmax() == hertz


def without_packets(source, path, gaps, **options):
    """Copies all but the packets within the gaps, and keeps the times of the rest."""
    with av.open(source) as whole, av.open(path, "w", options=options) as copy:
        track = copy.add_stream_from_template(whole.streams.audio[0])
        for packet in whole.demux(audio=0):
            if packet.size and not any(a <= packet.pts * packet.time_base < b for a, b in gaps):
                packet.stream = track
                copy.mux(packet)
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.webm", {}),
        ("live.webm", {"live": "1"}),
        ("a.mp4", {}),
        ("a.ogg", {"page_duration": "1"}),
    ],
)
def test_a_pause_without_packets_is_silence_and_shifts_nothing(files, tmp_path, name, options):
    gaps = [(0.5, 0.9), (1.2, 1.26), (1.4, 1.46)]
    path = without_packets(files / "a.webm", tmp_path / name, gaps, **options)
    whole, pause, late = decode(
        Recording(path), Recording(path, 0.55, 0.3), Recording(path, 2, 0.9)
    )
    assert len(whole) / RATE == pytest.approx(3, abs=0.03)
    assert not pause.any()
    match = scipy.signal.correlate(STEREO.mean(axis=1), late, "valid").argmax()
    assert match / RATE == pytest.approx(2, abs=0.01)


def test_a_damaged_time_is_no_pause(tmp_path):
    data = encode(tmp_path / "a.webm", "libopus", [STEREO], RATE, cluster_time_limit="500")
    data = bytearray(data.read_bytes())
    times = [each.end() for each in re.finditer(rb"\x1fC\xb6u.{1,14}?\xe7\x82", data, re.DOTALL)]
    data[times[1]] += 40
    assert decode(held(bytes(data)))[0].reason == "unreadable_audio"


@pytest.mark.parametrize(
    "gains", [(1, -1), (1, -0.5), (0.4, -1), (1, -1, 1), (1, 1, -1, -1), (1, -1, 0, 0, 0, 0)]
)
@pytest.mark.parametrize("format", ["WAV", "OGG"])
def test_channels_of_opposite_polarity_keep_the_speech(gains, format):
    hiss = np.random.default_rng(0).normal(0, 0.001, (RATE, len(gains)))
    samples = VOICE[:RATE, None] * gains + hiss + 0.1 * (format == "WAV")
    soundfile.write(file := io.BytesIO(), samples, RATE, format=format)
    (mono,) = decode(held(file.getvalue()))
    assert np.corrcoef(mono, VOICE[:RATE])[0, 1] > 0.98
    assert mono.std() == pytest.approx(VOICE[:RATE].std() * np.abs(gains).mean(), rel=0.05)


def test_channels_that_merely_differ_are_averaged():
    samples = np.c_[VOICE, VOICE[::-1] - VOICE / 3]
    soundfile.write(file := io.BytesIO(), samples, RATE, "FLOAT", format="WAV")
    np.testing.assert_array_equal(decode(held(file.getvalue()))[0], samples.mean(axis=1))
