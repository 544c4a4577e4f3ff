from speechbuild import Step, hookimpl
from speechbuild_codecs.step import Codec


@hookimpl
def speechbuild_steps() -> list[type[Step]]:
    return [Codec]
