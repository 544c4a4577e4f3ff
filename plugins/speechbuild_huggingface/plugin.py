from speechbuild import Exporter, Transform, hookimpl
from speechbuild_huggingface.feature_extractor import FeatureExtractor
from speechbuild_huggingface.orpheus import Orpheus
from speechbuild_huggingface.parquet import Parquet


@hookimpl
def speechbuild_transforms() -> list[type[Transform]]:
    return [FeatureExtractor, Orpheus]


@hookimpl
def speechbuild_exporters() -> list[type[Exporter]]:
    return [Parquet]
