from speechbuild import Step, hookimpl
from speechbuild_snac.step import Snac


@hookimpl
def speechbuild_steps() -> list[type[Step]]:
    return [Snac]
