"""From each layout, through `init`, to shards. Another reader confirms that the layout is real."""

import csv
import unicodedata

import pytest
import soundfile
from lhotse import recipes
from torchaudio import datasets

from speechbuild.job import fingerprints
from speechbuild_corpora.librispeech import LibriSpeech
from tests.support import command


def test_ljspeech(corpus):
    corpus.audio("LJSpeech-1.1/wavs/LJ001-0001.wav")
    corpus.text("LJSpeech-1.1/metadata.csv", 'LJ001-0001|"In 1455,|"In fourteen fifty-five,')
    assert corpus.init() == "ljspeech"
    ((name, *texts),) = datasets.LJSPEECH(corpus.root)._flist
    assert corpus.table("raw_text", "text") == {name: tuple(texts)}


@pytest.mark.parametrize(
    "lines",
    [
        ["a|Hello there, my friend.|anna"],
        ["id|speaker|text", "a|anna|Hello there, my friend."],
        ["file;text;speaker", "a;Hello there, my friend.;anna"],
    ],
)
def test_ljspeechs_layout_with_speakers_is_a_table(corpus, lines):
    corpus.audio("wavs/a.wav")
    corpus.text("metadata.csv", *lines)
    assert corpus.init() == "table"
    assert corpus.table("text", "speaker") == {"a": ("Hello there, my friend.", "anna")}


def test_librispeech(corpus):
    for subset, speaker in (("train-clean-100", 19), ("test-other", 367)):
        chapter = f"LibriSpeech/{subset}/{speaker}/198/{speaker}-198"
        corpus.audio(f"{chapter}-0000.flac")
        corpus.audio(f"{chapter}-0001.flac")
        lines = [f"{speaker}-198-000{n} IT'S NUMBER {n}" for n in range(3)]
        corpus.text(f"{chapter}.trans.txt", *lines)
    corpus.text("LibriSpeech/README.TXT", "About")
    assert corpus.init() == "librispeech"
    expected = {}
    for subset, split in (("train-clean-100", "train"), ("test-other", "test-other")):
        theirs = datasets.LIBRISPEECH(corpus.root, subset)
        for _, _, text, speaker, chapter, number in map(theirs.get_metadata, range(len(theirs))):
            expected[f"{speaker}-{chapter}-{number:04}"] = text, str(speaker), split
    assert corpus.table("text", "speaker", "split") == expected
    assert corpus.drops() == {"19-198-0002": "missing_audio", "367-198-0002": "missing_audio"}
    corpus.recipe["sources"] = [{"librispeech": {"path": "corpus"}}]
    (warning,) = corpus.build(accept_changes=True)["warnings"]
    assert "reads test-other and train-clean-100 as one" in warning


def test_libritts(corpus):
    chapter = "LibriTTS/dev-clean/84/121123/84_121123"
    for number in (1, 2):
        corpus.audio(f"{chapter}_000007_00000{number}.wav")
        corpus.text(f"{chapter}_000007_00000{number}.original.txt", f'"No. {number}')
        corpus.text(f"{chapter}_000007_00000{number}.normalized.txt", f'"Number {number}')
    corpus.text(f"{chapter}.trans.tsv", '84_121123_000007_000001\t"No. 1\t"Number 1')
    corpus.text("LibriTTS/dev-clean/84/121123/._84_121123_000007_000001.wav", "from macOS")
    assert corpus.init() == "librispeech"
    theirs = set(datasets.LIBRITTS(corpus.root, "dev-clean")._walker) - {
        "._84_121123_000007_000001"
    }
    assert corpus.table("raw_text", "text", "speaker") == {
        name: (f'"No. {name[-1]}', f'"Number {name[-1]}', "84") for name in theirs
    }
    assert (len(theirs), corpus.drops()) == (2, {})


def test_a_libritts_chapter_of_one_quotation_keeps_its_marks(corpus):
    corpus.text("1/2/1_2.trans.tsv", '1_2_0\t"Yes, sir."\t"Yes, sir."')
    (row,) = LibriSpeech(path=corpus.root).utterances()
    assert row.fields["text"] == '"Yes, sir."'


def test_multilingual_librispeech(corpus):
    for language, extension in (("polish", "flac"), ("polish_opus", "ogg"), ("dutch_opus", "ogg")):
        header = "  SPEAKER   |   GENDER   | PARTITION  |  MINUTES   |  BOOK ID   | TITLE | CHAPTER"
        corpus.text(f"mls_{language}/metainfo.txt", header, "  1 | F | train", " 2 | M", " 3 | M")
        for speaker, split in enumerate(("train", "dev", "test"), 1):
            name = f"{speaker}_{len(language)}_000000"
            corpus.text(f"mls_{language}/{split}/transcripts.txt", f'{name}\t"żółw {split}')
            path = f"mls_{language}/{split}/audio/{speaker}/{len(language)}/{name}"
            file = corpus.audio(f"{path}.{extension}")
            if extension == "ogg":
                soundfile.write(file, corpus.clips[f"{path}.ogg"], 16000, "OPUS")
                file.rename(file.with_suffix(".opus"))
    assert corpus.init("mls_polish") == "mls"
    polish = {
        each.id: (each.text, each.speaker, each.gender, "pl", split)
        for split, sets in recipes.prepare_mls(corpus.root, opus=False)["polish"].items()
        for each in sets["supervisions"]
    }
    assert (corpus.table("text", "speaker", "gender", "lang", "split"), len(polish)) == (polish, 3)
    corpus.recipe["sources"] = [{"mls": {"path": "corpus"}}]
    corpus.build(accept_changes=True)
    assert corpus.table("lang") == {"1_6_000000": ("pl",), "1_10_000000": ("nl",)}
    assert list(corpus.drops().values()) == ["held_out_copy"] * 4


@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_timit(corpus, case):
    for speaker in ("train/dr1/fcjf0", "test/dr2/mdab0"):
        for sentence in ("sa1", "sx37"):
            name = f"data/{case(f'{speaker}/{sentence}')}"
            # One widespread copy has each file as RIFF too.
            corpus.audio(f"{name}{case('.wav')}.wav")
            clip = corpus.clips[f"{name}{case('.wav')}.wav"]
            soundfile.write(corpus.root / f"{name}{case('.wav')}", clip, 16000, format="NIST")
            corpus.text(name + case(".txt"), f"0 8000 12 birds, {sentence}.")
            corpus.text(name + case(".wrd"), "0 4000 birds")
            corpus.text(name + case(".phn"), "0 4000 b")
    corpus.text("train_data.csv", "path", "data/TRAIN/DR1/FCJF0/SA1.WAV")
    assert corpus.init() == "timit"
    expected = {}
    for file in corpus.root.glob(f"data/*/*/*/*{case('.txt')}"):
        key, split = f"{file.parent.name}_{file.stem}", file.parents[2].name.lower()
        expected[key] = f"12 birds, {file.stem.lower()}.", file.parent.name, split
        if case is str.upper:
            phones = recipes.timit.get_phonemes(48)
            _, theirs = recipes.timit.prepare_recording(str(file.with_suffix(".WAV")), 48, phones)
            assert expected[key][:2] == (theirs.text, theirs.speaker)
    assert (corpus.table("text", "speaker", "split"), corpus.drops()) == (expected, {})
    assert corpus.table("gender", "dialect")[case("mdab0_sx37")] == ("M", "DR2")
    corpus.assert_audio(case("mdab0_sx37"), clip)

    corpus.recipe["sources"] = [{"timit": {"path": "corpus"}}]
    assert corpus.build(accept_changes=True)["splits"] == {"train": 2}
    corpus.recipe["sources"] = [{"folder": {"path": f"corpus/data/{case('train')}"}}]
    corpus.build(accept_changes=True)
    assert corpus.table("text", "speaker") == {
        case(f"dr1/fcjf0/{each}"): (f"12 birds, {each}.", case("fcjf0")) for each in ("sa1", "sx37")
    }


def test_a_transcript_begins_with_sample_numbers_only_beside_alignments(corpus):
    for name in ("aligned/a", "digits/a"):
        corpus.audio(f"{name}.wav")
        corpus.text(f"{name}.txt", "0 8000 miles")
    corpus.text("aligned/a.phn", "0 4000 m")
    corpus.init()
    assert corpus.table("text") == {"aligned/a": ("miles",), "digits/a": ("0 8000 miles",)}


def test_cmu_arctic(corpus):
    for speaker in ("slt", "bdl"):
        voice = f"ARCTIC/cmu_us_{speaker}_arctic"
        corpus.audio(f"{voice}/wav/arctic_a0001.wav")
        corpus.audio(f"{voice}/orig/arctic_a0001.wav", channels=2)
        corpus.text(f"{voice}/etc/txt.done.data", f'( arctic_a0001 "Author (of {speaker}), etc." )')
    assert corpus.init() == "cmu_arctic"
    assert corpus.table("text", "speaker") == {
        each.id.replace("-", "_"): (each.text, each.speaker)
        for voice in corpus.root.glob("ARCTIC/*")
        for each in arctic_by_lhotse(voice)
    }
    corpus.assert_audio("bdl_arctic_a0001", corpus.clips[f"{voice}/wav/arctic_a0001.wav"])
    corpus.audio(f"{voice}/wav/arctic_b0001.wav")
    lines = r'(arctic_a0001  "Say \"so\".")', '( arctic_a0002 "Lost." )', "arctic_a0003 Bare."
    corpus.text(f"{voice}/etc/txt.done.data", *lines)
    corpus.init(voice)
    assert corpus.table("text") == {"bdl_arctic_a0001": ('Say "so".',), "bdl_arctic_b0001": ("",)}
    assert corpus.drops() == {"bdl_arctic_a0002": "missing_audio", None: "bad_row"}


def arctic_by_lhotse(voice):
    # Lhotse would take the stereo originals for more recordings.
    (voice / "orig/arctic_a0001.wav").unlink()
    return recipes.prepare_cmu_arctic(voice)["supervisions"]


def test_speech_commands(corpus):
    root = "SpeechCommands/speech_commands_v0.02"
    for word in ("yes", "no"):
        for speaker in ("0a7c2a8d", "00176480", "1e412345"):
            corpus.audio(f"{root}/{word}/{speaker}_nohash_0.wav")
    corpus.audio(f"{root}/_background_noise_/running_tap.wav")
    corpus.text(f"{root}/validation_list.txt", "yes/00176480_nohash_0.wav")
    corpus.text(f"{root}/testing_list.txt", "yes/1e412345_nohash_0.wav", "no/1e412345_nohash_0.wav")
    expected = {}
    for subset, split in (("training", "train"), ("validation",) * 2, ("testing", "test")):
        theirs = datasets.SPEECHCOMMANDS(corpus.root, subset=subset)
        for path, _, label, speaker, _ in map(theirs.get_metadata, range(len(theirs))):
            expected[path.partition("/")[2].removesuffix(".wav")] = label, speaker, split
    (corpus.root / root / "validation_list.txt").write_text(
        '"yes\\00176480_nohash_0.wav";\r\n', "utf-16"
    )
    assert corpus.init() == "speech_commands"
    assert (corpus.table("label", "speaker", "split"), len(expected)) == (expected, 6)
    noise = "_background_noise_/running_tap"
    assert corpus.drops() == {noise: "background_noise"}
    corpus.recipe["max_faulty"] = 0
    source = {"path": f"corpus/{root}", "subset": "background_noise"}
    corpus.recipe["sources"].append({"speech_commands": source})
    corpus.build()
    assert corpus.table("label")[noise] == ("_background_noise_",)


def test_vctk(corpus):
    audio = "VCTK-Corpus-0.92/wav48_silence_trimmed"
    for name in (
        "p225/p225_001_mic1",
        "p225/p225_001_mic2",
        "p280/p280_001_mic1",
        "p315/p315_001_mic1",
    ):
        corpus.audio(f"{audio}/{name}.flac")
    for speaker in ("p225", "p280"):
        corpus.text(f"VCTK-Corpus-0.92/txt/{speaker}/{speaker}_001.txt", "Please call Stella. ")
    assert corpus.init() == "vctk"
    theirs = datasets.VCTK_092(corpus.root, "mic1")._sample_ids
    assert corpus.table("text", "speaker") == {
        "p315_001": ("", "p315"),
        **{f"{speaker}_{number}": ("Please call Stella.", speaker) for speaker, number in theirs},
    }
    corpus.assert_audio("p225_001", corpus.clips[f"{audio}/p225/p225_001_mic1.flac"])
    corpus.init(mic="mic2")
    corpus.assert_audio("p225_001", corpus.clips[f"{audio}/p225/p225_001_mic2.flac"])
    assert corpus.drops() == {"p280_001": "missing_audio"}


def test_the_older_vctk(corpus):
    corpus.audio("wav48/p225/p225_001.wav")
    corpus.text("txt/p225/p225_001.txt", "Ask her.")
    assert (corpus.init(), corpus.table("text")) == ("vctk", {"p225_001": ("Ask her.",)})


def test_common_voice(corpus):
    header = "client_id\tpath\tsentence_id\tsentence\tup_votes\tdown_votes\tage\tlocale\tsegment"
    sentences = ['"Never closed', "null", 'Closed."', '"Whole."']
    rows = [f"c{n}\tcv_{n}.mp3\t0e1\t{text}\t2\t0\t\ten\t" for n, text in enumerate(sentences)]
    for number in range(4):
        corpus.audio(f"cv-corpus-17.0/en/clips/cv_{number}.mp3")
    for name, own in (("validated", rows), ("train", rows[:3]), ("test", rows[3:]), ("dev", [])):
        corpus.text(f"cv-corpus-17.0/en/{name}.tsv", header, *own)
    assert corpus.init() == "common_voice"
    assert corpus.table("text", "speaker", "lang", "up_votes", "sentence_id", "split") == {
        f"cv_{n}": (text, f"c{n}", "en", 2, "0e1", "test" if n == 3 else "train")
        for n, text in enumerate(sentences)
    }
    corpus.assert_audio("cv_2", corpus.clips["cv-corpus-17.0/en/clips/cv_2.mp3"])
    corpus.recipe["sources"] = [{"common_voice": {"path": "corpus/cv-corpus-17.0/en"}}]
    assert corpus.build()["splits"] == {"train": 3}
    assert corpus.drops() == {"cv_3": "held_out_copy"}
    for path, split, splits in (
        ("validated.tsv", "train", 3),
        ("test.tsv", "train", 1),
        ("", "dev", 4),
    ):
        source = {"path": f"corpus/cv-corpus-17.0/en/{path}", "split": split}
        corpus.recipe["sources"] = [{"common_voice": source}]
        assert corpus.build()["splits"] == {split: splits}


@pytest.mark.parametrize("stray", [[], ['c\tcv_3\t"Never closed']])
def test_common_voice_sentences_that_are_quoted_as_csv(corpus, stray):
    sentences = ['"Good-bye," said the boy.', 'It is "so".', "Plain, too."]
    for number in range(4):
        corpus.audio(f"clips/cv_{number}.mp3")
    with open(corpus.root / "validated.tsv", "w", newline="") as file:
        rows = [("c", f"cv_{number}", text) for number, text in enumerate(sentences)]
        csv.writer(file, delimiter="\t").writerows([("client_id", "path", "sentence"), *rows])
        file.writelines(stray)
    assert corpus.init() == "common_voice"
    texts = [text for _, (text,) in sorted(corpus.table("text").items())]
    assert texts == sentences + [line.split("\t")[2] for line in stray]


def test_common_voices_headers_alone_do_not_make_its_layout(corpus):
    header = "client_id\tpath\tsentence"
    corpus.audio("clips/a.wav")
    corpus.text("train.tsv", header, "ann\tclips/a.wav\tHello there.")
    assert corpus.init() == corpus.init("train.tsv") == "table"
    assert corpus.table("text", "speaker") == {"clips/a": ("Hello there.", "ann")}


def test_a_small_language_of_common_voice_keeps_its_test_set(corpus):
    header, rows = "client_id\tpath\tsentence", ["ann\ta.mp3\tOne.", "bob\tb.mp3\tTwo."]
    for name, own in (("train", []), ("dev", []), ("test", rows[1:]), ("validated", rows)):
        corpus.text(f"{name}.tsv", header, *own)
    corpus.audio("clips/a.mp3")
    corpus.audio("clips/b.mp3")
    corpus.init()
    assert corpus.table("split") == {"a": ("train",), "b": ("test",)}


def test_common_voice_spontaneous_speech(corpus):
    folder = "sps-corpus-3.0-2026-03-09-pt-BR"
    header = "client_id audio_id audio_file duration_ms prompt transcription votes language split"
    lines = [header.replace(" ", "\t") + "\tquality_tags"]
    for n, split in enumerate(["train", "dev", "test", "unassigned", "", "train", "test"]):
        corpus.audio(f"{folder}/audios/ss-{n}.mp3")
        cells = f'c{n}|{n}|ss-{n}.mp3|{500 + 4000 * (n == 0)}|Why?|"Um, [noise] {n}|1|Portuguese'
        lines.append(cells.replace("|", "\t") + f"\t{split}\tshort-audio|speech-rate")
    corpus.text(f"{folder}/ss-corpus-pt-BR.tsv", *lines)
    reports = [f'x\t{n}\tss-{n}.mp3\tother\t"não\né' for n in (5, 6, 7)]
    report = "\n".join(["client_id\taudio_id\taudio_file\treason\tcomment", *reports])
    (corpus.root / folder / "ss-reported-audios-pt-BR.tsv").write_text(report, "cp1252")
    assert corpus.init() == "common_voice_spontaneous"
    assert corpus.table("text", "speaker", "lang", "votes", "split") == {
        f"ss-{n}": (f'"Um, [noise] {n}', f"c{n}", "pt-BR", 1, split)
        for n, split in enumerate(["train", "dev", "test"])
    }
    reported = {f"ss-{n}": "reported" for n in (5, 6, 7)}
    assert corpus.drops() == reported | {"ss-3": "unassigned", "ss-4": "unassigned"}
    assert (len(corpus.dropped()), corpus.summary["flagged"]) == (5, {"shorter_than_stated": 1})
    corpus.text(f"{folder}/ss-corpus-pt-BR.tsv", lines[0], *lines[3:6])
    corpus.output.rename(corpus.folder / "old")
    corpus.init()
    assert corpus.table("split") == {"ss-2": ("test",), "ss-3": ("train",), "ss-4": ("train",)}
    assert corpus.drops() == reported


def test_a_folder_of_speakers_with_transcripts(corpus):
    decomposed = unicodedata.normalize("NFD", "zoë")
    for name in ("ann/a.wav", "ann/day 2/b.v2.FLAC", f"{decomposed}/c.ogg", "ann/d.wav"):
        corpus.audio(name)
    corpus.text("ann/a.txt", "Two", "lines.")
    corpus.text("ann/day 2/b.v2.lab", "007")
    corpus.text("ann/lost.txt", "Whose?")
    corpus.text("ann/README.txt", "About")
    (corpus.root / f"{decomposed}/c.txt").write_bytes(f"{decomposed}\r\n".encode("utf-16"))
    (corpus.root / "ann/loop").symlink_to(corpus.root)
    assert corpus.init() == "folder"
    assert corpus.table("text", "speaker") == {
        "ann/a": ("Two lines.", "ann"),
        "ann/day 2/b.v2": ("007", "ann"),
        "ann/d": ("", "ann"),
        "zoë/c": ("zoë", "zoë"),
    }
    assert corpus.drops() == {"ann/lost": "bad_row"}


def test_folders_of_labels_within_splits(corpus):
    for name in ("train/yes/0.wav", "train/no/0.wav", "test/yes/1.wav", "test/no/1.wav"):
        corpus.audio(name)
    assert corpus.init() == "folder"
    assert corpus.table("label", "split") == {
        f"{label}/{number}": (label, split)
        for label in ("yes", "no")
        for number, split in enumerate(("train", "test"))
    }


def test_a_list_of_bare_paths_is_not_taken_for_the_corpus(corpus):
    for name in ("yes/0.wav", "no/0.wav"):
        corpus.audio(name)
    corpus.text("testing_list.txt", "yes/0.wav")
    (corpus.root / "no/0.txt").write_bytes("odd".encode("utf-16")[:-1])
    assert corpus.init() == "folder"
    assert (corpus.table("label"), corpus.drops()) == ({"yes/0": ("yes",)}, {"no/0": "bad_row"})


def test_one_metadata_file_for_several_splits_is_a_warning(corpus):
    rows = [f"{corpus.audio(f'data/{split}/a.wav')},Hi" for split in ("training", "testing")]
    corpus.text("metadata.csv", "file_name,text", *rows)
    corpus.init()
    assert "it reads testing and training as one" in corpus.summary["warnings"][0]
    (corpus.root / "metadata.csv").unlink()
    corpus.text("metadata.jsonl", '{"file_name": "data/testing/a.wav", "transcription": "Hi"}')
    assert (corpus.init(), corpus.table("text")) == ("manifest", {"data/testing/a": ("Hi",)})


def test_a_splits_list_with_a_fault_is_not_left_out(corpus):
    corpus.audio("a.wav")
    corpus.text("dev.csv", "path,text", "a.wav,Hi")
    corpus.text("train.csv", "path,file,text", "a.wav,b.wav,Hi")
    result = command("init", corpus.root, "--output", corpus.path)
    assert (result.exit_code, "train.csv:1: both 'path' and" in result.stderr) == (2, True)


def test_a_hugging_face_audio_folder(corpus):
    for split in ("train", "validation"):
        corpus.audio(f"{split}/{split}.wav")
        corpus.text(f"{split}/metadata.csv", "file_name,transcription", f'{split}.wav,"One, two"')
    assert corpus.init() == "table"
    assert corpus.table("text", "split") == {
        each: ("One, two", each) for each in ("train", "validation")
    }


def test_file_lists_beside_the_audios_folder(corpus):
    corpus.audio("wavs/a.wav")
    corpus.text("filelists/train.txt", "wavs/a.wav|Hello.|3")
    assert corpus.init() == "table"
    assert corpus.table("text", "speaker") == {"wavs/a": ("Hello.", "3")}


def test_a_build_reads_no_file_that_is_not_a_row(corpus, monkeypatch):
    corpus.audio("a.wav")
    corpus.text("notes.pdf", "large")
    hashed = []
    monkeypatch.setattr(fingerprints.Fingerprinter, "_content", lambda *call: hashed.append(call))
    assert (corpus.init(), hashed) == ("folder", [])


def test_nemo_manifests(corpus):
    for split in ("train", "dev"):
        corpus.audio(f"{split}.flac")
        corpus.text(f"{split}_manifest.json", f'{{"audio_filepath": "{split}.flac", "label": 1}}')
    corpus.text("config.json", "{", '"a": 1', "}")
    assert corpus.init() == "manifest"
    assert corpus.table("label", "split") == {"train": (1, "train"), "dev": (1, "dev_manifest")}
