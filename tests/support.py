"""A small project in a temporary folder, to build as a user would."""

import hashlib
import itertools
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import soundfile
import yaml
from typer.testing import CliRunner

import speechbuild
from speechbuild.cli import app_for
from tests.second_process import build_elsewhere

ROOT = Path(__file__).parent.parent
DEMO_CLIPS = sorted((ROOT / "recipes/demo/audio").glob("*.flac"))
PLUGIN_HEADER = "import os, time\nimport numpy as np\nfrom speechbuild import *\n"


def speech(number=0, rate=22050):
    """A clip of the demo corpus, without the digital silence around it."""
    samples, own_rate = soundfile.read(DEMO_CLIPS[number], dtype="float32")
    return speechbuild.Audio(np.trim_zeros(samples), own_rate).resampled(rate)


def noise(seed, seconds=0.5, rate=16000):
    return np.random.default_rng(seed).uniform(-0.3, 0.3, round(seconds * rate))


def save_seeded_wav2vec2(folder, kind):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.Wav2Vec2Config(
        **dict.fromkeys(("hidden_size", "intermediate_size", "xvector_output_dim"), 16),
        **dict.fromkeys(("num_hidden_layers", "num_attention_heads"), 2),
        conv_dim=[8] * 7,
        tdnn_dim=[16] * 5,
        vocab_size=4,
        initializer_range=0.5,
    )
    model = getattr(transformers, f"Wav2Vec2{kind}")(config).eval()
    model.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return model.requires_grad_(False)


_HASH_SEEDS = itertools.count(1)


def environment(changes=None):
    """For a new process. No two have the same string hashes."""
    return os.environ | {"PYTHONHASHSEED": str(next(_HASH_SEEDS))} | (changes or {})


def run(program, *arguments, env=None, **options):
    command = [Path(sys.executable).parent / program, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, env=environment(env), timeout=300, **options
    )


def command(*arguments):
    """The command line, in this process."""
    words = list(map(str, arguments))
    return CliRunner().invoke(app_for(words), words, catch_exceptions=False)


def answer(*arguments):
    result = command(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.03)


def snapshot(folder):
    """Differs once anything in a folder has been written, created or removed."""
    return {path: path.lstat().st_ctime_ns for path in [folder, *folder.rglob("*")]}


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def checksums(folder, pattern="shards/*"):
    files = [file for file in sorted(Path(folder).glob(pattern)) if file.is_file()]
    assert files, f"nothing matches {pattern} in {folder}"
    return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def content_of(folder):
    """All of a dataset but the order of its numberings, which depends on the builds before it."""
    info = json.loads((folder / "dataset.json").read_text())
    for name, value in list(info["statistics"].items()):
        if isinstance(value, dict) and "symbols" in value:
            counts = dict(zip(value.pop("symbols"), value.pop("counts", ()), strict=False))
            value["counts"] = {symbol: count for symbol, count in counts.items() if count}
            if not counts:
                del info["statistics"][name]
    del info["fingerprint"], info["checksum"]
    return checksums(folder) | checksums(folder, "*.*") | {"dataset.json": info}


def computed(summary):
    return {step: counts["computed"] for step, counts in summary["steps"].items()}


class Project:
    def __init__(self, folder, clips=8):
        self.folder = folder
        self.path = folder / "recipe.yaml"
        self.output = folder / "build/corpus"
        self.cache = folder / "build/cache"
        self.rows = []
        self.recipe = {
            "name": "corpus",
            "sources": [{"manifest": {"path": "manifest.jsonl"}}],
            "steps": [{"resample": {"sample_rate": 16000}}, "trim", "text"],
            "report": False,
        }
        (folder / "audio").mkdir(parents=True)
        for number in range(clips):
            self.add(f"clip{number}", noise(number, 0.5 + number / 10))

    def add(self, name, samples, rate=16000, **columns):
        soundfile.write(self.folder / f"audio/{name}.wav", samples, rate, "PCM_16")
        row = {"audio_filepath": f"audio/{name}.wav", "text": f"this is {name}"} | columns
        self.rows.append(row)

    def plugin(self, source, **kinds):
        """Write a local plugin. `steps="A, B"` registers those classes."""
        hooks = "".join(
            f"\n@hookimpl\ndef speechbuild_{kind}():\n    return [{classes}]\n"
            for kind, classes in kinds.items()
        )
        (self.folder / "mine.py").write_text(PLUGIN_HEADER + textwrap.dedent(source) + hooks)
        self.recipe["plugins"] = ["./mine.py"]

    def write_manifest(self, name, rows):
        lines = [row if isinstance(row, str) else json.dumps(row) for row in rows]
        (self.folder / name).write_text("\n".join(lines) + "\n")

    def save(self):
        self.write_manifest("manifest.jsonl", self.rows)
        self.path.write_text(yaml.safe_dump(self.recipe, sort_keys=False))
        return self.path

    def build(self, **options):
        return speechbuild.build(self.save(), **{"workers": 1, "progress": False} | options)

    def cli(self, *arguments, **options):
        return run("speechbuild", "build", self.save(), "--workers=1", *arguments, **options)

    def start(self, *arguments, env=None):
        """A build in the background, in a process group of its own."""
        return subprocess.Popen(
            [sys.executable, "-m", "speechbuild", "build", self.path, *map(str, arguments)],
            env=environment(env),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
            # A shell ignores SIGINT in the jobs that it starts in the background.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def plan(self, *arguments):
        return answer("plan", self.save(), "--workers=1", *arguments)

    def luigi(self, *arguments):
        task = ["--module", "speechbuild.tasks", "Build", "--recipe", self.save()]
        return run("luigi", *task, "--local-scheduler", *arguments, cwd=self.folder)

    def open(self, split=None):
        return speechbuild.open_dataset(self.output, split)

    def samples(self):
        return {sample["id"]: sample for sample in self.open()}

    def dropped(self):
        return list(map(json.loads, (self.output / "dropped.jsonl").read_bytes().splitlines()))

    def assert_equals_a_clean_build(self):
        clean = self.folder / f"clean{len(list(self.folder.iterdir()))}"
        build_elsewhere(self.save(), output=clean / "out", cache=clean / "cache")
        assert content_of(self.output) == content_of(clean / "out")
