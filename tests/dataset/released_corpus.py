"""The corpora and recipes from which release 0.1 (commit 3f160ac) built the datasets in fixtures/.

A test rebuilds `released_project` over its fixture. `format_project` records what its fixture was
made from. With `shards: {layout: by_field}` it made fixtures/format-2.
"""

from tests.support import Project, noise, speech


def format_project(folder, snac_model):
    """Return the project of fixtures/format-1: the whole chain, on 0.3 s cuts of the demo's clips.

    `snac_model` is the folder of a SNAC model with seeded weights.
    """
    project = Project(folder, clips=0)
    rows = [
        {"id": "a", "text": "one", "speaker": "x"},
        {"id": "b.2", "text": "¿dos?", "speaker": "y"},
        {"id": "c", "text": ""},
        {"id": "d", "text": "三", "tags": ["p", "q"]},
    ]
    for number, columns in enumerate(rows):
        project.add(f"clip{number}", speech(number).samples[4410:11025], 22050, **columns)
    project.write_manifest("held.jsonl", [project.rows.pop()])
    held_out = {"path": "held.jsonl", "name": "held", "split": "valid"}
    project.recipe["sources"].append({"manifest": held_out})
    project.recipe["steps"] = [
        {"resample": {"sample_rate": 22050}},
        "trim",
        "text",
        {"features": {"kinds": ["log_mel", "energy", "pitch"], "n_mels": 16}},
        {"snac": {"model": str(snac_model)}},
        {"fbank": {"num_mel_bins": 23}},
    ]
    project.recipe["validate"] = ["rnnt"]
    return project


def released_project(folder):
    """Return the project of fixtures/release-0.1, which has what an upgrade could harm.

    Its rows have absolute paths. The train split has speed copies, and a copy of a test clip.
    """
    project = Project(folder, clips=0)
    for number in range(12):
        speaker, text = ("mia", "the tune") if number % 2 else ("zoe", "not one")
        project.add(f"clip{number}", noise(number, 0.02), text=text, speaker=speaker)
    (folder / "data").mkdir()
    (folder / "audio").rename(folder / "data/audio")
    project.rows = [
        row | {"audio_filepath": f"{folder}/data/{row['audio_filepath']}"} for row in project.rows
    ]
    project.rows += [project.rows[0] | {"id": f"copy{number}"} for number in range(3)]
    speed = {"speed": {"factors": [0.9, 1.1], "only": {"split": "train"}}}
    project.recipe["steps"] = [{"resample": {"sample_rate": 16000}}, speed, "text"]
    project.recipe["splits"] = {"test": 0.4}
    return project
