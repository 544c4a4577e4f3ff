"""Random edits, interruptions and damage. Each build must equal a clean one, do exact work, and do
no harm unasked.

What is expected comes from a model that knows each step's inputs and each clip's sound by how the
corpus was made, and nothing of keys or digests. `make bench` runs a longer search with a new seed.
"""

import os
import re
import shutil
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from speechbuild import BuildError, DatasetError, open_dataset
from speechbuild.cache import digest_cache
from speechbuild.shards import writing
from speechbuild.steps import computing
from tests.second_process import build_elsewhere
from tests.support import Project, answer, computed, content_of, noise

LEVEL = """
from pathlib import Path
class Level(Step):
    name = "level"
    version = {version}
    reads = ("audio",)
    writes = (Array("level"),)
    scale: Path
    def process(self, audio):
        return {{"level": audio.samples[::100] * float(self.scale.read_text())}}
class Rank(CorpusStep):
    name = "rank"
    version = 1
    reads = ("text",)
    writes = ("is_last",)
    def process_corpus(self, table):
        for row, text in enumerate(table["text"]):
            is_repeat = text.startswith("t") and text in table["text"][:row]
            yield Drop("repeat") if is_repeat else {{"is_last": row == len(table) - 1}}
class Mark(Step):
    name = "mark"
    version = 1
    reads = ("text", "is_last")
    writes = ("marked",)
    def process(self, text, is_last):
        return {{"marked": text + "!" if is_last else text}}
"""
JUNK = 0
NAMES = st.sampled_from("abcdefgh")
SOUNDS = st.integers(JUNK, 9)
TEXTS = st.sampled_from(["one", "two", "three", "¡cuatro!", "五", " "])
# Without its shards, a build has to read the cache.
THEN = st.sampled_from(["lose the shards", "build", "wait"])
LAYOUTS = st.sampled_from(["by_sample", "by_field"])
SETTINGS = st.one_of(
    st.tuples(st.just("top_db"), st.sampled_from([40, 50, 60])),
    st.tuples(st.sampled_from(["version", "scale"]), st.integers(1, 2)),
    st.tuples(
        st.just("shards"), st.sampled_from([{"count": 1}, {"count": 3}, {"max_size": 90_000}])
    ),
    st.tuples(st.just("layout"), LAYOUTS),
    st.tuples(st.just("workers"), st.sampled_from([1, 2])),
    st.tuples(st.just("name"), st.sampled_from(["corpus", "other"])),
    st.tuples(st.just("source"), st.sampled_from(["first", "second"])),
)
REFUSALS = []


class Killed(BaseException):
    pass


class State(NamedTuple):
    """A dataset, as the model sees it."""

    source: str
    #: The sound and the split of each clip.
    clips: dict[str, tuple[int, str]]
    symbols: dict[str, list[str]]

    def sounds(self, split):
        return {sound for sound, own in self.clips.values() if own == split}

    def leaks_into(self, later):
        """Whether a sound that was held out, and only that, is in train."""
        return bool(self.sounds("valid") & later.sounds("train"))

    def moves_into(self, later):
        """Whether a held-out clip's name is in train, as when its source was renamed."""
        names = self.clips.keys() & later.clips.keys()
        return any(
            (self.clips[each][1], later.clips[each][1]) == ("valid", "train") for each in names
        )


def fades(sound):
    """Its second half is 46 dB down, so a `top_db` of 40 cuts it, and 50 and 60 do not."""
    return sound % 2


class Machine(RuleBasedStateMachine):
    def __init__(self, root, layout="by_sample"):
        super().__init__()
        self.project = Project(Path(mkdtemp(dir=root)) / "project", clips=0)
        self.project.recipe |= {"max_faulty": 1, "splits": {"valid": 0.4}}
        self.options = {"top_db": 60, "version": 1, "scale": 1, "shards": {"count": 3}}
        self.options |= {"workers": 1, "name": "corpus", "source": "first", "layout": layout}
        # By output: its dataset, and after an interruption the one that may have replaced it.
        self.states = defaultdict(list)
        self.texts, self.sounds = {}, {}
        # The work whose result is sure to be cached, and the work whose result may be.
        self.sure, self.possible = set(), set()
        self.packs = defaultdict(set)
        self.last_needs, self.last_tables, self.clean_builds = {}, {}, {}
        self.harmed = self.interrupted = False

    def teardown(self):
        shutil.rmtree(self.project.folder.parent)

    @initialize(rows=st.dictionaries(NAMES, st.tuples(SOUNDS, TEXTS), min_size=5))
    def first_build(self, rows):
        for name, (sound, text) in {**rows, "always": (10, "always")}.items():
            self.texts[name] = text
            self.write_audio(name, sound)
        self.build()

    @rule(name=NAMES, text=TEXTS, then=THEN)
    def write_row(self, name, text, then):
        self.texts[name] = text
        self.go_on(then)

    @rule(name=NAMES, sound=SOUNDS, then=THEN)
    def replace_audio(self, name, sound, then):
        self.write_audio(name, sound)
        self.go_on(then)

    @rule(name=NAMES, what=st.sampled_from(["row", "audio"]))
    def remove(self, name, what):
        (self.texts if what == "row" else self.sounds).pop(name, None)
        if name not in self.sounds:
            self.audio(name).unlink(missing_ok=True)

    @rule(how=st.sampled_from(["cut the manifest", "blank the texts", "rename the source"]))
    def harm_a_full_corpus(self, how):
        """The other rules seldom leave enough clips for a loss or a move to be refused."""
        for sound, name in enumerate("abcdefgh", 1):
            self.texts[name] = "one"
            self.write_audio(name, sound)
        self.build()
        if how == "rename the source":
            self.options["source"] = "second" if self.options["source"] == "first" else "first"
        elif how == "blank the texts":
            self.texts |= dict.fromkeys("abcdefgh", " ")
        else:
            self.texts = {"always": "always"}
        self.build()

    @rule(kept=st.integers(0, 2), then=THEN)
    def cut_manifest(self, kept, then):
        others = [name for name in self.texts if name != "always"]
        self.texts = {name: self.texts[name] for name in ("always", *others[:kept])}
        self.go_on(then)

    @rule(change=SETTINGS, then=THEN)
    def change_setting(self, change, then):
        self.options.update([change])
        self.go_on(then)

    @rule(how=st.sampled_from(["touch", "reorder", "move"]), then=THEN)
    def change_nothing(self, how, then):
        if how == "touch":
            os.utime(self.audio("always"))
        elif how == "reorder":
            self.texts = dict(reversed(self.texts.items()))
        else:
            old = self.project
            self.project = Project(old.folder.with_name(f"{old.folder.name}x"), clips=0)
            self.project.recipe = old.recipe
            shutil.rmtree(self.project.folder)
            old.folder.rename(self.project.folder)
        self.go_on(then)

    @rule(
        where=st.sampled_from(
            ["level-*/*.pack", "*.pack", "*.manifest", "webdataset-*/*", "files/*", "*", "output"]
        ),
        which=st.integers(0, 999),
        how=st.sampled_from(["flip", "truncate", "delete"]),
        at=st.floats(0, 0.999),
        then=THEN,
    )
    def damage(self, where, which, how, at, then):
        if where == "output":
            found = [*self.output.glob("*.*"), *self.output.glob("shards/*")]
        else:
            found = self.project.cache.rglob(where)
        # By age, since the names of packs are random.
        files = sorted(
            (each for each in found if each.is_file()), key=lambda each: each.stat().st_mtime_ns
        )
        if not files:
            return
        file = files[which % len(files)]
        data = bytearray(file.read_bytes())
        if how == "delete" or not data:
            file.unlink()
        else:
            data[int(at * len(data))] ^= 4
            file.write_bytes(data if how == "flip" else data[: int(at * len(data))])
        if file.suffix == ".pack":
            step = file.parent.name.partition("-")[0]
            merged = {work for work in self.sure if work[0] == step}
            self.sure -= self.packs.get(file.name, merged)
        self.harmed |= where != "output"
        # Damage can make a version number newer, and a newer dataset is never built over.
        if re.search(rb'"format_version": [56]', data):
            file.unlink(missing_ok=True)
        self.go_on(then)

    @rule(how=st.sampled_from(["", "--keep-days=0", "--max-size=150kB"]), then=THEN)
    def collect(self, how, then):
        if not (self.project.cache / "format-version-1").exists():
            return
        answer("cache", "gc", self.project.cache, *how.split())
        self.packs.clear()
        if self.harmed or "size" in how:
            self.sure.clear()
            self.harmed = True
        elif how:
            self.sure &= set().union(*self.last_needs.values())
            if not self.interrupted:
                self.possible = set(self.sure)
        self.go_on(then)

    @rule(name=NAMES, text=TEXTS, renames=st.integers(0, 4))
    def interrupt_publishing(self, name, text, renames):
        self.texts[name] = text
        self.interrupt(renames, into=(self.output, self.output / "shards"))

    @rule(renames=st.integers(0, 70))
    def interrupt(self, renames, into=None):
        """Every durable write ends in a rename, and the dead neither write nor clean up."""
        self.save()
        self.last_tables.pop(self.output.name, None)
        before, clean = self.published(), self.clean()
        self.states[self.output.name].append(self.state_of(clean))
        try:
            self.watched_build(renames, into, accept_changes=True)
        except Killed:
            self.interrupted = True
            journal = self.output / ".speechbuild/publishing.json"
            assert (
                journal.exists()
                or self.published() == before
                or content_of(self.output) == content_of(clean)
            )
            with suppress(DatasetError):
                open_dataset(self.output)
                assert not journal.exists()
        else:
            self.states[self.output.name] = [self.state_of(self.output)]
            self.last_needs[self.output.name] = set(self.needs())

    @rule()
    def build(self):
        self.save()
        clean = self.clean()
        accept_changes = self.is_refused(self.state_of(clean))
        needs, sure, possible = self.needs(), set(self.sure), set(self.possible)
        before, inodes = self.published(), self.inodes()
        plan = self.project.plan(f"--workers={self.options['workers']}")
        with patch.object(writing, "_write", wraps=writing._write) as write:
            summary, done = self.watched_build(accept_changes=accept_changes)
        after = self.published()
        assert content_of(self.output) == content_of(clean)
        self.check_numbers_and_changes(summary)
        assert set(needs) - possible <= done <= set(needs) - sure
        self.check_corpus_step(summary)
        for step, count in computed(summary).items():
            if step == "rank":
                continue
            own = [work for work in needs if work[0] == step]
            # One number, unless damage or a size limit has left a result in doubt.
            least, most = (sum(work not in cached for work in own) for cached in (possible, sure))
            assert least <= count <= most
            assert summary["steps"][step]["reused"] == len(own) - count
        changed = {
            name for name in after if name.endswith(".tar") and after[name] != before.get(name)
        }
        assert summary["shards"]["written"] == len(changed)
        assert {name for name, each in self.inodes().items() if each != inodes.get(name)} == changed
        assert summary["kept"] + summary["dropped"] == len(self.texts)
        if not self.harmed:
            assert write.call_count <= len(changed)
            for step, count in computed(summary).items():
                assert plan["steps"][step]["at_least"] <= count <= plan["steps"][step]["at_most"]
            if (
                "count" in self.options["shards"]
                and plan["shards"]["at_most"] is not None
                and not self.interrupted
            ):
                assert plan["shards"]["at_least"] <= len(changed) <= plan["shards"]["at_most"]
        self.last_needs[self.output.name] = set(needs)

    def check_corpus_step(self, summary):
        """It works on all its rows or on none, and on none while its table stays the same."""
        options, verdicts = self.options, self.verdicts()
        cuts = [fades(self.sounds[name]) and options["top_db"] == 40 for name in verdicts]
        table = options["source"], [(name, self.texts[name]) for name in verdicts], cuts
        counts = summary["steps"]["rank"]
        assert sorted(counts.values()) == [0, len(verdicts)]
        if table == self.last_tables.get(self.output.name) and not self.harmed:
            assert counts["computed"] == 0
        self.last_tables[self.output.name] = table
        for row in open_dataset(self.output).index.select(["id", "is_last"]).to_pylist():
            assert row["is_last"] is verdicts[row["id"].removeprefix("audio/")]

    def verdicts(self):
        """For each clip that reaches `rank`: whether it is the last, or None if it is dropped."""
        names = sorted(name for name, text in self.texts.items() if text.strip())
        names = [name for name in names if self.sounds.get(name, JUNK) != JUNK]
        texts = [self.texts[name] for name in names]
        return {
            name: None if text in ("two", "three") and text in texts[:at] else name == names[-1]
            for at, (name, text) in enumerate(zip(names, texts, strict=True))
        }

    def is_refused(self, state):
        """Try the build unasked, if it could do harm. It must be refused if it does."""
        assert not state.sounds("train") & state.sounds("valid")
        with_text = (name for name, text in self.texts.items() if text.strip())
        readable = {name for name in with_text if self.sounds.get(name, JUNK) != JUNK}
        earlier = self.states[self.output.name]
        must = [old.leaks_into(state) or len(old.clips) - len(readable) >= 5 for old in earlier]
        may = [
            old.moves_into(state)
            or len(old.clips.keys() - readable if old.source == state.source else old.clips) >= 5
            for old in earlier
        ]
        if not any(must + may):
            return False
        before = self.published()
        try:
            self.watched_build()
        except BuildError as error:
            assert "--accept-changes" in str(error)  # noqa: PT017
            assert self.published() == before
            self.interrupted = True
            REFUSALS.append(str(error))
            return True
        # The first build into an output may have been killed before it left a dataset.
        assert not all(must) or not before
        self.check_numbers_and_changes(None)
        return False

    def check_numbers_and_changes(self, summary):
        earlier, now = self.states[self.output.name], self.state_of(self.output)
        for name, symbols in earlier[0].symbols.items() if earlier else ():
            assert now.symbols[name][: len(symbols)] == symbols
        if summary and len(earlier) == 1 and earlier[0].symbols:
            changes = summary["changes"]
            assert changes["added"] - changes["removed"] == len(now.clips) - len(earlier[0].clips)
            assert any(changes.values()) or now.clips == earlier[0].clips
        self.states[self.output.name] = [now]

    def state_of(self, folder):
        """Only a dataset in the output has numbers to keep."""
        data = open_dataset(folder)
        names = (name.removeprefix("audio/") for name in data.index["id"].to_pylist())
        splits = zip(names, data.index["split"].to_pylist(), strict=True)
        kept = ("vocabulary", "speakers") if folder == self.output else ()
        return State(
            self.options["source"],
            {name: (self.sounds[name], split) for name, split in splits},
            {name: data.info["statistics"][name]["symbols"] for name in kept},
        )

    def go_on(self, then):
        if then == "lose the shards":
            shutil.rmtree(self.output / "shards", ignore_errors=True)
        if then != "wait":
            self.build()

    def watched_build(self, renames=None, into=None, accept_changes=False):
        """Build, and note which work reached the disk. It dies after that many renames."""
        done, dead = set(), []
        store, replace, unlink = computing.store_outcome, os.replace, os.unlink
        renames = iter(range(10**9 if renames is None else renames))

        def storing(step, row, outcome, pack, encode):
            work = self.work_for(row.id.removeprefix("audio/"))[step.name]
            done.add(work)
            pack._open()
            self.packs[Path(pack._name).name].add(work)
            return store(step, row, outcome, pack, encode)

        def replacing(source, target):
            counts = into is None or Path(target).parent in into
            if dead or (counts and next(renames, None) is None):
                dead.append(True)
                raise Killed
            replace(source, target)
            self.sure |= self.packs.get(Path(target).name, set())
            self.possible |= self.sure

        with (
            patch.object(computing, "store_outcome", storing),
            patch("os.replace", replacing),
            patch("os.unlink", lambda *path, **options: dead or unlink(*path, **options)),
        ):
            return self.project.build(
                workers=self.options["workers"], accept_changes=accept_changes
            ), done

    def work_for(self, name):
        sound, options = self.sounds[name], self.options
        work = {"resample": ("resample", sound)}
        if sound != JUNK:
            is_cut = fades(sound) and options["top_db"] == 40
            work["trim"] = ("trim", sound, options["top_db"])
            work["level"] = ("level", sound, is_cut, options["version"], options["scale"])
            work["text"] = ("text", self.texts[name])
        is_last = self.verdicts().get(name)
        if is_last is not None:
            work["mark"] = ("mark", self.texts[name], is_last)
        return work

    def needs(self):
        present = [name for name in self.texts if name in self.sounds]
        return [work for name in present for work in self.work_for(name).values()]

    @property
    def output(self):
        return self.project.folder / "build" / self.options["name"]

    def audio(self, name):
        return self.project.folder / f"audio/{name}.wav"

    def write_audio(self, name, sound):
        """All sounds have one size, and the file keeps its mtime."""
        self.sounds[name], file = sound, self.audio(name)
        samples = np.r_[noise(sound, 0.3), noise(sound, 0.3) / (200 if fades(sound) else 1)]
        soundfile.write(file, samples, 16000, "PCM_16")
        if sound == JUNK:
            file.write_bytes(b"?" * file.stat().st_size)
        os.utime(file, (0, 0))

    def save(self):
        project, options = self.project, self.options
        project.rows = [
            {"audio_filepath": f"audio/{name}.wav", "text": text, "speaker": text[::-1]}
            for name, text in self.texts.items()
        ]
        project.plugin(LEVEL.format(version=options["version"]), steps="Level, Rank, Mark")
        (project.folder / "scale.txt").write_text(str(options["scale"]))
        shards = options["shards"] | {"layout": options["layout"]}
        project.recipe |= {"name": options["name"], "shards": shards}
        project.recipe["sources"][0]["manifest"]["name"] = options["source"]
        project.recipe["steps"] = [
            {"resample": {"sample_rate": 16000}},
            {"trim": {"top_db": options["top_db"]}},
            {"level": {"scale": "scale.txt"}},
            "text",
            "rank",
            "mark",
        ]
        project.save()
        time.sleep(digest_cache._SETTLING_NS / 1e9)

    def published(self):
        files = [each for pattern in ("*.*", "shards/*") for each in self.output.glob(pattern)]
        return {each.name: hash(each.read_bytes()) for each in files if each.is_file()}

    def inodes(self):
        return {each.name: each.stat().st_ino for each in self.output.glob("shards/*")}

    def clean(self):
        """Return a build from an empty cache, which is made once for each state of the inputs."""
        inputs = repr((self.project.folder, self.texts, self.sounds, self.options))
        if inputs not in self.clean_builds:
            folder = Path(mkdtemp(dir=self.project.folder.parent))
            build_elsewhere(self.project.path, output=folder / "out", cache=folder / "cache")
            self.clean_builds[inputs] = folder / "out"
        return self.clean_builds[inputs]


@pytest.mark.parametrize("layout", ["by_sample", "by_field"])
def test_any_sequence_of_changes_and_faults_ends_in_a_clean_build(
    inline, as_if_large, tmp_path, layout
):
    examples = int(os.environ.get("SPEECHBUILD_EXAMPLES", 0))
    run_state_machine_as_test(
        lambda: Machine(tmp_path, layout),
        settings=settings(
            max_examples=examples or 3,
            stateful_step_count=20,
            derandomize=not examples,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )


def test_the_machine_meets_each_kind_of_refusal(inline, tmp_path, monkeypatch):
    """A short search may meet none: even with a fixed seed, its draws follow the loaded modules."""
    monkeypatch.setattr(digest_cache, "_SETTLING_NS", 20_000_000)
    machine = Machine(tmp_path)
    machine.first_build(rows={})
    for how, harm in (
        ("cut the manifest", "has lost"),
        ("blank the texts", "has lost"),
        ("rename the source", "would be in train"),
    ):
        REFUSALS.clear()
        machine.harm_a_full_corpus(how=how)
        assert harm in REFUSALS[-1]
