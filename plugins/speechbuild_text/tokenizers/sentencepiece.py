"""SentencePiece models: given, or trained on the train split."""

import base64
import io
import re
from collections.abc import Iterator
from typing import Any, Literal

import xxhash

from speechbuild import BuildError, Drop, Statistic
from speechbuild_text import normalizer
from speechbuild_text.cleaning import Cleaning
from speechbuild_text.tokenizers.subwords import Encoding, Subwords

Algorithm = Literal["unigram", "bpe"]
# The trainer holds all of its text, many times over.
_MAX_SENTENCES = 500_000


class SentencePiece(Subwords):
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
        found = self._processor.encode_as_offset_mapping(text)
        return Encoding(found["ids"], [start for start, _ in found["offsets"]])

    def symbols(self) -> list[str]:
        return [self._processor.id_to_piece(number) for number in range(len(self._processor))]


def model_in(trained: dict[str, Any] | None) -> bytes:
    if trained is None or trained["model"] is None:
        raise BuildError("the train split has no text to train SentencePiece on. Give a `model`.")
    return base64.b64decode(trained["model"])


class Training(Statistic, Cleaning):
    """The model is in the value, so that dataset.json alone is enough for `extends`."""

    name = "sentencepiece"
    version = 1
    reads = ("text", "split")
    optional_reads = ("normalized_text",)

    vocab_size: int
    algorithm: Algorithm

    @property
    def libraries(self) -> list[str]:
        return ["sentencepiece", *[normalizer.LIBRARY] * bool(self.normalizer)]

    def summarize(self, text: str, split: str, normalized_text: Any) -> dict[str, int]:
        try:
            cleaned = self.cleaned(text, normalized_text) if split.startswith("train") else ""
        except Drop:
            return {}
        return {cleaned: 1} if cleaned.strip() else {}

    def merge(self, left: dict[str, int], right: dict[str, int]) -> dict[str, int]:
        for sentence, count in right.items():
            left[sentence] = left.get(sentence, 0) + count
        return _sample(left) if len(left) > 2 * _MAX_SENTENCES else left

    def finish(self, summary: dict[str, int]) -> dict[str, Any]:
        model = base64.b64encode(self._train(_sample(summary))).decode() if summary else None
        return {"vocab_size": self.vocab_size, "algorithm": self.algorithm, "model": model}

    def documents_of(self, value: dict[str, Any]) -> dict[str, bytes]:
        return {"tokenizer.model": model_in(value)} if value["model"] else {}

    def warnings_about(self, value: dict[str, Any]) -> Iterator[str]:
        size = len(SentencePiece(model_in(value)).symbols()) if value["model"] else 0
        if 0 < size < (wanted := value["vocab_size"]):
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
        except (RuntimeError, ValueError) as error:
            if needed := re.search(r"required_chars\. \d+ vs (\d+)", str(error)):
                raise BuildError(
                    f"`vocab_size` is {self.vocab_size}, and the characters alone need {needed[1]}"
                ) from None
            raise
        return model.getvalue()


def _sample(sentences: dict[str, int]) -> dict[str, int]:
    """Those with the lowest hashes, which are the same in any order of merges."""
    chosen = sorted(sentences, key=lambda each: (xxhash.xxh3_64_intdigest(each.encode()), each))
    return {each: sentences[each] for each in chosen[:_MAX_SENTENCES]}
