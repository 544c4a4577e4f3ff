from speechbuild import Step, hookimpl
from speechbuild_quality.mos import Mos
from speechbuild_quality.quality import Quality


@hookimpl
def speechbuild_steps() -> list[type[Step]]:
    return [Quality, Mos]
