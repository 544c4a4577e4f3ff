from speechbuild import Step, hookimpl
from speechbuild_audio.filter import Filter
from speechbuild_audio.resample import Resample
from speechbuild_audio.trim import Trim


@hookimpl
def speechbuild_steps() -> list[type[Step]]:
    return [Resample, Trim, Filter]
