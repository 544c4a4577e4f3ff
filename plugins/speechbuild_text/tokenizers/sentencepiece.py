"""SentencePiece models: given, or trained on the train split."""

import base64
import io
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import xxhash

from speechbuild import BuildError, Drop, Statistic
from speechbuild_text.cleaning import Cleaning
from speechbuild_text.tokenizers.subwords import Encoding, Subwords

Algorithm = Literal["unigram", "bpe"]
# The trainer holds all of its text, many times over.
_MAX_SENTENCES = 500_000


class SentencePiece(Subwords):
    """A SentencePiece model, loaded from its bytes."""

    def __init__(self, model: bytes) -> None:
        from sentencepiece import SentencePieceProcessor

        super().__init__()
        self._processor = SentencePieceProcessor()
        try:
            self._processor.load_from_serialized_proto(model)
        except (RuntimeError, OSError, ValueError):
            raise ValueError("it is not a SentencePiece model") from None
        self.unknown_id = self._processor.unk_id()
        self.pad_id = max(0, self._processor.pad_id())

    def encode(self, text: str) -> Encoding:
        """Return the tokens of a text."""
        found = self._processor.encode_as_offset_mapping(text)
        return Encoding(found["ids"], [start for start, _ in found["offsets"]])

    def symbols(self) -> list[str]:
        """Return the model's pieces by id."""
        return [self._processor.id_to_piece(number) for number in range(len(self._processor))]


def model_in(trained: dict[str, Any] | None) -> bytes:
    """Return the model's bytes from the value of the `sentencepiece` statistic."""
    if trained is None or trained["model"] is None:
        raise BuildError("the train split has no text to train SentencePiece on. Give a `model`.")
    return base64.b64decode(trained["model"])


class Training(Statistic, Cleaning):
    """The model is in the value, so that dataset.json alone is enough for `extends`."""

    name = "sentencepiece"
    version = 2
    reads = ("text", "split")
    optional_reads = ("normalized_text", "lang")

    vocab_size: int
    algorithm: Algorithm

    @property
    def libraries(self) -> list[str]:
        """SentencePiece, and the libraries that clean the text."""
        return ["sentencepiece", *self.cleaning_libraries]

    def summarize(
        self, text: str, split: str, normalized_text: Any, lang: Any = None
    ) -> dict[str, int]:
        """Count the cleaned text of an utterance, if it is in a train split."""
        if not split.startswith("train"):
            return {}
        try:
            cleaned = self.cleaned(text, normalized_text, self.language_of(lang))
        except Drop:
            return {}
        return {cleaned: 1} if cleaned.strip() else {}

    def merge(self, left: dict[str, int], right: dict[str, int]) -> dict[str, int]:
        """Add the counts of the sentences, and thin them out once there are too many."""
        for sentence, count in right.items():
            left[sentence] = left.get(sentence, 0) + count
        if len(left) > 2 * _MAX_SENTENCES:
            return _thinned(left)
        return left

    def finish(self, summary: dict[str, int]) -> dict[str, Any]:
        """Train the model, and return it in base64 with its settings."""
        model = base64.b64encode(self._train(_thinned(summary))).decode() if summary else None
        return {"vocab_size": self.vocab_size, "algorithm": self.algorithm, "model": model}

    def documents_of(self, value: dict[str, Any]) -> dict[str, bytes]:
        """Return the model's file."""
        if value["model"]:
            return {"tokenizer.model": model_in(value)}
        return {}

    def warnings_about(self, value: dict[str, Any]) -> Iterator[str]:
        """Warn if the model has fewer tokens than asked for, or `extends` kept an old one."""
        size = len(SentencePiece(model_in(value)).symbols()) if value["model"] else 0
        wanted = value["vocab_size"]
        if 0 < size < wanted:
            yield f"the text was enough for {size:,} of SentencePiece's {wanted:,} tokens"
        if (value["vocab_size"], value["algorithm"]) != (self.vocab_size, self.algorithm):
            yield (
                "`vocab_size` and `algorithm` have no effect, since `extends` keeps the old "
                f"tokenizer ({value['vocab_size']}, {value['algorithm']})"
            )

    def _train(self, sentences: dict[str, int]) -> bytes:
        from sentencepiece import SentencePieceTrainer

        model = io.BytesIO()
        try:
            SentencePieceTrainer.train(
                sentence_iterator=(each for each, count in sentences.items() for _ in range(count)),
                model_writer=model,
                model_type=self.algorithm,
                vocab_size=self.vocab_size,
                hard_vocab_limit=False,
                character_coverage=1.0,
                # The text is cleaned as the recipe says, and in no other way.
                normalization_rule_name="identity",
                max_sentence_length=1 << 20,
                pad_id=0,
                unk_id=1,
                bos_id=-1,
                eos_id=-1,
                num_threads=1,
                minloglevel=2,
            )
        except (RuntimeError, ValueError):
            needed = _fewest_tokens(sentences)
            if self.vocab_size < needed:
                raise BuildError(
                    f"`vocab_size` is {self.vocab_size}, and the characters alone need {needed}"
                ) from None
            raise
        return model.getvalue()


def _fewest_tokens(sentences: Iterable[str]) -> int:
    """Return the smallest vocabulary: each character, the start of a word, <pad> and <unk>."""
    characters = {character for sentence in sentences for character in sentence}
    # The trainer writes a space as U+2581, and gives a tab and NUL no token.
    return len(characters - set(" \u2581\t\0")) + 3


def _thinned(sentences: dict[str, int]) -> dict[str, int]:
    """Return the sentences with the lowest hashes, which are the same in any order of merges."""
    chosen = sorted(sentences, key=lambda each: (xxhash.xxh3_64_intdigest(each.encode()), each))
    return {each: sentences[each] for each in chosen[:_MAX_SENTENCES]}
