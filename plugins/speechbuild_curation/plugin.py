from speechbuild import Step, hookimpl


@hookimpl
def speechbuild_steps() -> list[type[Step]]:
    return []
