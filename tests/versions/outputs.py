"""What each versioned part gives for a fixed input. `make versions` records it.

The record is no reference for what is right. It shows that a result has changed, so that the part's
version is raised and users' caches do not serve the old result.
"""

import hashlib
import io
import json
import sys
import tarfile
import zlib
from functools import cache, partial, reduce
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

from speechbuild import (
    Audio,
    CorpusStep,
    Drop,
    Exporter,
    Member,
    Piece,
    Recording,
    Sample,
    Sidecar,
    Source,
    Transform,
    versions,
)
from speechbuild.audio import decode_flac, encode_flac
from speechbuild.job.fingerprints import core_versions, libraries_of
from speechbuild.registry import Registry
from speechbuild.sources.scalars import as_json
from speechbuild.testing import build_samples, check_step
from speechbuild_text.tokenizers.sentencepiece import Training
from tests.common.podcasts import mix
from tests.inline import builds_inline
from tests.support import DEMO_CLIPS, Project, noise, save_seeded_wav2vec2, speech

RECORD = Path(__file__).with_name("recorded.json")
#: Two processors' floats differ by less than this share, and two resamplers' by more.
TOLERANCE = 2e-4
TEXT = "Who moved the blue jug?"

NOTE = """
class Note(Step):
    name = "note"
    reads = ("audio", "id", "duration", "split")
    optional_reads = ("extra", "absent")
    writes = ("given", Array("ramp", rate=10))
    def process(self, **given):
        if given["id"] == "audio/clip2":
            raise Drop("unlucky", "it is the third")
        seen = given | {"audio": (given["audio"].samples[5], np.nan)}
        return [Piece(f"-{at}", {"given": seen, "ramp": np.arange(at + 2) / 3}) for at in range(2)]
"""


def summary(value):
    """A JSON value that changes whenever this one does."""
    if isinstance(value, Audio):
        return {"rate": value.sample_rate, **summary(value.samples)}
    if isinstance(value, np.ndarray):
        flat = value.astype(np.float64).ravel()
        size = float(np.linalg.norm(flat)) or 1.0
        shadows = np.random.default_rng(0).normal(size=(3, len(flat))) @ flat / size
        return {"array": f"{value.dtype}{list(value.shape)}", "sums": [size, *shadows.tolist()]}
    if isinstance(value, Recording):
        return [value.offset, value.duration, value.channel]
    if isinstance(value, Piece):
        return {value.suffix: summary(value.fields)}
    if isinstance(value, Drop):
        return f"{value.reason}: {value.detail}"
    if isinstance(value, dict):
        return {key: summary(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(summary, value))
    if isinstance(value, bytes | str) and (len(value) > 80 or isinstance(value, bytes)):
        return hashlib.sha256(value.encode() if isinstance(value, str) else value).hexdigest()[:16]
    return as_json(value)


def agree(first, second):
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(agree(first[at], second[at]) for at in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(agree, first, second))
    if isinstance(first, float) and isinstance(second, float):
        return abs(first - second) <= TOLERANCE * max(1, abs(first))
    return first == second


@cache
def built_ins():
    """Every class whose results are cached, by its kind and name."""
    return {"statistic sentencepiece": Training} | {
        f"{kind.__name__.lower()} {cls.name}": cls
        for provider, kind, cls in Registry().entries()
        if provider.name == "speechbuild"
        and kind not in (Transform, Exporter)
        and (kind is not Source or cls.open is not Source.open)
    }


class Parts:
    """Each method gives the plugins that it tried, and their outputs."""

    def __init__(self, folder):
        self.folder = folder
        samples, rate = soundfile.read(DEMO_CLIPS[9], dtype="float32")
        # Over a noise floor, since the logarithm of digital silence is mostly rounding.
        self.audio = Audio(samples + noise(0, len(samples) / rate, rate) / 3000, rate)
        stereo = np.c_[
            np.r_[samples, np.zeros(rate), samples], np.r_[samples, np.zeros(rate), samples] / 2
        ]
        for name in ("a.wav", "a.mp3"):
            soundfile.write(folder / name, stereo, rate)

    def corpus_step(self, cls):
        """The verdicts, with what the steps that it brings along have written."""
        rows = [{"mos": at * 7 % 5, "speaker": "ab"[at % 2], "duration": 9.0} for at in range(9)]
        settings = {"select": {"best": "mos", "share": 0.5, "per": "speaker"}}
        step = cls(**settings.get(cls.name, {}))
        if cls.name == "dedupe":
            samples, rate = self.audio.samples, self.audio.sample_rate
            for at, row in enumerate(rows):
                row["audio"] = Audio(samples[len(samples) * at // 15 :], rate)
        if cls.name == "find_speakers":
            vectors = np.random.default_rng(0).random((len(rows), 256), np.float32)
            for at, row in enumerate(rows):
                row |= {"speaker_embedding": vectors[at], "speaker": row["speaker"][at // 4 :]}
        outputs = check_step(step, rows)
        for earlier in step.preceded_by:
            outputs += check_step(earlier, rows[:1])
        return [step, *step.preceded_by], outputs

    def steps(self, cls):
        if issubclass(cls, CorpusStep):
            return self.corpus_step(cls)
        audio, tokens = self.audio, np.array(list(map(ord, TEXT)), np.int32)
        given = {"audio": audio, "duration": audio.duration, "seed": 1, "id": "a", "source": "s"}
        plugins, outputs = [], []
        for settings, fields in self.cases(cls.name, tokens):
            step = cls(**settings).prepare(audio.sample_rate).prepare_beside({})
            step.setup("cpu")
            for earlier in step.preceded_by:
                plugins.append(earlier.prepare(audio.sample_rate))
                plugins[-1].setup("cpu")
                if cls.name == "split":
                    fields = fields | plugins[-1].process(fields["recording"], None)
                elif "recording" in earlier.reads:
                    [heard] = plugins[-1].process_batch([fields["recording"]])
                    fields = fields | heard
                else:
                    [heard] = plugins[-1].process_batch([audio])
                    fields = fields | heard
            own = {name: (given | fields).get(name) for name in (*step.reads, *step.optional_reads)}
            own |= {name: fields[name] for name in fields.keys() & {"sidecar"}}
            try:
                if "process_batch" in vars(cls):
                    outputs += step.process_batch(**{name: [each] for name, each in own.items()})
                else:
                    outputs.append(step.process(**own))
            except Drop as drop:
                outputs.append(drop)
            plugins.append(step)
        return plugins, outputs

    def cases(self, name, tokens):
        """The settings of each try of a step, and the fields that it gets beside the usual."""
        folder, text = self.folder, {"text": " Dr. Who\u2019s  2 JUGS? It is 3.5% "}
        wav, mp3 = (
            {"recording": Recording(folder / each, digest="0")} for each in ("a.wav", "a.mp3")
        )
        match name:
            case "resample":
                return [
                    ({"sample_rate": 16000}, wav),
                    ({"channel": 1}, {"recording": wav["recording"].cut(0.3, 1)}),
                ]
            case "split":
                return [({}, wav), ({"margin": 0.3}, mp3), ({"by_speaker": True}, self.talk())]
            case "segment":
                said = "Bring a thicker coat. Who moved the blue jug?"
                return [({}, wav | {"text": said, "sidecar": None})]
            case "trim":
                return [({}, {}), ({"top_db": 20, "margin": 0.05}, {})]
            case "quality":
                clipped = Audio(self.audio.samples.clip(-0.1, 0.1), 22050).resampled(8000)
                return [({}, {}), ({}, {"audio": clipped.resampled(16000)})]
            case "mos":
                return [({}, {"audio": Audio(self.audio.samples[:26000], 22050)})]
            case "pad":
                return [({"multiple": 1000}, {})]
            case "filter":
                where = {"where": {"ok": {"not": False}}}
                ignoring = {"ignore_ids": {"s": ["t@1.000-2.000"]}}
                return [
                    ({"max_duration": 1}, {}),
                    (where, {"ok": "No"}),
                    (where, {"ok": 1}),
                    (ignoring, {"id": "t@1.200-2.500"}),
                ]
            case "override":
                (folder / "fixes.csv").write_text("id,text,snr\na,new,3\n")
                return [({"path": folder / "fixes.csv"}, {"id": each}) for each in ("a-sp0.9", "b")]
            case "text":
                tries = [{}, {"case": "lower"}, {"vocabulary": list("Who")}]
                tries.append({"case": "upper", "punctuation": "remove", "language": "tr"})
                return [(settings, text) for settings in tries]
            case "attach":
                np.save(file := io.BytesIO(), np.arange(len(self.audio.samples) // 256.0))
                sidecar = Sidecar("a.npy", "a.npy", file.getvalue)
                return [({"field": "x", "column": "x", "tolerance": 1}, {"sidecar": sidecar})]
            case "snac":
                return [
                    (
                        {"model": self.seeded_snac()},
                        {"audio": Audio(self.audio.samples[8000:20000], 22050)},
                    )
                ]
            case "codec":
                clip = {"audio": Audio(self.audio.samples[8000:20000], 22050)}
                names = ("mimi", "dac_16khz", "encodec_48khz", "xcodec2")
                return [({"model": self.seeded_codec(name)}, clip) for name in names]
            case "align":
                return [({}, {"text": TEXT, "text_tokens": tokens})]
            case "check_text":
                return [({"model": "openai/whisper-tiny", "cpu_precision": "float32"}, text)]
            case "transcribe":
                # The results of int8 differ between kinds of CPU.
                settings = {"model": "openai/whisper-tiny", "cpu_precision": "float32"}
                return [(settings | {"words": True}, {})]
            case "ssl":
                return [({"model": self.seeded("ForCTC")}, {})]
            case "speaker_embedding":
                return [({"model": self.seeded("ForXVector")}, {}), ({}, {})]
        return [({}, {})]

    def talk(self):
        """Three voices, of which the last interrupts."""
        turns = [("a", 0.3, 0), ("b", 4.2, 4), ("c", 6.5, 8)]
        parts = [(name, start, speech(number, 16000).samples) for name, start, number in turns]
        soundfile.write(self.folder / "talk.wav", mix(parts).samples, 16000)
        return {"recording": Recording(self.folder / "talk.wav", digest="0")}

    def seeded(self, kind):
        """Its weights do not depend on the order in which transformers makes them."""
        import torch

        model = save_seeded_wav2vec2(self.folder / kind, kind)
        for name, weights in model.named_parameters():
            values = np.random.default_rng(zlib.crc32(name.encode())).normal(0, 0.3, weights.shape)
            weights.copy_(torch.from_numpy(values))
        model.save_pretrained(self.folder / kind)
        return self.folder / kind

    def seeded_codec(self, name):
        from tests.common.seeded_codecs import save_seeded_codec

        save_seeded_codec(self.folder / name, name, speech(1))
        return self.folder / name

    def seeded_snac(self):
        from tests.common.seeded_snac import save_seeded_model

        return save_seeded_model(self.folder / "snac", "24khz", DEMO_CLIPS[1])

    def statistics(self, cls):
        random, rows = np.random.default_rng(0), []
        for at, split in enumerate(("train", "train", "train", "test")):
            row = {
                "id": str(at),
                "source": "s",
                "split": split,
                "text": TEXT[at:],
                "label": [at, "x"],
            }
            row |= {"speaker": "ba"[at % 2], "text_tokens": np.array(list(map(ord, TEXT[at:])))}
            row |= {"pitch": random.uniform(-50, 300, 9), "fbank": random.normal(size=(9, 4))}
            row |= {"text_mismatch": 0, "cer": at / 4 or None, "text_unchecked": "no_text"}
            row |= {"speaker_embedding": random.normal(size=3), "unknown_symbols": "é" * at}
            rows.append(
                row
                | {"align_score": at / 150, "align_mismatch": 1 - at / 150, "unspelled_symbols": ""}
            )
        settings = {
            "sentencepiece": {"vocab_size": 20, "algorithm": "bpe"},
            "sources": {"listed": ["s"]},
        }
        statistic = cls(**settings.get(cls.name, {}))
        names = (*statistic.reads, *statistic.optional_reads)
        parts = (
            as_json(statistic.summarize(**{name: row.get(name) for name in names})) for row in rows
        )
        value = as_json(statistic.finish(reduce(statistic.merge, parts)))
        return [statistic], [value, sorted(statistic.documents_of(value))]

    def sources(self, cls):
        """A source's version stands for the bytes that it opens."""
        import pyarrow as pa
        import pyarrow.parquet

        content, file = b"RIFF\x04\0\0\0WAVE", self.folder / cls.name
        file.write_bytes(b"key " + content + b"more")
        member = {"kaldi": "4", "parquet": "audio/0"}.get(cls.name)
        if cls.name in ("webdataset", "nemo_tarred"):
            member, entry = "512+12", tarfile.TarInfo("a.wav")
            entry.size = len(content)
            with tarfile.open(file, "w") as tar:
                tar.addfile(entry, io.BytesIO(content))
        if cls.name == "parquet":
            pyarrow.parquet.write_table(
                pa.table({"audio": [{"bytes": content, "path": "a"}]}), file
            )
        source = cls(path=file)
        with source.open(Recording(file, member=member)) as stream:
            return [source], stream.read()

    def writers(self, cls):
        members = [
            Member(name, size, partial(bytes, size)) for name, size in (("a", 3), ("b.npy", 512))
        ]
        parts = cls().write([Sample("key", members)])
        return [cls()], b"".join(each if isinstance(each, bytes) else each.read() for each in parts)

    def checks(self, cls):
        rows = [
            {"audio": Audio(self.audio.samples[:size], 22050), "text": TEXT}
            for size in (9000, 20000)
        ]
        with build_samples(["resample", "text", "fbank"], rows) as dataset:
            findings = as_json(dict(cls().run(dataset, "cpu")))
        return [cls()], {name: findings[name] for name in sorted(findings) if name != "summary"}

    def core_audio(self):
        clip = Audio(noise(1, 0.2) * 4, 16000)
        return [clip.resampled(22050), clip.resampled(8000), decode_flac(encode_flac(clip))]

    def core_steps(self):
        return {sample["id"]: sample["given"] for sample in self.dataset()}

    def core_shards(self):
        members = []
        for shard in self.dataset().shards:
            with tarfile.open(shard) as tar:
                for member in tar:
                    data = tar.extractfile(member).read()
                    is_audio = member.name.endswith("flac")
                    members.append(
                        [
                            shard.name,
                            member.name,
                            decode_flac(data).samples.tobytes() if is_audio else data,
                        ]
                    )
        return json.dumps(summary(members))

    def core_dataset(self):
        """Without the sizes and digests of FLAC, which are its library's."""
        data = self.dataset()
        digests = np.load(data.path / "digests.npy")
        return {
            "keys": [
                *data.info,
                *data.info["provenance"],
                *data.info["files"],
                *data.info["shards"][0],
            ],
            **{
                key: data.info[key]
                for key in ("splits", "fields", "dropped", "flagged", "held_out")
            },
            "index": str(data.index.schema) + str(data.index.drop_columns("members").to_pylist()),
            "lines": [
                (data.path / name).read_bytes() for name in ("dropped.jsonl", "flagged.jsonl")
            ],
            "digests": str(digests.dtype)
            + str(digests[["key", "row", "row_audio", "start", "end"]].tolist()),
        }

    @cache  # noqa: B019
    def dataset(self):
        project = Project(self.folder / "project", clips=5)
        project.rows[0] |= {"extra": {"b": [1.5], "a": None}, "speaker": 7, "duration": 9}
        project.rows += [project.rows[1] | {"id": f"copy{at}"} for at in range(4)]
        project.plugin(NOTE, steps="Note")
        project.recipe["steps"][1:] = ["note"]
        project.recipe |= {"splits": {"test": 0.4}, "shards": {"count": 2, "dtype": "float16"}}
        with builds_inline():
            project.build()
        return project.open()

    def measure(self, name):
        """A part's versions, the libraries that its cache key has, and its output."""
        kind, _, part = name.partition(" ")
        if kind == "core":
            declared, libraries = {part: getattr(versions, part.upper())}, {"soxr"}
            output = getattr(self, f"core_{part}")()
        else:
            cls = built_ins()[name]
            plugins, output = getattr(self, f"{kind}s")(cls)
            declared = {"own": vars(cls).get("version")}
            if any("audio" in core_versions(each) for each in plugins):
                declared["audio"] = versions.AUDIO
            libraries = {library for each in plugins for library in libraries_of(each)}
        libraries = {library: version(library).partition("+")[0] for library in sorted(libraries)}
        return {"versions": declared, "libraries": libraries, "output": summary(output)}


def names():
    return [
        *(f"core {part}" for part in ("audio", "steps", "shards", "dataset")),
        *sorted(built_ins()),
    ]


def record():
    """Write the record again, but for a part whose output changed under the same cache key."""
    recorded = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    lines, stale = [], []
    with TemporaryDirectory() as folder:
        parts = Parts(Path(folder))
        for name in names():
            now = parts.measure(name)
            before = recorded.get(name, {"output": None})
            if all(before.get(key) == now[key] for key in ("versions", "libraries")):
                stale += [] if agree(before["output"], now["output"]) else [name]
                now = before
            lines.append(f"{json.dumps(name)}: {json.dumps(now, ensure_ascii=False)}")
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return f"Raise the version of: {', '.join(stale)}" if stale else None


if __name__ == "__main__":
    sys.exit(record())
