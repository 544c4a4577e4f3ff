"""`export --to nemo-manifest`"""

import math
import re
import shlex
from pathlib import Path
from typing import Any, Literal

from speechbuild import Export
from speechbuild_exports.clip_list import ClipList, SampleRate, check_duration, check_text
from speechbuild_exports.clips import Clip
from speechbuild_exports.json_files import write_json_lines
from speechbuild_exports.nemo_entries import PITCH_STATS, NemoEntries

# NeMo would read these files, which describe the clip as it was before the build.
_OTHER_FILES = ("mel_filepath", "feature_file", "feature_filename", "feature_filepath")
# NeMo's TTS would take these in place of the text that the `text` step made of them.
_OTHER_TEXTS = ("normalized_text", "text_normalized")
_ASR_MODEL = "stt_en_fastconformer_ctc_large"


class NemoManifest(ClipList):
    """A NeMo manifest for each split, with absolute paths, and WAV files in wavs/."""

    name = "nemo-manifest"
    run_in = "your clone of NeMo"

    #: What will be trained. By default `tts` if the dataset has pitch or is above 16 kHz.
    task: Literal["tts", "asr"] | None = None
    #: The rate of the files, in Hz. By default 16000 for `asr`, and else the dataset's.
    sample_rate: SampleRate | None = None

    def rate(self) -> int | None:
        return self.sample_rate or (None if self._is_tts else 16000)

    def prepare(self, export: Export) -> None:
        info = export.dataset.info
        self._own_rate = max(export.dataset.index["sample_rate"].unique().to_pylist())
        self._pitch = info["statistics"].get("pitch")
        self._is_tts = self.task == "tts"
        if self.task is None:
            self._is_tts = bool(self._pitch) or self._own_rate > 16000
        super().prepare(export)
        is_cleaned = any(step["name"] == "text" for step in info["provenance"]["steps"])
        self._entries = NemoEntries(export, _OTHER_FILES + (_OTHER_TEXTS if is_cleaned else ()))

    def adapt(self, export: Export, clip: Clip, sample: dict[str, Any]) -> None:
        if self._is_tts and self._has_text:
            check_text(clip)
        if clip.fields["split"] in export.training_splits:
            check_duration(clip, "NeMo", 0.1)

    def write(self, export: Export, folder: Path) -> None:
        super().write(export, folder)
        self._entries.renumber_pitch_stats(folder)

    def write_list(self, export: Export, folder: Path, split: str, clips: list[Clip]) -> list[Path]:
        entries = (self._entry(export, clip) for clip in clips)
        write_json_lines(folder / _manifest_name(split), entries)
        return [folder / _manifest_name(split)]

    def next_command(self, export: Export) -> str | None:
        if not self._has_text:
            export.note("there is no text to train on. The step `transcribe` adds it.")
            return None
        training = [each for each in self._lists if each in export.training_splits]
        if not training:
            manifest = export.output / _manifest_name(next(iter(self._lists)))
            settings = {"pretrained_name": _ASR_MODEL, "dataset_manifest": manifest}
            return _hydra_command("examples/asr/speech_to_text_eval.py", settings)
        validation = self.split_to_validate_on(export, training[0])
        manifests = [export.output / _manifest_name(each) for each in training]
        train = manifests[0] if len(manifests) == 1 else manifests
        valid = export.output / _manifest_name(validation)
        if self._is_tts:
            return self._tts_command(export, train, valid)
        longest = max(clip.duration for split in training for clip in self._lists[split])
        return _hydra_command(
            "examples/asr/speech_to_text_finetune.py",
            {
                "+init_from_pretrained_model": _ASR_MODEL,
                "model.train_ds.manifest_filepath": ",".join(map(str, manifests)),
                "model.train_ds.max_duration": math.ceil(longest),
                "model.validation_ds.manifest_filepath": valid,
            },
        )

    def _entry(self, export: Export, clip: Clip) -> dict[str, Any]:
        """Return a clip's line. NeMo's tokenizers would join the words around a line break."""
        own = {"text": clip.text, "duration": clip.duration, "sample_rate": clip.sample_rate}
        path = str(export.output / clip.path)
        return {"audio_filepath": path} | self._entries.entry(clip.fields | own)

    def _tts_command(self, export: Export, train: Path | list[Path], valid: Path) -> str:
        """Return the command that trains FastPitch, or else the one that measures the pitch."""
        settings: dict[str, Any] = {"sup_data_path": self.cache_folder(export)}
        rate = self.sample_rate or self._own_rate
        if not (self._pitch and PITCH_STATS in export.dataset.info["files"]):
            export.note(
                "FastPitch needs the mean and the deviation of the pitch, which the command "
                "measures. With the step `features`, the command trains at once."
            )
            settings |= {"manifest_filepath": train, "dataset.sample_rate": rate}
            return _hydra_command("scripts/dataset_processing/tts/extract_sup_data.py", settings)
        settings |= {"train_dataset": train, "validation_datasets": valid, "sample_rate": rate}
        settings |= {f"pitch_{name}": round(self._pitch[name], 3) for name in ("mean", "std")}
        if len(self._entries.speaker_numbers) > 1:
            settings["model.n_speakers"] = len(self._entries.speaker_numbers)
            settings["sup_data_types"] = ["align_prior_matrix", "pitch", "speaker_id"]
        return _hydra_command("examples/tts/fastpitch.py", settings)


def _manifest_name(split: str) -> str:
    return f"{split}_manifest.json"


def _hydra_command(script: str, settings: dict[str, Any]) -> str:
    words = [f"{name}={_hydra_value(value)}" for name, value in settings.items()]
    return shlex.join(["python", script, *words])


def _hydra_value(value: Any) -> str:
    """Return a value in Hydra's own quoting, which lies within the shell's."""
    if isinstance(value, list):
        return f"[{','.join(map(_hydra_value, value))}]"
    if re.fullmatch(r"[\w/.-]+", str(value), re.ASCII):
        return str(value)
    escaped = str(value).replace('"', '\\"').replace("${", "\\${")
    return f'"{escaped}"'
