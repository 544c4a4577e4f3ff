from speechbuild import Step, hookimpl
from speechbuild_curation.select import Select


@hookimpl
def speechbuild_steps() -> list[type[Step]]:
    return [Select]
