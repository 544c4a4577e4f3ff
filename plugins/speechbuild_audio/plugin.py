from speechbuild import Step, hookimpl
from speechbuild_audio.filter import Filter
from speechbuild_audio.pad import Pad
from speechbuild_audio.pitch_shift import PitchShift
from speechbuild_audio.resample import Resample
from speechbuild_audio.speed import Speed
from speechbuild_audio.trim import Trim


@hookimpl
def speechbuild_steps() -> list[type[Step]]:
    return [Resample, Trim, Filter, Pad, Speed, PitchShift]
