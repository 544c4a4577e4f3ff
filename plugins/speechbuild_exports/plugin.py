from speechbuild import Exporter, hookimpl
from speechbuild_exports.audiofolder import AudioFolder
from speechbuild_exports.f5 import F5
from speechbuild_exports.kaldi import Kaldi
from speechbuild_exports.lhotse import Lhotse
from speechbuild_exports.lhotse_cuts import LhotseCuts
from speechbuild_exports.ljspeech import LJSpeech
from speechbuild_exports.nemo import Nemo
from speechbuild_exports.nemo_manifest import NemoManifest
from speechbuild_exports.piper import Piper
from speechbuild_exports.styletts2 import StyleTTS2


@hookimpl
def speechbuild_exporters() -> list[type[Exporter]]:
    tts: list[type[Exporter]] = [F5, LJSpeech, Piper, StyleTTS2]
    return [AudioFolder, Kaldi, Lhotse, LhotseCuts, Nemo, NemoManifest, *tts]
