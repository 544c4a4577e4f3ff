def test_the_normalised_text_is_tokenized_and_the_vocabulary_counts_it(project):
    del project.rows[2:]
    project.rows[0] |= {"text": "2 €", "text_normalized": "two €"}
    project.rows[1] |= {"text": "to😀", "normalized_text": None}
    project.build()
    assert project.open().info["statistics"]["vocabulary"] == {
        "symbols": ["<pad>", " ", "o", "t", "w", "€", "😀"],
        "counts": [0, 1, 2, 2, 1, 1, 1],
    }
    first, second = (project.samples()[f"audio/clip{number}"] for number in (0, 1))
    assert (first["text"], first["raw_text"]) == ("two €", "2 €")
    assert (first["text_tokens"].tolist(), second["text_tokens"].tolist()) == (
        [3, 4, 2, 1, 5],
        [3, 2, 6],
    )
