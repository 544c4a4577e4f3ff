import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from speechbuild import BuildError
from speechbuild_curation.speakers.clustering import cluster
from speechbuild_curation.speakers.step import FindSpeakers
from tests.common.tables import table_for


def voices(numbers, spread=0.3):
    """Unit vectors that are shaped like the default model's, near one for each voice."""
    centres = np.random.default_rng(0).normal(size=(max(numbers) + 1, 256))
    vectors = np.random.default_rng(1).normal(centres[numbers], spread).clip(0).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def groups(names):
    """Each row's group, as the first row that has its name."""
    first = {}
    return [first.setdefault(name, row) for row, name in enumerate(names)]


def find(numbers, old=None, **columns):
    step = FindSpeakers()
    table = table_for(step, {"speaker_embedding": voices(numbers)} | columns)
    names = [each["speaker"] for each in step.process_corpus(table)]
    return step.keep_names(table, old, names) if old else names


@pytest.mark.parametrize("threshold", [0.3, 0.6, 0.8, 0.95])
def test_clusters_are_those_of_scipys_average_linkage(threshold):
    vectors = np.random.default_rng(0).normal(size=(300, 5)).astype(np.float32)
    vectors = np.r_[vectors, vectors[:20], vectors[:20]]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = fcluster(linkage(vectors, "average", "cosine"), 1 - threshold, "distance")
    clusters, means = cluster(vectors.copy(), threshold)
    assert groups(clusters) == groups(expected)
    np.testing.assert_allclose(means[1], vectors[clusters == 1].mean(axis=0), atol=1e-5)


def test_a_voice_is_joined_across_blocks():
    numbers = [at % 40 for at in range(1200)]
    clusters, _ = cluster(voices(numbers), 0.75, block=100)
    assert groups(clusters) == groups(numbers)


def test_unlabelled_clips_of_a_labelled_voice_take_its_label():
    names = find([0, 0, 1, 1, 2, 2, 0], speaker=["ann", None, None, "", "bo", "cy", "ann"])
    assert names[:2] + names[4:] == ["ann", "ann", "bo", "cy", "ann"]
    assert names[2] == names[3] not in ("ann", "bo", "cy")


def test_the_match_is_the_mean_similarity_to_the_speakers_other_clips():
    vectors = voices([0, 0, 0, 1, 1, 2])
    columns = {"speaker_embedding": 3 * vectors, "speaker": ["a", "a", "a", "a", "b", None]}
    results = FindSpeakers().process_corpus(table_for(FindSpeakers(), columns))
    matches = [each["speaker_match"] for each in results]
    expected = [np.delete(vectors[:4] @ vectors[row], row).mean() for row in range(4)]
    assert matches[:4] == pytest.approx(expected, abs=6e-4)
    assert (np.argmin(matches[:4]), matches[4:]) == (3, [None, None])


def test_a_new_name_depends_only_on_the_voices_own_clips():
    assert find([0, 1, 1], id=["a", "b", "c"])[1] == find([1, 1, 2], id=["b", "c", "d"])[0]


def test_names_stay_with_their_voices():
    first = find([0, 0, 1, 1])
    grown = [0, 0, 1, 1, *[0, 1, 2] * 20]
    assert find(grown)[:4] != first
    second = find(grown, old=first + [None] * 60)
    assert (second[:4], groups(second)) == (first, groups(grown))
    assert find(grown, old=second) == second


@pytest.mark.parametrize("numbers", [[0, 1, 1], [1, 0, 1], [1, 1, 0]])
def test_when_a_voice_divides_the_larger_part_keeps_the_name(numbers):
    before = find([0, 0, 0])
    after = find(numbers, old=before)
    assert [name == before[0] for name in after] == [number == 1 for number in numbers]
    assert find(numbers, old=after) == after


def test_a_label_replaces_a_found_name_and_does_not_outlive_its_row():
    found = find([0, 0])
    assert find([0, 0], old=found, speaker=["ann", None]) == ["ann", "ann"]
    assert find([0, 0], old=["ann", "ann"]) == found


def test_another_model_needs_a_threshold_and_short_clips_a_warning():
    columns = {"speaker_embedding": [[1, 0], [3, 1], [-1, 0]], "duration": [0.5, 3, 3]}
    table = table_for(FindSpeakers(), columns)
    results = FindSpeakers(threshold=0.9).process_corpus(table)
    assert groups(each["speaker"] for each in results) == [0, 0, 2]
    assert table.warnings[0].startswith("1 of the clips")
    with pytest.raises(BuildError, match="needs a `threshold`"):
        list(FindSpeakers().process_corpus(table))
