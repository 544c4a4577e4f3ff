"""What a build makes of a file of decisions."""

import json
import shutil

import numpy as np
import pytest

from speechbuild import BuildError, RecipeError
from speechbuild.review.session import ClipChoice, Review
from tests.support import computed, content_of, noise

pytestmark = pytest.mark.usefixtures("inline")

# `cuts` stands for `split` or `segment`, with cuts that a test can move.
CUTTER = """
    class Cuts(Step):
        name, reads, writes = "cuts", ("recording",), ("recording", "text", "words")
        timed_fields = ("words",)
        at: list[float]
        def process(self, recording):
            pieces = []
            for start, end in zip(self.at, self.at[1:]):
                seconds = range(round(start), round(end))
                fields = {
                    "recording": recording.cut(start, end - start),
                    "text": " ".join(f"w{second}" for second in seconds),
                    "words": [[f"w{each}", at, at + 1] for at, each in enumerate(seconds)],
                }
                pieces.append(Piece(f"@{start:.3f}-{end:.3f}", fields))
            return pieces
    """


def write(project, *lines):
    project.recipe["review"] = "decisions.jsonl"
    text = "".join(json.dumps(line) + "\n" for line in lines)
    (project.folder / "decisions.jsonl").write_text(text)


def line(action, number, **values):
    return {"action": action, "id": f"audio/clip{number}", **values}


def review_of(project):
    options = dict.fromkeys(("output", "cache")) | {"overrides": {}}
    project.recipe["review"] = "decisions.jsonl"
    return Review(project.save(), options)


def decide(project, *choices):
    """Make decisions as the page does, which also records where each clip lies."""
    review = review_of(project)
    for action, name, *value in choices:
        review.decide(ClipChoice(action, "manifest", name, *value))


def texts(project):
    return {name: sample["text"] for name, sample in project.samples().items()}


def reasons(project):
    return {each["id"]: each["reason"] for each in project.dropped()}


def test_a_build_redoes_only_the_decided_clips_and_plan_foresees_that(project):
    project.recipe["steps"].insert(1, {"filter": {"max_duration": 1.05}})
    project.rows[1]["normalized_text"] = "an outdated form"
    project.build()
    before = texts(project)
    write(
        project,
        line("set_text", 1, text="a first try"),
        line("set_text", 1, text=" Corrected. "),
        line("drop", 2),
        line("drop", 3),
        line("keep", 3),
        line("keep", 7),
        line("set_speaker", 4, speaker="ann"),
    )
    plan = project.plan()
    summary = project.build()
    assert computed(summary) == {"resample": 0, "filter": 0, "trim": 1, "text": 2}
    changes = {"added": 1, "removed": 1, "changed": 2, "moved": 0}
    assert summary["changes"] == plan["changes"] == changes
    counts = dict.fromkeys(("dropped", "overruled", "texts", "speakers"), 1)
    assert summary["review"] == counts | {"renames": 0}
    assert summary["warnings"] == []
    del before["audio/clip2"]
    assert texts(project) == before | {"audio/clip1": "Corrected.", "audio/clip7": "this is clip7"}
    assert project.samples()["audio/clip4"]["speaker"] == "ann"
    assert reasons(project) == {"audio/clip2": "reviewed", "audio/clip6": "too_long"}
    assert project.plan()["up_to_date"]
    project.assert_equals_a_clean_build()


def test_undoing_every_decision_gives_the_first_dataset_again(project):
    project.build()
    first = content_of(project.output)
    write(project, line("set_text", 1, text="this"), line("drop", 2))
    project.build()
    write(project)
    assert set(computed(project.build()).values()) == {0}
    assert content_of(project.output) == first


@pytest.mark.parametrize("by", ["review", "override"])
def test_a_correction_empties_the_columns_that_were_made_from_the_old_text(project, by):
    made = {
        "phonemes": "DH IH S",
        "phone_ids": [7, 2],
        "column_5": "_ n i _",
        "text_pc": "This is.",
    }
    others = {"phone_model": "a b c", "text_source": "a book", "column_6": "calm", "ipa_score": 1}
    del project.rows[3:]
    for row in project.rows:
        row |= made | others
    fixes = ["that is clip0", project.rows[1]["text"]]
    if by == "review":
        write(project, *(line("set_text", at, text=text) for at, text in enumerate(fixes)))
    else:
        rows = [f"audio/clip{at},{text}" for at, text in enumerate(fixes)]
        (project.folder / "fixes.csv").write_text("\n".join(["id,text", *rows]))
        project.recipe["steps"].insert(1, {"override": {"path": "fixes.csv"}})
    assert project.build()["warnings"] == []
    samples = project.samples()
    found = [{name: samples[f"audio/clip{at}"][name] for name in made | others} for at in range(3)]
    assert found == [dict.fromkeys(made) | others, made | others, made | others]


def test_a_correction_outranks_override_and_is_cleaned_like_any_text(project):
    (project.folder / "fixes.csv").write_text("id,text\naudio/clip0,from the table\n")
    project.recipe["steps"][1:] = [{"override": {"path": "fixes.csv"}}, {"text": {"case": "lower"}}]
    write(project, line("set_text", 0, text="From The Review", was="from the table"))
    for _ in range(2):
        project.build()
        assert texts(project)["audio/clip0"] == "from the review"
        project.recipe["steps"][1:] = project.recipe["steps"][:0:-1]


def test_a_keep_lets_no_held_out_audio_into_train_and_no_ignored_clip_back(project):
    from tests.support import speech

    held_out = speech(0, 16000).samples
    project.add("exact", held_out)
    project.add("near", held_out * 0.5)
    project.add("best", speech(1, 16000).samples)
    project.add("spare", speech(1, 16000).samples * 0.5)
    project.write_manifest("test.jsonl", [project.rows[8] | {"id": "held"}])
    project.recipe["sources"].append({"manifest": {"path": "test.jsonl", "split": "test"}})
    project.recipe["steps"][1:] = [{"filter": {"ignore_ids": {"manifest": ["audio/clip0"]}}}]
    names = ("audio/exact", "audio/near", "audio/best", "audio/spare", "audio/clip0")
    keeps = [{"action": "keep", "id": name} for name in names]
    write(project, *keeps)
    project.build()
    assert reasons(project) == {"audio/clip0": "ignored", "audio/exact": "held_out_copy"}

    project.recipe["steps"].append("dedupe")
    # Dropping the held-out clip does not bring its copies back either.
    write(project, *keeps, {"action": "drop", "id": "held"})
    warnings = project.build()["warnings"]
    expected = dict.fromkeys(names[:2], "near_duplicate") | {"audio/clip0": "ignored"}
    assert reasons(project) == expected | {"held": "reviewed"}
    assert "a keep does not overrule: 'audio/clip0' (ignored), 'audio/exact'" in warnings[-1]


class TestMovedCuts:
    @pytest.fixture
    def cut(self, project):
        project.rows.clear()
        project.add("talk", noise(1, 12))
        del project.rows[0]["text"]
        project.plugin(CUTTER, steps="Cuts")

        def cut(*times):
            project.recipe["steps"] = [{"cuts": {"at": times}}, "resample", "text"]
            project.recipe["steps"].insert(2, {"filter": {"drop_pattern": "w11"}})
            summary = project.build()
            shipped = {name.partition("@")[2]: text for name, text in texts(project).items()}
            return shipped, summary["warnings"]

        cut(0, 3, 6, 9, 12)
        decide(
            project,
            ("set_text", "audio/talk@0.000-3.000", "w0 fixed w2"),
            ("keep", "audio/talk@0.000-3.000"),
            ("drop", "audio/talk@6.000-9.000"),
            ("keep", "audio/talk@9.000-12.000"),
        )
        return cut

    def test_decisions_hold_while_cuts_move_within_pauses(self, cut, project):
        shipped, warnings = cut(0.1, 3.1, 5.9, 8.9, 12)
        assert shipped == {
            "0.100-3.100": "w0 fixed w2",
            "3.100-5.900": "w3 w4 w5",
            "8.900-12.000": "w9 w10 w11",
        }
        assert warnings == []
        assert project.samples()["audio/talk@0.100-3.100"]["words"][1] == ["fixed", 1, 2]
        marks = review_of(project).dataset().marks
        assert (int(marks.is_decided.sum()), list(marks.texts.values())) == (3, ["w0 fixed w2"])

    def test_a_longer_piece_gets_the_correction_and_the_drop_but_not_the_keep(self, cut, project):
        shipped, warnings = cut(0, 5, 7, 12)
        assert shipped == {"0.000-5.000": "w0 fixed w2 w3 w4"}
        assert sorted(reasons(project).values()) == ["pattern", "reviewed"]
        assert "were not applied: 'audio/talk@0.000-3.000' (line 2), " in warnings[0]

    def test_a_repeated_line_counts_once_and_a_later_one_on_the_row_outranks(self, cut, project):
        first = json.loads((project.folder / "decisions.jsonl").read_text().partition("\n")[0])
        longer = first | {"text": "w0 w1 w2 too"}
        write(project, longer, longer | {"at": "later"})
        assert cut(0, 5, 12)[0] == {"0.000-5.000": "w0 w1 w2 too w3 w4"}
        piece = {key: value for key, value in first.items() if key not in ("text", "was")}
        write(project, piece | {"action": "drop"}, {"action": "keep", "id": "audio/talk"})
        shipped, warnings = cut(0, 3, 12)
        assert (len(shipped), warnings) == (2, [])

    def test_parts_of_a_corrected_piece_wait_for_another_look(self, cut, project):
        shipped, warnings = cut(0, 2, 3, 6, 7, 9, 11, 12)
        assert set(shipped) == {"3.000-6.000", "9.000-11.000", "11.000-12.000"}
        assert reasons(project)["audio/talk@0.000-2.000"] == "stale_correction"
        assert "Correct or keep them again: 'audio/talk@0.000-2.000', " in warnings[0]
        decide(project, ("set_text", "audio/talk@0.000-2.000", "w0 fixed"))
        decide(project, ("keep", "audio/talk@2.000-3.000"))
        shipped, warnings = cut(0, 2, 3, 6, 7, 9, 11, 12)
        assert (shipped["0.000-2.000"], shipped["2.000-3.000"], warnings) == ("w0 fixed", "w2", [])


def test_decisions_follow_the_audio_when_ids_change_or_trade_places(project):
    project.build()
    decide(project, ("drop", "audio/clip0"), ("set_text", "audio/clip1", "corrected"))
    for number, row in enumerate(project.rows):
        row["id"] = f"audio/clip{(number + 1) % 8}"
    project.recipe["sources"][0]["manifest"]["name"] = "renamed"
    assert project.build()["warnings"] == []
    assert reasons(project) == {"audio/clip1": "reviewed"}
    assert [name for name, text in texts(project).items() if text == "corrected"] == ["audio/clip2"]


def test_spans_are_told_apart_where_they_overlap_and_followed_where_numbered_anew(project):
    project.add("talk", noise(9, 9))
    spans = [(0, 3), (1, 3), (5, 3)]
    talk = project.rows.pop()
    project.rows[:] = [
        talk | {"id": f"cue{number}", "offset": offset, "duration": duration}
        for number, (offset, duration) in enumerate(spans)
    ]
    project.build()
    decide(project, ("drop", "cue0"), ("set_text", "cue2", "corrected"))
    project.rows[2]["id"] = "cue3"
    project.rows.append(talk | {"id": "cue2", "offset": 4.0, "duration": 0.9})
    project.build()
    assert texts(project) == {"cue1": "this is talk", "cue2": "this is talk", "cue3": "corrected"}


class TestRowsThatAreDividedAnew:
    @pytest.fixture
    def listing(self, project):
        """Builds one recording as some spans, or else whole, and returns the texts."""
        project.add(
            "talk", np.concatenate([np.r_[noise(at, 2), np.zeros(16000)] for at in range(3)])
        )
        talk, other = project.rows[-1], project.rows[0]

        def listing(*spans, text="text 0 text 1 text 2"):
            cues = [
                talk | {"id": f"cue{at}", "offset": start, "duration": length, "text": f"text {at}"}
                for at, (start, length) in enumerate(spans)
            ]
            project.rows[:] = [other, *(cues or [talk | {"text": text}])]
            project.build()
            return {name: own for name, own in texts(project).items() if "clip" not in name}

        return listing

    def test_a_cues_decisions_are_about_its_part_of_the_file(self, project, listing):
        listing((0, 2), (3, 2), (6, 2))
        decide(project, ("set_text", "cue1", "fixed"))
        assert listing() == {"audio/talk": "text 0 fixed text 2"}
        write(project)
        listing((0, 2), (3, 2), (6, 2))
        decide(project, ("drop", "cue1"))
        project.recipe["steps"] = ["split", "resample"]
        assert len(listing(text="")) == 2
        assert list(reasons(project).values()) == ["reviewed"]

    def test_a_files_correction_is_not_the_text_of_each_cue(self, project, listing):
        listing()
        decide(project, ("set_text", "audio/talk", "text 0 text 1 text two"))
        assert listing((0, 2), (3, 2), (6, 2)) == {"cue0": "text 0", "cue1": "text 1"}
        assert set(reasons(project).values()) == {"stale_correction"}

    def test_every_part_of_a_dropped_cue_stays_out(self, project, listing):
        listing((0, 2), (3, 5))
        decide(project, ("drop", "cue1"))
        assert listing((0, 2), (3, 3), (6, 2)) == {"cue0": "text 0"}


def test_a_step_that_gives_the_text_works_as_it_did_before_the_correction(project):
    # As `transcribe` does for a row without a text, and `segment` for a row that it leaves whole.
    givers = """
        class Hear(Step):
            name, optional_reads, writes = "hear", ("text",), ("text", "lang")
            def process(self, text):
                return {"text": text or "heard", "lang": "" if text else "fr"}

        class Fit(Step):
            name, reads, writes = "fit", ("recording",), ("recording",)
            optional_reads = ("text",)
            def process(self, recording, text):
                if text == "corrected":
                    raise Drop("misread")
                return {"recording": recording.cut(0.1, 0.4)}
        """
    project.plugin(givers, steps="Hear, Fit")
    del project.rows[0]["text"]
    for steps in (["resample", "hear", "text"], ["fit", "resample", "hear", "text"]):
        project.recipe["steps"] = steps
        write(project)
        project.build()
        decide(project, *(("set_text", f"audio/clip{at}", "corrected") for at in (0, 1)))
        assert project.build()["changes"] == {"added": 0, "removed": 0, "changed": 2, "moved": 0}
        assert [project.samples()["audio/clip0"][key] for key in ("text", "lang")] == [
            "corrected",
            "fr",
        ]


def test_the_text_to_correct_keeps_its_case_and_its_spelt_numbers(project):
    project.rows[0] |= {"text": "In fifty-five.", "raw_text": "In 55."}
    project.rows[1] |= {"text": "In May."}
    project.recipe["steps"][2] = {"text": {"case": "lower"}}
    project.build()
    clips = review_of(project).dataset().clips
    offered = [clips.given_text(clips.find(None, f"audio/clip{at}")) for at in (0, 1)]
    assert offered == ["in fifty-five.", "In May."]


def test_a_copy_of_a_file_does_not_inherit_the_drop_of_a_row_that_is_gone(project):
    shutil.copy(project.folder / "audio/clip0.wav", project.folder / "audio/copy.wav")
    project.rows.append({"audio_filepath": "audio/copy.wav", "text": "a copy"})
    project.build()
    decide(project, ("drop", "audio/copy"))
    project.rows.pop()
    (warning,) = project.build()["warnings"]
    assert "audio/clip0" in texts(project)
    assert warning.endswith("were not applied: 'audio/copy' (line 1)")


def test_new_audio_keeps_a_correction_unless_the_text_is_new_too(project):
    project.build()
    decide(project, *(("set_text", f"audio/clip{number}", "corrected") for number in (0, 1)))
    decide(project, ("set_text", "audio/clip0", "better"))
    project.add("clip0", noise(20))
    project.add("clip1", noise(21), text="another sentence")
    del project.rows[:2]
    unapplied, changed = project.build()["warnings"]
    assert [texts(project)[f"audio/clip{at}"] for at in (0, 1)] == ["better", "another sentence"]
    assert unapplied.endswith("'audio/clip1' (line 2)")
    assert "the audio has changed since" in changed


def test_a_decision_on_a_speed_copy_is_about_every_copy(project):
    project.recipe["steps"].append("speed")
    project.build()
    decide(project, ("drop", "audio/clip0-sp0.9"), ("set_text", "audio/clip1-sp1.1", "new"))
    assert project.build()["changes"] == {"added": 0, "removed": 3, "changed": 3, "moved": 0}
    assert {len(each["text_tokens"]) for each in project.open() if "clip1" in each["id"]} == {3}


class TestSpeakers:
    @pytest.fixture
    def speakers(self, project):
        """The name of a held-out speaker, and those of two in train."""
        for number, row in enumerate(project.rows):
            row["speaker"] = f"s{number}"
        project.recipe["splits"] = {"test": 0.4, "by": "speaker"}
        project.build()
        held_out = [each["speaker"] for each in project.open("test")]
        return held_out[0], *[each["speaker"] for each in project.open("train")][:2]

    @staticmethod
    def voices(project):
        return {
            each["id"]: (each["speaker"], each["speaker_id"], each["split"])
            for each in project.open()
        }

    def test_a_new_name_keeps_the_split_and_the_number(self, project, speakers):
        before, review = self.voices(project), review_of(project)
        for number in range(8):
            review.rename_speaker(f"s{number}", f"voice {number}")
        assert project.build()["warnings"] == []
        renamed = {at: (name.replace("s", "voice "), *rest) for at, (name, *rest) in before.items()}
        assert self.voices(project) == renamed
        assert review.dataset().marks.column("speaker").str.starts_with("voice").all()
        write(project)
        project.build()
        assert self.voices(project) == before

    def test_a_step_that_chooses_by_an_old_name_is_refused(self, project, speakers):
        review_of(project).rename_speaker("s1", "Ann")
        for step in (
            {"filter": {"where": {"speaker": {"not": "s1"}}}},
            {"pad": {"only": {"speaker": "s1"}}},
        ):
            project.recipe["steps"][3:] = [step]
            with pytest.raises(RecipeError, match="the speaker 's1', who is 'Ann'"):
                project.build()

    def test_names_can_trade_places(self, project, speakers):
        before, review = self.voices(project), review_of(project)
        for old, new in (("s0", "spare"), ("s1", "s0"), ("spare", "s1")):
            review.rename_speaker(old, new)
        for name, clip in (("s1", "audio/clip0"), ("s0", "audio/clip1")):
            project.rows[2]["text"] = name
            project.build()
            assert self.voices(project)[clip] == (name, *before[clip][1:])

    def test_merged_speakers_are_held_out_if_one_was(self, project, speakers):
        held_out, trained, _ = speakers
        review_of(project).rename_speaker(held_out, trained)
        assert project.build()["changes"]["moved"] == 1
        assert [each["speaker"] for each in project.open("test")].count(trained) == 2

    def test_a_merge_with_a_speaker_of_a_test_source_fails_the_build(self, project, speakers):
        project.add("held", noise(50), speaker="guest")
        project.write_manifest("test.jsonl", [project.rows.pop()])
        project.recipe["sources"].append({"manifest": {"path": "test.jsonl", "split": "test"}})
        write(project, {"action": "merge_speaker", "speaker": speakers[1], "to": "guest"})
        project.recipe["splits"]["test"] = 0.001
        with pytest.raises(BuildError, match="'guest' is in test and train"):
            project.build()

    def test_a_correction_does_not_move_a_held_out_clip_to_train_unasked(self, project, speakers):
        held_out, trained, _ = speakers
        decide(project, ("set_speaker", f"audio/clip{held_out[1:]}", trained))
        with pytest.raises(BuildError, match=r"(?s)would be in train.*undo that decision"):
            project.build()

    def test_a_rename_takes_earlier_corrections_along_and_a_missed_one_is_named(self, project):
        rename = {"action": "rename_speaker", "speaker": "ann", "to": "bo"}
        write(
            project,
            line("set_speaker", 0, speaker="ann"),
            rename,
            line("set_speaker", 1, speaker="ann"),
            rename | {"speaker": "nobody"},
        )
        (warning,) = project.build()["warnings"]
        assert [self.voices(project)[f"audio/clip{at}"][0] for at in (0, 1)] == ["bo", "ann"]
        assert warning.endswith("were not applied: 'nobody' (line 4)")


class TestMissingKey:
    def test_decisions_beside_the_recipe_refuse_the_build(self, project):
        project.build()
        write(project, line("drop", 0))
        for named in (None, "misspelt.jsonl"):
            project.recipe["review"] = named
            with pytest.raises(RecipeError, match=r"Write `review: decisions\.jsonl` in the"):
                project.build()
        project.recipe["review"] = False
        assert project.build()["kept"] == 8

    def test_the_file_of_the_last_build_is_missed_under_any_name(self, project):
        write(project, line("drop", 0))
        fixes = (project.folder / "decisions.jsonl").rename(project.folder / "fixes.txt")
        project.recipe["review"] = "fixes.txt"
        project.build()
        del project.recipe["review"]
        with pytest.raises(RecipeError, match=r"Write `review: fixes\.txt`"):
            project.build()
        project.recipe["review"] = "fixes.txt"
        fixes.unlink()
        with pytest.raises(RecipeError, match="does not exist, and the dataset was built with"):
            project.build()

    def test_other_files_of_that_name_are_left_alone(self, project):
        project.write_manifest("court-decisions.jsonl", project.rows)
        project.write_manifest("decisions.jsonl", [{"action": "drop", "id": "of another corpus"}])
        assert project.build()["kept"] == 8
        review = Review(project.path, dict.fromkeys(("output", "cache")) | {"overrides": {}})
        assert review.journal.path.name == "recipe-decisions.jsonl"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"action": "delete", "id": "a"}', "Invalid enum value 'delete'"),
        ('{"action": "drop", "ids": "a"}', "unknown field `ids`"),
        ('{"action": "set_text", "id": "a", "text": " "}', "needs `text`"),
        ('{"action": "keep", "id": "a", "text": "lost"}', "takes no `text`"),
        ('{"action": "drop", "id": "a", "start": 1}', "both `start` and `end`"),
        ('{"action": "drop", "id": "a', "truncated"),
        ("<<<<<<< HEAD", "merge conflict"),
    ],
)
def test_a_bad_line_is_refused_with_its_place(project, text, cause):
    project.recipe["review"] = "decisions.jsonl"
    project.write_manifest("decisions.jsonl", [line("drop", 0), "", text])
    with pytest.raises(RecipeError, match=rf"decisions\.jsonl:3: .*{cause}"):
        project.build()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_is_read_and_added_to(project, encoding):
    project.build()
    text = json.dumps(line("set_text", 0, text="cafe\u0301"), ensure_ascii=False)
    (project.folder / "decisions.jsonl").write_bytes(f"\r\n{text}".encode(encoding))
    decide(project, ("drop", "audio/clip1"), ("drop", "audio/clip2"))
    assert project.build()["kept"] == 6
    assert texts(project)["audio/clip0"] == "caf\u00e9"


def test_a_correction_to_a_piece_that_is_made_after_tokenizing_fails_the_build(project):
    halves = """
        class Halves(Step):
            name, reads, writes = "halves", ("audio",), ("audio",)
            def process(self, audio):
                halves = enumerate(np.array_split(audio.samples, 2))
                return [Piece(f"-{at}", {"audio": Audio(half, 16000)}) for at, half in halves]
        """
    project.plugin(halves, steps="Halves")
    project.recipe["steps"].append("halves")
    project.build()
    decide(project, ("drop", "audio/clip0-1"))
    project.build()
    assert reasons(project) == {"audio/clip0-1": "reviewed"}
    decide(project, ("set_text", "audio/clip1-0", "half"))
    with pytest.raises(BuildError, match="made only after its text is tokenized"):
        project.build()
    project.recipe["steps"][2:] = ["halves", "text"]
    project.build()
    assert np.shape(project.samples()["audio/clip1-0"]["text_tokens"]) == (4,)
    assert texts(project)["audio/clip1-1"] == "this is clip1"
