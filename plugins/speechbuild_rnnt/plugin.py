from speechbuild import Check, hookimpl
from speechbuild_rnnt.check import RnntCheck


@hookimpl
def speechbuild_checks() -> list[type[Check]]:
    return [RnntCheck]
