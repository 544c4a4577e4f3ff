from speechbuild import Writer, hookimpl
from speechbuild_shards.tar import TarWriter


@hookimpl
def speechbuild_writers() -> list[type[Writer]]:
    return [TarWriter]
