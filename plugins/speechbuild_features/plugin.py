from speechbuild import Step, hookimpl
from speechbuild_features.step import Features


@hookimpl
def speechbuild_steps() -> list[type[Step]]:
    return [Features]
