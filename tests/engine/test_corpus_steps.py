import re

import pytest

from speechbuild import BuildError, CorpusStep, Drop, RecipeError, Step
from speechbuild.testing import check_step
from tests.support import answer, computed, content_of, noise

pytestmark = pytest.mark.usefixtures("inline")

PLUGIN = """
    class Measure(Step):
        name = "measure"
        reads = ("audio",)
        writes = (Array("_level", time_axis=None),)

        def process(self, audio):
            return {"_level": np.array([np.abs(audio.samples).max()])}

    class Loudest(CorpusStep):
        name = "loudest"
        preceded_by = (Measure(),)
        reads = ("_level",)
        writes = ("is_loudest",)
        floor: float = 0

        def process_corpus(self, table):
            levels = [float(each[0]) for each in table["_level"]]
            top = int(np.argmax(levels))
            table.warn(f"{table.ids[top]} is the loudest")
            for row, level in enumerate(levels):
                if level < self.floor:
                    yield Drop("quiet", "it is quiet", twin=top)
                else:
                    yield {"is_loudest": row == top}

    class Shout(Step):
        name = "shout"
        reads = ("text", "is_loudest")
        writes = ("shouted",)

        def process(self, text, is_loudest):
            return {"shouted": text.upper() if is_loudest else text}

    class Voices(CorpusStep):
        name = "voices"
        reads = ("voice",)
        writes = ("speaker",)
        remembers = "speaker"

        def process_corpus(self, table):
            first = {}
            for name, voice in zip(table.ids, table["voice"]):
                yield {"speaker": "like " + first.setdefault(voice, name)}

        def keep_names(self, table, old, new):
            kept = {fresh: name for name, fresh in zip(old, new) if name}
            return [kept.get(fresh, fresh) for fresh in new]
"""
RESAMPLE = {"resample": {"sample_rate": 16000}}


@pytest.fixture
def corpus(project):
    project.plugin(PLUGIN, steps="Loudest, Shout, Voices")
    project.add("loud", noise(20) * 2)
    project.add("quiet", noise(21) / 100)
    project.recipe["steps"] = [RESAMPLE, {"loudest": {"floor": 0.1}}, "shout"]
    return project


def loudest(project):
    return [name for name, sample in project.samples().items() if sample["is_loudest"]]


def test_a_corpus_step_gives_fields_drops_twins_and_warnings(corpus):
    summary = corpus.build()

    assert loudest(corpus) == ["audio/loud"]
    (line,) = corpus.dropped()
    assert (line["id"], line["step"], line["reason"]) == ("audio/quiet", "loudest", "quiet")
    assert (line["twin_source"], line["twin"]) == ("manifest", "audio/loud")
    assert "_level" not in corpus.open().info["fields"]
    assert "_level" not in corpus.samples()["audio/loud"]
    assert (
        summary["warnings"] == corpus.build()["warnings"] == ["loudest: audio/loud is the loudest"]
    )


def test_work_follows_the_verdicts(corpus):
    corpus.build()

    corpus.add("louder", noise(22) * 3)
    work = computed(corpus.build())
    assert work == {"resample": 1, "loudest.measure": 1, "loudest": 11, "shout": 2}
    assert loudest(corpus) == ["audio/louder"]

    corpus.rows[0]["text"] = "corrected"
    assert computed(corpus.build()) == dict.fromkeys(work, 0) | {"shout": 1}

    corpus.recipe["steps"][1] = {"loudest": {"floor": 0}}
    plan = corpus.plan()["steps"]
    assert (plan["loudest"]["at_least"], plan["loudest.measure"]["at_most"]) == (11, 0)
    assert computed(corpus.build()) == dict.fromkeys(work, 0) | {"loudest": 11, "shout": 1}

    answer("cache", "gc", corpus.cache, "--keep-days=0")
    corpus.recipe["shards"] = {"count": 2}
    assert {each["at_most"] for each in corpus.plan()["steps"].values()} == {0}
    assert computed(corpus.build()) == dict.fromkeys(work, 0)


def test_a_copy_of_a_held_out_clip_does_not_come_back_into_train_unasked(corpus):
    loud = corpus.rows.pop(-2)
    corpus.write_manifest("test.jsonl", [loud])
    corpus.recipe["sources"].append({"manifest": {"path": "test.jsonl", "split": "test"}})
    corpus.build()
    corpus.recipe["steps"] = [RESAMPLE]
    with pytest.raises(BuildError, match="such as 'audio/quiet', a copy of 'audio/loud'"):
        corpus.build()
    assert corpus.build(accept_changes=True)["dropped"] == 0


def test_such_a_copy_does_not_come_into_a_dataset_that_extends_this_one(corpus):
    corpus.write_manifest("test.jsonl", [corpus.rows.pop(-2)])
    corpus.recipe["sources"].append({"manifest": {"path": "test.jsonl", "split": "test"}})
    corpus.build()
    corpus.recipe |= {"steps": [RESAMPLE], "extends": str(corpus.output)}
    later = corpus.folder / "later"
    with pytest.raises(BuildError, match="such as 'audio/quiet', a copy of 'audio/loud'"):
        corpus.build(output=later)
    corpus.build(output=later, accept_changes=True)
    corpus.add("new", noise(40))
    assert corpus.build(output=later)["changes"]["added"] == 1


def test_workers_and_the_order_of_rows_make_no_difference(corpus):
    corpus.build()
    corpus.rows.reverse()
    corpus.build()
    clean = corpus.folder / "clean"
    done = corpus.cli("--workers=2", "--output", clean / "out", "--cache", clean / "cache")
    assert done.returncode == 0, done.stderr
    assert content_of(corpus.output) == content_of(clean / "out")


def test_damaged_verdicts_and_arrays_are_computed_again(corpus):
    corpus.build()
    before = content_of(corpus.output)
    for file in [
        *corpus.cache.glob("packs/loudest-*/*"),
        *corpus.cache.glob("packs/measure-*/*.pack"),
    ]:
        file.write_bytes(b"????" + file.read_bytes()[4:])
    (corpus.output / "index.parquet").unlink()
    assert computed(corpus.build())["loudest"] == 10
    assert content_of(corpus.output) == before


def test_only_and_missing_fields_keep_rows_out_of_the_table(corpus):
    corpus.rows[0] |= {"voice": "a", "lang": "de"}
    corpus.rows[1] |= {"lang": "de"}
    corpus.rows[2] |= {"voice": "a", "lang": "en"}
    corpus.recipe["steps"] = [RESAMPLE, {"voices": {"only": {"lang": "de"}}}]
    corpus.build()
    speakers = {name: each["speaker"] for name, each in corpus.samples().items() if each["speaker"]}
    assert speakers == {"audio/clip0": "like audio/clip0"}
    assert [(each["id"], each["reason"]) for each in corpus.dropped()] == [
        ("audio/clip1", "missing_field")
    ]


def test_names_are_kept_until_renumbering(corpus):
    def speakers(**options):
        corpus.build(**options)
        return {sample["speaker"] for sample in corpus.open()}

    corpus.recipe["sources"][0]["manifest"]["set"] = {"voice": "a"}
    corpus.recipe["steps"] = [RESAMPLE, "voices"]
    assert speakers() == {"like audio/clip0"}
    corpus.add("a", noise(30))
    assert speakers() == {"like audio/clip0"}
    assert speakers(renumber=True) == {"like audio/a"}


def test_names_outlive_a_later_step_that_drops_or_renames_their_clips(corpus):
    corpus.rows = [row | {"voice": at} for row, at in zip(corpus.rows, "aabb", strict=False)]
    corpus.recipe["steps"] = [RESAMPLE, "voices"]
    corpus.build()
    # From now on, a first build would name both voices otherwise.
    corpus.add("a", noise(30), voice="a")
    corpus.add("b", noise(31), voice="b")
    (corpus.folder / "ann.csv").write_text("id,speaker\naudio/clip2,ann\naudio/clip3,ann")
    unwanted = {"filter": {"where": {"speaker": {"not": "like audio/clip0"}}}}
    corpus.recipe["steps"] += [unwanted, {"override": {"path": "ann.csv"}}]
    corpus.build()

    corpus.recipe["steps"].pop()
    corpus.build()
    assert [sample["speaker"] for sample in corpus.open()] == ["like audio/clip2"] * 3


@pytest.mark.parametrize("writer", ["voices", {"override": {"path": "speakers.csv"}}])
def test_splits_follow_speakers_that_a_step_writes(corpus, writer):
    corpus.rows.clear()
    lines = ["id,speaker"]
    for number in range(36):
        corpus.add(f"c{number:02}", noise(number, 0.05), voice=number % 12)
        lines.append(f"audio/c{number:02},like audio/c{number % 12:02}")
    (corpus.folder / "speakers.csv").write_text("\n".join(lines))
    corpus.recipe["splits"] = {"test": 0.4, "by": "speaker"}
    corpus.recipe["steps"] = [RESAMPLE, writer]
    summary = corpus.build()
    found = {name: sample["split"] for name, sample in corpus.samples().items()}
    assert set(summary["splits"]) == {"train", "test"}
    assert not summary["warnings"]
    elsewhere = (f"--{option}={corpus.folder / option}" for option in ("output", "cache"))
    assert not corpus.plan(f"--set=extends={corpus.output}", *elsewhere)["warnings"]

    corpus.add("late", noise(99, 0.05), voice=3)
    assert not corpus.plan()["warnings"]

    # The same splits as if the source had named those speakers.
    corpus.rows.pop()
    for row in corpus.rows:
        row["speaker"] = f"like audio/c{row['voice']:02}"
    corpus.recipe["steps"] = [RESAMPLE]
    assert corpus.build()["changes"]["moved"] == 0
    assert {name: sample["split"] for name, sample in corpus.samples().items()} == found


@pytest.mark.parametrize("early", ["loudest", {"filter": {"only": {"split": "train"}}}])
def test_a_step_that_needs_splits_cannot_precede_the_speakers(corpus, early):
    corpus.rows[0]["voice"] = "a"
    corpus.recipe["splits"] = {"test": 0.4, "by": "speaker"}
    corpus.recipe["steps"] = [RESAMPLE, early, "voices"]
    with pytest.raises(RecipeError, match=r"depends on the splits.*Move it below `voices`"):
        corpus.build()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return [None]", "1 verdicts for the table's 8 rows"),
        ("return [None] * 9", "more verdicts than the table's 8 rows"),
        ("return [{'x': 1}] * 8", "for 'audio/clip0', it returned the fields ['x']"),
        ("return [Drop('a', twin=8)] * 8", "its twin, 8, is no row"),
        ("return 1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_bug_fails_the_build_and_names_the_step(project, body, message):
    source = f"class Bad(CorpusStep):\n name = 'bad'\n def process_corpus(self, table): {body}"
    project.plugin(source, steps="Bad")
    project.recipe["steps"] = [RESAMPLE, "bad"]
    with pytest.raises(BuildError, match=f"the step bad failed: .*{re.escape(message)}"):
        project.build()
    assert not (project.output / "dataset.json").exists()


class Length(Step):
    name = "length"
    reads = ("text",)
    writes = ("_length",)

    def process(self, text):
        return {"_length": len(text)}


class Longest(CorpusStep):
    name = "longest"
    preceded_by = (Length(),)
    reads = ("_length",)

    def process_corpus(self, table):
        longest = max(table["_length"])
        return [None if each == longest else Drop("short") for each in table["_length"]]


class Stateful(Longest):
    _calls: int = 0

    def process_corpus(self, table):
        self._calls += 1
        return [Drop("short", str(self._calls))] * len(table)


def test_the_kit_runs_the_preceding_steps_and_finds_state():
    rows = [{"id": "b", "text": "long"}, {"id": "a", "text": "no"}]
    kept, dropped = check_step(Longest(), rows)
    assert (kept, dropped.reason) == (None, "short")
    with pytest.raises(AssertionError, match="keeps state"):
        check_step(Stateful(), rows)
