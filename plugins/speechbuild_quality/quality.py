from typing import ClassVar

from speechbuild import Audio, Step


class Quality(Step):
    """Measure each clip's noise, clipping, bandwidth and silence, without a model."""

    name = "quality"
    version = 2
    reads = ("audio",)
    writes = ("snr_db", "clipped_share", "bandwidth_hz", "silence_share")
    score_directions: ClassVar = {
        "snr_db": "higher",
        "clipped_share": "lower",
        "bandwidth_hz": "higher",
        "silence_share": "lower",
    }

    def process(self, audio: Audio) -> dict[str, float]:
        """Return the four scores, which are finite for any clip."""
        from speechbuild_quality.bandwidth import measure_bandwidth
        from speechbuild_quality.clipping import measure_clipping
        from speechbuild_quality.noise import LOWEST_SNR_DB, measure_noise
        from speechbuild_quality.spectrogram import compute_spectrogram

        spectrogram = compute_spectrogram(audio)
        if not len(spectrogram.power):
            return dict(zip(self.writes, (LOWEST_SNR_DB, 0.0, 0.0, 1.0), strict=True))
        snr, silence = measure_noise(spectrogram)
        return {
            "snr_db": round(snr, 2),
            "clipped_share": round(measure_clipping(audio), 6),
            "bandwidth_hz": round(measure_bandwidth(spectrogram), 0),
            "silence_share": round(silence, 4),
        }
