from speechbuild import Step, hookimpl
from speechbuild_kaldi.step import Fbank


@hookimpl
def speechbuild_steps() -> list[type[Step]]:
    return [Fbank]
