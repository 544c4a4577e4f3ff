import codecs

import fsspec
import pytest
import yaml
from praatio import textgrid

from speechbuild import BadRow, Url
from speechbuild_corpora.subtitles.source import Subtitles
from tests.support import command


def clock(seconds, comma=","):
    return f"00:{seconds // 60:02.0f}:{seconds % 60:06.3f}".replace(".", comma)


def srt(*cues):
    blocks = (
        f"{number}\n{clock(start)} --> {clock(end)}\n{text}\n"
        for number, (start, end, text) in enumerate(cues, 1)
    )
    return "\n".join(blocks)


def vtt(*cues):
    blocks = (
        f"{clock(start, '.')} --> {clock(end, '.')} align:start position:0%\n{text}\n"
        for start, end, text in cues
    )
    return "\n".join(["WEBVTT\nKind: captions\n", *blocks])


def in_turn(*texts):
    """Cues of two seconds, one after the other."""
    return [(2 * at, 2 * at + 2, text) for at, text in enumerate(texts)]


class Rows:
    def __init__(self, source):
        rows = list(source.utterances())
        self.kept = [row for row in rows if not isinstance(row, BadRow)]
        self.bad = [row for row in rows if isinstance(row, BadRow)]
        self.notes = source.notes
        self.ids = [row.id for row in self.kept]
        self.texts = self.column("text")
        self.reasons = [row.reason for row in self.bad]
        self.spans = [
            (row.recording.offset, round(row.recording.offset + row.recording.duration, 3))
            for row in self.kept
        ]

    def column(self, name):
        return [row.fields.get(name) for row in self.kept]


@pytest.fixture
def read(tmp_path):
    """Reads these files. The source opens no audio, so that may be empty."""

    def read(files, audio=("talk.wav",), **settings):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        if not isinstance(files, dict):
            files = {"talk.srt": files}
        for name, content in (dict.fromkeys(audio, "") | files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Rows(Subtitles(path=folder, **settings))

    return read


def test_a_build_ships_each_sentences_audio_and_accounts_for_the_rest(corpus):
    corpus.audio("talk.wav", 10)
    corpus.audio("bare.wav")
    cues = [(1, 2, "ANN: It was"), (2, 3.5, "<i>late</i>."), (4, 5, "[door slams]")]
    corpus.text("talk.en.srt", srt(*cues, (9, 10.3, "BOB: Bye."), (20, 21, "Gone.")))
    corpus.text("lost.srt", srt(*cues))
    assert corpus.init() == "subtitles"
    assert corpus.table("text", "speaker", "lang") == {
        "talk@1.0": ("It was late.", "ANN", "en"),
        "talk@9.0": ("Bye.", "BOB", "en"),
    }
    corpus.assert_audio("talk@1.0", corpus.clips["talk.wav"][16000:56000])
    corpus.assert_audio("talk@9.0", corpus.clips["talk.wav"][144000:])
    assert {line["origin"]: line["reason"] for line in corpus.dropped()} == {
        "corpus/bare.wav": "no_subtitles",
        "corpus/lost.srt": "bad_row",
        "corpus/talk.en.srt:10": "no_speech",
        "corpus/talk.en.srt:18": "span_past_end",
    }
    assert any("no subtitles" in warning for warning in corpus.summary["warnings"])


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ('{\\an8}<font color="red">Tom &amp; <b>Jo</b></font>&nbsp;ran.', "Tom & Jo ran."),
        ("<c.loud>One</c><00:00:01.000><c> two</c>\nthree", "One two three"),
        ("[sighs] Well (laughs), fine *coughs*.", "Well, fine."),
        ("(door opens) Come in. (Applause)", "Come in."),
        ("[phone\nringing] Hello?", "Hello?"),
        (
            "DNA (or so they say) is *very* long (DNA).",
            "DNA (or so they say) is *very* long (DNA).",
        ),
        ("If a < b and c > d, AT&T&copy wins", "If a < b and c > d, AT&T&copy wins"),
        ("Note: it is 10:30, so A --> B", "Note: it is 10:30, so A --> B"),
        ("10:30 - 11:00 is free", "10:30 - 11:00 is free"),
        ("-5 degrees", "-5 degrees"),
        ("1984", "1984"),
        ("- [gasps]\n- You!", "You!"),
        ("<ruby>今日<rt>きょう</rt></ruby>は\n晴れ", "今日は晴れ"),
    ],
)
def test_only_what_is_said_stays(read, written, said):
    cues = in_turn(written, "The end.")
    for files in ({"talk.srt": srt(*cues)}, {"talk.vtt": vtt(*cues)}):
        assert read(files, join=False).texts == [said, "The end."]


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        ("[Music]", "no_speech"),
        ("(audience members talk among themselves)", "no_speech"),
        ("♪♪", "no_speech"),
        ("", "no_speech"),
        ("♪ la la love ♪", "music"),
        ("we met [inaudible 00:03] there", "incomplete_text"),
        ("what the [&nbsp;__&nbsp;] is it", "incomplete_text"),
        ("- Ready?\n- Yes.", "overlap"),
        ("Ready?\n-Yes.", "overlap"),
        ("- Ready? - Yes.", "overlap"),
        ("ready &gt;&gt; yes", "overlap"),
        ("<v Ann>Ready?</v> <v Bob>Yes.</v>", "overlap"),
        ("ANN: Ready?\nBOB: Yes.", "overlap"),
    ],
)
def test_a_cue_that_does_not_ship_is_never_inside_a_clip(read, written, reason):
    rows = read(srt((0, 1, "So we"), (1, 1.5, written), (1.5, 3, "went on.")))
    assert rows.texts == ["So we", "went on."]
    assert [(row.reason, row.origin.line) for row in rows.bad] == [(reason, 6)]


@pytest.mark.parametrize(
    "damaged",
    [
        "00:00:01,000 -> 00:00:01,500\nlost",
        "00:00:01,000 - 00:00:01,500\nlost",
        "00:00:0l,000 --> 00:00:01,500\nlost",
        "00:00:01,000 -->\nlost",
        "00:00:01,500 --> 00:00:01,000\nlost",
        "00:00:01,000 --> 00:00:75,000\nlost",
        "-00:00:01,000 --> 00:00:01,500\nlost",
        "00:00:01,000 --> 00:00:01,500\nl\udcf6st",
        "lost",
    ],
)
def test_a_malformed_cue_is_reported_and_spoils_no_other(read, damaged):
    text = srt((0, 1, "So we"), (1, 1.5, "lost"), (1.5, 3, "went on."))
    text = text.replace("00:00:01,000 --> 00:00:01,500\nlost", damaged)
    rows = read(text.encode(errors="surrogateescape"))
    assert rows.texts == ["So we", "went on."]
    assert [(row.reason, row.origin.line) for row in rows.bad] in [
        [("bad_row", at)] for at in (5, 6)
    ]


def test_text_after_a_blank_line_is_never_silently_lost(read):
    cues = in_turn("One\n\ntwo.", "Three.")
    assert read(srt(*cues)).texts == ["One two.", "Three."]
    rows = read({"talk.vtt": vtt(*cues) + "\nNOTE checked\nby me\n"})
    assert (rows.texts, rows.reasons) == (["Three."], ["bad_row"])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-16"),
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\r\n").encode(),
        lambda text: text.replace("\n\n", "\n").encode(),
        lambda text: text.replace("\n", " \n").encode(),
        lambda text: text.replace(",000", "").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, save):
    rows = read(save(srt(*in_turn("Café\nau lait.", "Two."))))
    assert (rows.texts, rows.spans, rows.bad) == (["Café au lait.", "Two."], [(0, 2), (2, 4)], [])


def test_another_encoding_is_a_setting(read):
    assert read(srt((0, 1, "Café.")).encode("cp1252"), encoding="cp1252").texts == ["Café."]


SAID = ["so we said", "no", "no", "no", "and then left"]


def youtube(word_times, holds, said=SAID):
    cues = []
    for at, (above, line) in enumerate(zip([" ", *said], said, strict=False)):
        timed = line.replace(" ", f"<{clock(2 * at + 1, '.')}> ") if word_times else line
        cues.append((2 * at, 2 * at + 2 - 0.01 * holds, f"{above}\n{timed}"))
        if holds:
            cues.append((2 * at + 1.99, 2 * at + 2, f"{line}\n "))
    return cues


@pytest.mark.parametrize(
    "files",
    [
        {"talk.vtt": vtt(*youtube(word_times=True, holds=True))},
        {"talk.srt": srt(*youtube(word_times=False, holds=True)).replace("\n \n", "\n")},
        {"talk.srt": srt(*youtube(word_times=False, holds=False))},
        {"talk.srt": srt(*((at, min(10, end + 2), text) for at, end, text in in_turn(*SAID)))},
    ],
    ids=["youtube", "converted", "roll-up", "staggered"],
)
def test_rolling_captions_give_each_line_as_often_as_it_is_said(read, files):
    rows = read(files, join=False)
    assert (rows.texts, rows.bad) == (SAID, [])
    assert rows.spans == [(start, end) for start, end, _ in in_turn(*SAID)]
    assert read(files).texts == ["so we said no no no and then left"]


@pytest.mark.parametrize("holds", [True, False])
def test_the_line_of_a_malformed_rolling_cue_does_not_move_to_the_next(read, holds):
    text = srt(*youtube(False, holds, ["a", "b", "c", "d", "e", "f"]))
    rows = read(text.replace("00:00:04,000 -->", "00:00:04,000 ->"))
    assert (rows.texts, rows.spans) == (["a b", "d e f"], [(0, 4), (6, 12)])


def test_growing_and_highlighted_lines_count_once(read):
    growing = in_turn("We", "We all", "We all went", "We all went home.", "Then", "Then rain.")
    assert read(srt(*growing)).spans == [(0, 8), (8, 12)]
    rows = read(srt(*in_turn("<u>Go</u> on.", "Go on.", "Go <u>on.</u>", "<u>Stop.</u>")))
    assert (rows.texts, rows.spans) == (["Go on.", "Stop."], [(0, 6), (6, 8)])


def test_lines_that_are_said_again_stay_in_ordinary_subtitles(read):
    cues = in_turn("Run.", "Run.", "Run.\nRun for it.", "Why?", "Just run.")
    assert read(srt(*cues)).texts == ["Run.", "Run.", "Run. Run for it.", "Why?", "Just run."]


@pytest.mark.parametrize(
    ("texts", "speakers"),
    [
        (["<v.loud Ann Lee>A.", "B.", "<v Bob>C."], ["Ann Lee", "Ann Lee", "Bob"]),
        (["Ann Lee: A.", "Bob: B.", "Ann Lee: C."], ["Ann Lee", "Bob", "Ann Lee"]),
        (["A.", "ANN (on phone): B.", "C."], [None, "ANN", None]),
        (["ANN: A.", "- B.", "C."], ["ANN", None, None]),
        ([">> ANN: A.", "B.", ">> C."], ["ANN", "ANN", None]),
        (
            ["[SPEAKER_00]: A.", "Speaker 2: B.", "MAN: C."],
            ["talk/SPEAKER_00", "talk/Speaker 2", "talk/MAN"],
        ),
    ],
)
def test_speakers_are_taken_where_they_are_given(read, texts, speakers):
    rows = read(srt(*in_turn(*texts)))
    assert (rows.texts, rows.column("speaker")) == (["A.", "B.", "C."], speakers)


def test_words_before_a_colon_are_not_taken_for_a_name(read):
    texts = ["Chapter One: The Sea.", "Question: Why?", "It rains.", "So.", "Question: How?", "So."]
    rows = read(srt(*in_turn(*texts)))
    assert (rows.texts, set(rows.column("speaker"))) == (texts, {None})


def test_cues_are_joined_within_a_sentence_and_a_turn(read):
    cues = in_turn("I met Mr.", "Lee, and...", "...he left.", "Then I", "- What?", "ANN: So")
    rows = read(srt(*cues, (12, 13, "BOB: no"), (15, 16, "way.")))
    expected = ["I met Mr. Lee, and... ...he left.", "Then I", "What?", "So", "no", "way."]
    assert (rows.texts, rows.spans[0]) == (expected, (0, 6))
    cues = in_turn("one", "two,", "three", "four", "five.")
    assert read(srt(*cues), max_duration=9).texts == ["one two,", "three four five."]
    assert read(srt(*in_turn("你好", "再见"))).texts == ["你好", "再见"]


def test_an_edit_changes_no_id_but_its_own(read):
    cues = in_turn(*(f"Sentence {number}." for number in range(6)))
    before = read(srt(*cues)).ids
    after = read(srt(cues[1], (4, 5, "Other words."), (5, 6, "More."), *cues[3:])).ids
    assert set(before) ^ set(after) == {"talk@0.0", "talk@5.0"}


def test_texts_that_overlap_are_dropped_or_marked(read):
    cues = [(0, 4, "ANN: Long."), (1, 2, "BOB: Yes."), (3.95, 6, "BOB: Mine."), (5, 6, "[music]")]
    rows = read(srt(*cues))
    assert (rows.texts, rows.reasons) == (["Mine."], ["overlap", "overlap", "no_speech"])
    assert "1.00 s with BOB on line 6" in rows.bad[0].detail
    assert read(srt(*cues), overlaps="keep").column("overlapped") == [True, True, False]


def rttm(name, *turns):
    return "".join(
        f"SPEAKER {name} 1 {start} {end - start} <NA> <NA> {speaker} <NA> <NA>\n"
        for start, end, speaker in turns
    )


def test_one_rttm_serves_many_files_and_keeps_their_voices_apart(read):
    text = rttm("a", (0, 5, "SPEAKER_00"), (2, 3, "ann")) + rttm("b c", (1, 2, "SPEAKER_00"))
    text += "SPKR-INFO a 1 <NA> <NA> <NA> unknown ann <NA>\nSPEAKER a 1 x\n" + rttm(
        "d", (0, 1, "x")
    )
    files, audio = {"all.rttm": text}, ["wav/a.wav", "wav/b c.wav"]
    rows = read(files, audio)
    assert rows.spans == [(0, 2), (3, 5), (1, 2)]
    assert rows.column("speaker") == ["wav/a/SPEAKER_00", "wav/a/SPEAKER_00", "wav/b c/SPEAKER_00"]
    expected = [(1, "overlap"), (2, "overlap"), (5, "bad_row"), (6, "bad_row")]
    assert sorted((row.origin.line, row.reason) for row in rows.bad) == expected
    assert set(read(files, audio, speakers="global").column("speaker")) == {"SPEAKER_00"}


def test_real_meetings_ship_exactly_the_time_that_has_one_voice(corpora):
    rows = Rows(Subtitles(path=corpora / "meetings"))
    for file in sorted((corpora / "meetings").glob("*.rttm")):
        voices = {}
        for cells in map(str.split, file.read_text().splitlines()):
            start = round(1000 * float(cells[3]))
            for instant in range(start, start + round(1000 * float(cells[4]))):
                voices.setdefault(instant, set()).add(cells[7])
        shipped = {
            instant: {row.fields["speaker"]}
            for row, (start, end) in zip(rows.kept, rows.spans, strict=True)
            if row.id.startswith(file.stem)
            for instant in range(round(1000 * start), round(1000 * end))
        }
        assert shipped == {at: names for at, names in voices.items() if len(names) == 1}


def test_stm_gives_channels_and_plain_words(read):
    text = """;; a comment
call A ann 0 2 <o,f0,female> the(2) <sil> { cat / kat } (uh) {NOISE} sat <unk>
call B bob 1 3 yes
call A gap 2 4 <o,,unknown> IGNORE_TIME_SEGMENT_IN_SCORING
talk 1 eve 0 2 so we
talk 1 eve 2 4 went on
"""
    rows = read({"stm/all.stm": text}, ["sph/call.sph", "sph/talk.sph"])
    assert rows.ids == ["sph/call@0.0", "sph/call@1.0-ch1", "sph/talk@0.0", "sph/talk@2.0"]
    assert rows.texts == ["the cat uh sat", "yes", "so we", "went on"]
    assert [row.recording.channel for row in rows.kept] == [0, 1, None, None]
    assert (rows.column("speaker"), rows.reasons) == (["ann", "bob", "eve", "eve"], ["skipped"])


@pytest.fixture
def grid(tmp_path):
    def grid(tiers, form="long_textgrid"):
        made = textgrid.Textgrid(0, 9)
        for name, intervals in tiers.items():
            made.addTier(textgrid.IntervalTier(name, intervals, 0, 9))
        made.addTier(textgrid.PointTier("bell", [(1, "ding")], 0, 9))
        made.save(str(tmp_path / "made"), form, includeBlankSpaces=True)
        return (tmp_path / "made").read_text()

    return grid


WORDS = [(1, 1.3, "so"), (1.3, 1.6, "we"), (1.6, 2, "went"), (3, 3.3, "far"), (3.3, 3.6, "off")]
PHONES = [(at / 10, (at + 1) / 10, "AH0") for at in range(10, 20)]


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_a_textgrids_tiers_are_speakers(read, grid, form):
    tiers = {"Zoë": [(1, 4, 'She said "no"\ntwice')], "B": [(5, 6, "Oh"), (7, 8, "{LG}")]}
    text = grid(tiers | {"Zoë - words": WORDS, "t9": PHONES, "notes": [(1, 6, "loud")]}, form)
    rows = read({"talk.TextGrid": text.rstrip().encode("utf-16")})
    assert (rows.texts, rows.spans) == (['She said "no" twice', "Oh"], [(1, 4), (5, 6)])
    assert rows.column("speaker") == ["Zoë", "talk/B"]
    assert rows.reasons == ["no_speech", "other_tier", "other_tier", "other_tier"]
    assert "{LG}" in text.splitlines()[rows.bad[0].origin.line - 1]
    assert read({"talk.TextGrid": text}, tiers=["notes"]).texts == ["loud"]

    cut = read({"talk.TextGrid": text[: text.index("ding") - 9]})
    assert (cut.kept, cut.reasons, len(cut.notes)) == ([], ["bad_row"], 1)


def test_an_aligners_words_are_joined_into_phrases(read, grid):
    rows = read({"talk.TextGrid": grid({"words": WORDS, "phones": PHONES})})
    assert (rows.texts, rows.column("speaker")) == (["so we went", "far off"], [None, None])


@pytest.mark.parametrize(
    ("names", "settings", "chosen", "lang"),
    [
        (["srt", "vtt", "rttm"], {}, "vtt", None),
        (["srt", "vtt"], {"format": "srt"}, "srt", None),
        (["cc.srt"], {}, "cc.srt", None),
        (["mp4.srt"], {}, "mp4.srt", None),
        (["pt-BR.sdh.srt", "en.forced.srt"], {}, "pt-BR.sdh.srt", "pt-BR"),
        (["de.vtt", "en-orig.vtt"], {}, "en-orig.vtt", "en"),
        (["de.vtt", "srt"], {}, "srt", None),
        (["de.vtt", "en-GB.srt", "vtt"], {"lang": "en"}, "en-GB.srt", "en"),
    ],
)
def test_one_file_is_read_for_a_recording(read, names, settings, chosen, lang):
    files = {f"v1.2.{name}": srt((0, 1, name)) for name in names}
    if "rttm" in names:
        files["v1.2.rttm"] = rttm("waveform", (0, 1, "A"))
    rows = read(files, ["v1.2.mp4"], **settings)
    assert (rows.ids, rows.texts, rows.column("lang")) == (["v1.2@0.0"], [chosen], [lang])
    assert rows.reasons == ["other_subtitles"] * (len(names) - 1)


def test_no_translation_is_taken_by_chance(corpus):
    corpus.audio("talk.wav", 2)
    for lang in ("de", "en"):
        corpus.text(f"talk.{lang}.srt", srt((0, 1, lang)))
    result = command("init", corpus.root, "--output", corpus.path)
    assert "decide on `lang`" in result.stderr
    assert "subtitles in de, en" in command("build", corpus.path).stderr
    assert not corpus.output.exists()


def test_subtitles_pair_only_with_their_own_audio(read):
    files = dict.fromkeys(["srt/ann/1.srt", "srt/eve/2.srt", "x/3.part2.srt"], srt((0, 1, "Hi.")))
    rows = read(files, ["wav/ann/1.wav", "wav/ann/1.mp4", "wav/bob/2.wav", "x/3.wav"])
    assert [row.recording.path[-9:] for row in rows.kept] == ["ann/1.wav"]
    assert sorted(rows.reasons) == [*["bad_row"] * 2, *["no_subtitles"] * 2, "other_audio"]


def test_a_folder_may_be_at_a_url(tmp_path):
    store, top = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    store.pipe({f"{top}/a/talk.wav": b"", f"{top}/a/talk.en.srt": srt((0, 1, "Hi.")).encode()})
    rows = Rows(Subtitles(path=Url(top)))
    store.rm(top, recursive=True)
    assert (rows.ids, rows.kept[0].recording.path) == (["a/talk@0.0"], f"{top}/a/talk.wav")


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        (["a.srt", "a.txt", "b.srt", "b.txt"], "subtitles"),
        (["a.srt", "a.txt", "b.txt"], "folder"),
        (["a.rttm", "a.txt", "b.rttm", "b.txt"], "folder"),
        (["a.rttm", "b.rttm"], "subtitles"),
    ],
)
def test_init_takes_the_reading_that_gives_more(corpus, files, kind):
    for name in "ab":
        corpus.audio(f"{name}.wav", 2)
    for name in files:
        corpus.text(name, rttm(name[0], (0, 1, "A")) if "rttm" in name else srt((0, 1, "Hi.")))
    assert command("init", corpus.root, "--output", corpus.path).exit_code == 0
    assert list(yaml.safe_load(corpus.path.read_text())["sources"][0]) == [kind]
