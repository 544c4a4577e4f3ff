"""The corpus and the recipe of fixtures/release-0.1, which that release built from them."""

from tests.support import Project, noise


def released_project(folder):
    """Its rows have absolute paths. The train split has speed copies, and a copy of a test clip."""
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
