from speechbuild import Exporter, hookimpl
from speechbuild_exports.lhotse import Lhotse
from speechbuild_exports.nemo import Nemo


@hookimpl
def speechbuild_exporters() -> list[type[Exporter]]:
    return [Lhotse, Nemo]
