import numpy as np
import pytest
import soundfile
import yaml

from tests.support import Project, command, noise


class Corpus(Project):
    """A corpus in `root`, whose recipe `speechbuild init` writes."""

    def __init__(self, folder):
        super().__init__(folder, clips=0)
        self.root = folder / "corpus"
        self.clips = {}

    def audio(self, name, seconds=0.5, channels=1):
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        samples = noise(len(self.clips), seconds * channels).reshape(-1, channels)
        soundfile.write(file, samples, 16000)
        self.clips[name] = soundfile.read(file, dtype="float32")[0]
        return file

    def text(self, name, *lines):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text("\n".join(lines) + "\n")

    def init(self, within="", **settings):
        """Takes the sources that `init` finds, with the usual steps."""
        self.path.unlink(missing_ok=True)
        result = command("init", self.root / within, "--output", self.path)
        assert result.exit_code == 0, result.output
        return self.take(yaml.safe_load(self.path.read_text())["sources"], **settings)

    def take(self, sources, **settings):
        self.recipe["sources"] = sources
        for source in sources:
            ((kind, own),) = source.items()
            own |= settings
        self.recipe |= {"steps": [{"resample": {"sample_rate": 16000}}], "max_faulty": 0.9}
        self.summary = self.build()
        return kind

    def table(self, *columns):
        return {name: tuple(map(each.get, columns)) for name, each in self.samples().items()}

    def drops(self):
        return {line["id"]: line["reason"] for line in self.dropped()}

    def assert_audio(self, name, expected):
        np.testing.assert_allclose(self.samples()[name]["audio"], expected, rtol=0, atol=2**-15)


@pytest.fixture
def corpus(tmp_path, inline):
    return Corpus(tmp_path / "mine")
