"""What `python -m benchmarks.gpu` runs, what each part needs, and how the time is divided."""

import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from benchmarks.gpu.checkout import ROOT

#: The exit status of a part that could do nothing, as pytest's is when it has no test.
SKIPPED = 5

_CORE = ["msgspec", "pluggy", "pyarrow", "pydantic", "soundfile", "soxr", "xxhash", "yaml"]
_CHAIN = [*_CORE, "librosa", "numba", "snac", "torchaudio", "webdataset"]
_SANITIZER = "compute-sanitizer"
# The marker, or one of the fixtures that bring it.
_GPU_TEST = re.compile(r"mark\.gpu|def test_\w+\([^)]*\b(device|backend)\b")


@dataclass
class Part:
    name: str
    commands: list[list[str]]
    #: The part is skipped unless these are installed.
    modules: Sequence[str]
    programs: Sequence[str] = ()
    environment: dict[str, str] = field(default_factory=dict)
    #: The part whose log it writes to, if not its own.
    log: str | None = None


@dataclass
class Stage:
    """Parts that run at the same time. A part that is timed has a stage to itself."""

    parts: list[Part]
    #: Its share of the whole run's time.
    seconds: float

    def only(self, names: Collection[str]) -> "Stage":
        """Return the stage with only the parts that are named."""
        return Stage([part for part in self.parts if part.name in names], self.seconds)


def list_stages(device: str) -> list[Stage]:
    """Return the stages in order: first whether results are right, and then how fast they come."""
    loss = ["numba", "numba_cuda"] if device == "cuda" else ["numba"]

    def benchmark(name: str, module: str, modules: list[str]) -> Part:
        return Part(name, [_python(f"benchmarks.{module}", "--device", device)], modules)

    steps = benchmark("steps", "gpu.steps", [*_CHAIN, "kaldi_native_fbank"])
    build = benchmark("build", "gpu.build", [*_CHAIN, *loss[1:], "av", "braceexpand", "luigi"])
    # It also compiles the kernels, which the timed build then finds in numba's cache.
    small = Part("small-build", [[*build.commands[0], "--hours", "0"]], build.modules, log="build")
    return [
        Stage(
            [*_tests(device, loss), _sanitizer(device, loss), _model_batches(), small], seconds=230
        ),
        Stage([benchmark("loss", "rnnt_loss", [*loss, "torchaudio"])], seconds=90),
        Stage([steps], seconds=80),
        Stage([build], seconds=170),
    ]


def _python(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", module, *arguments]


def _tests(device: str, loss: list[str]) -> list[Part]:
    # To collect every file would take a good part of the time.
    files = [
        str(file.relative_to(ROOT))
        for file in sorted(ROOT.glob("tests/**/test_*.py"))
        if _GPU_TEST.search(file.read_text())
    ]
    options = ["-v", "--tb=short", "--continue-on-collection-errors", "-p", "no:cacheprovider"]
    options += ["-p", "benchmarks.gpu.selection", "--gpu-tests-on", device]
    of_loss = [file for file in files if "/rnnt_loss/" in file]
    others = [file for file in files if file not in of_loss]
    return [
        Part("loss-tests", [_python("pytest", *options, *of_loss)], [*loss, "pytest"]),
        Part("tests", [_python("pytest", *options, *others)], [*_CORE, "numba", "pytest"]),
    ]


def _sanitizer(device: str, modules: list[str]) -> Part:
    command = _python("benchmarks.gpu.ragged_loss", "--device", device)
    if device == "cpu":
        return Part("sanitizer", [command], modules)
    commands = [
        [_SANITIZER, "--tool", tool, "--error-exitcode", "1", *command]
        for tool in ("memcheck", "racecheck", "synccheck")
    ]
    # A read past a tensor's end would otherwise land unseen in torch's pool.
    environment = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    return Part("sanitizer", commands, modules, [_SANITIZER], environment)


def _model_batches() -> Part:
    modules = [*_CORE, "distillmos", "librosa", "onnx", "speechmos", "transformers"]
    return Part("models", [_python("benchmarks.gpu.models")], modules)
