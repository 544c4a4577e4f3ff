from speechbuild import Source, hookimpl
from speechbuild_corpora.ljspeech import LJSpeech
from speechbuild_corpora.manifest import Manifest


@hookimpl
def speechbuild_sources() -> list[type[Source]]:
    return [Manifest, LJSpeech]
