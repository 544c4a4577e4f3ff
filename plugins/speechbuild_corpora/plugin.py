from speechbuild import Source, Step, hookimpl
from speechbuild_corpora.cmu_arctic import CmuArctic
from speechbuild_corpora.common_voice import CommonVoice
from speechbuild_corpora.common_voice_spontaneous import CommonVoiceSpontaneous
from speechbuild_corpora.export import Export
from speechbuild_corpora.folder import Folder
from speechbuild_corpora.kaldi import Kaldi
from speechbuild_corpora.lhotse import Lhotse
from speechbuild_corpora.librispeech import LibriSpeech
from speechbuild_corpora.ljspeech import LJSpeech
from speechbuild_corpora.manifest import Manifest
from speechbuild_corpora.mls import Mls
from speechbuild_corpora.nemo_tarred import NemoTarred
from speechbuild_corpora.override import Override
from speechbuild_corpora.parquet import Parquet
from speechbuild_corpora.speech_commands import SpeechCommands
from speechbuild_corpora.subtitles.source import Subtitles
from speechbuild_corpora.table import Table
from speechbuild_corpora.timit import Timit
from speechbuild_corpora.vctk import Vctk
from speechbuild_corpora.webdataset import WebDataset


@hookimpl
def speechbuild_sources() -> list[type[Source]]:
    published: list[type[Source]] = [
        CmuArctic,
        CommonVoice,
        CommonVoiceSpontaneous,
        LibriSpeech,
        LJSpeech,
        Mls,
        SpeechCommands,
        Timit,
        Vctk,
    ]
    packed: list[type[Source]] = [Export, NemoTarred, Parquet, WebDataset]
    return [Manifest, Table, Folder, Subtitles, Kaldi, Lhotse, *packed, *published]


@hookimpl
def speechbuild_steps() -> list[type[Step]]:
    return [Override]
