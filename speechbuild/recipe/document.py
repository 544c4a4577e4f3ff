"""A YAML file as plain data that remembers the line of every value."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from speechbuild.errors import RecipeError, suggest

#: The keys and list indices that lead to a value.
Address = tuple[str | int, ...]
M = TypeVar("M", bound=BaseModel)

_MAX_BYTES = 1_000_000
# Aliases can expand a few lines into billions of values.
_MAX_VALUES, _MAX_CHARACTERS = 100_000, 10_000_000
_MAX_DEPTH = 50
_TOO_DEEP = f"the recipe is nested too deeply: {_MAX_DEPTH} levels is the most"
_IN_MEMORY = "the recipe"
_MERGE = "tag:yaml.org,2002:merge"


class _Loader(yaml.SafeLoader):
    """A YAML loader for which `no`, `007`, `1:30` and `2024-01-01` stay text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.yaml_implicit_resolvers.setdefault(None, []).append(
        (f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"))
    )


class Document:
    """A recipe's data, with the `file:line` of each value for error messages."""

    def __init__(self, path: Path, folder: Path, place: str, data: Any = None) -> None:
        self.path, self.folder, self.data = path, folder, data
        self._places: dict[Address, str] = {(): place}
        self._values = self._characters = 0

    @classmethod
    def read(cls, path: Path) -> "Document":
        """Read and parse a recipe's file. Raise RecipeError if that fails."""
        document = cls(path, path.absolute().parent.resolve(), f"{path}:1")
        try:
            with open(path, "rb") as file:
                content = file.read(_MAX_BYTES + 1)
        except OSError as error:
            raise RecipeError(f"{path}: cannot read the recipe: {error.strerror}") from None
        if len(content) > _MAX_BYTES:
            raise RecipeError(
                f"{path}: a recipe may have {_MAX_BYTES:,} bytes at most. If this is a corpus, run "
                "`speechbuild init` on it."
            )
        try:
            document.data = document._parse(content, (), None)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            mark = error.context_mark
            context = f" ({error.context} from line {mark.line + 1})" if mark else ""
            raise RecipeError(f"{path}:{line}: not valid YAML: {error.problem}{context}") from None
        except yaml.reader.ReaderError as error:
            line = content.count(b"\n", 0, error.position) + 1
            raise RecipeError(f"{path}:{line}: not UTF-8 text: {error.reason}") from None
        return document

    @classmethod
    def from_mapping(cls, recipe: Mapping[str, Any]) -> "Document":
        """Take a copy of a recipe that a program made. Its paths start from the current folder."""
        document = cls(Path(), Path.cwd().resolve(), _IN_MEMORY)
        try:
            data = json.loads(json.dumps(dict(recipe), default=os.fspath))
        except (TypeError, ValueError) as error:
            raise RecipeError(f"{_IN_MEMORY} should hold JSON values and paths: {error}") from None
        # As YAML it meets the same limits, and has its variables expanded. Quotes keep text text.
        document.data = document._parse(
            yaml.safe_dump(data, default_style='"', sort_keys=False), (), _IN_MEMORY
        )
        return document

    def where(self, address: Address) -> str:
        """Return the `file:line` of the value at an address, or of its nearest container."""
        while address not in self._places:
            address = address[:-1]
        return self._places[address]

    def error(self, address: Address, message: str) -> RecipeError:
        """Return a RecipeError whose message begins with the `file:line` of an address."""
        return RecipeError(f"{self.where(address)}: {message}")

    def override(self, address: Address, text: str, place: str) -> None:
        """Put the YAML value `text` at an address; errors in it will name `place`."""
        holder = self.data
        for depth, part in enumerate(address[:-1], 1):
            if isinstance(holder, dict) and holder.get(part) is None:
                holder[part] = {}
                self._places.setdefault(address[:depth], place)
            holder = holder[part]
            container = list if isinstance(address[depth], int) else dict
            if not isinstance(holder, container):
                raise RecipeError(f"{place}: {part!r} has no settings")
        self._places[address] = place
        if text.lstrip().startswith(("|", ">", "#", "&")) and "\n" not in text:
            # YAML would read these as an empty block, a comment or an anchor, and lose the value.
            text = json.dumps(text, ensure_ascii=False)
        try:
            holder[address[-1]] = self._parse(text, address, place)
        except yaml.YAMLError:
            raise RecipeError(f"{place}: the value is not valid YAML. Put it in quotes.") from None

    def validate(
        self, model: type[M], data: Any, address: Address, subject: str, also: Any = ()
    ) -> M:
        """Check data against a model. `also` holds other keys to suggest for an unknown one."""
        try:
            return model.model_validate(data, context={"folder": self.folder})
        except ValidationError as error:
            # A misspelt key also makes its right spelling missing: report the cause.
            problems = sorted(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
            message = _explain_problems(problems, subject, [*model.model_fields, *also])
            raise self.error((*address, *problems[0]["loc"]), message) from None

    def _parse(self, content: bytes | str, address: Address, place: str | None) -> Any:
        loader = _Loader(content)
        try:
            node = loader.get_single_node()
            if node is None:
                return None
            return self._convert(loader, node, address, place)
        except RecursionError:
            raise self.error(address, _TOO_DEEP) from None

    def _convert(self, loader: _Loader, node: Any, address: Address, place: str | None) -> Any:
        if len(address) > _MAX_DEPTH:
            raise self.error(address[:1], _TOO_DEEP)
        self._values += 1
        self._characters += len(node.value) + len(str(address[-1:]))
        if self._values > _MAX_VALUES or self._characters > _MAX_CHARACTERS:
            limits = f"{_MAX_VALUES:,} values or {_MAX_CHARACTERS:,} characters"
            raise self.error(address[:1], f"the recipe expands to more than {limits}")

        def child(part: str | int, start: yaml.Node, value: yaml.Node) -> Any:
            self._places[(*address, part)] = place or f"{self.path}:{start.start_mark.line + 1}"
            return self._convert(loader, value, (*address, part), place)

        if node.tag == loader.DEFAULT_SEQUENCE_TAG and isinstance(node, yaml.SequenceNode):
            return [child(number, item, item) for number, item in enumerate(node.value)]
        if node.tag == loader.DEFAULT_MAPPING_TAG and isinstance(node, yaml.MappingNode):
            mapping: dict[str, Any] = {}
            merged: dict[str, Any] = {}
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise self.error(address, "a key must be a plain name")
                item = child(key.value, key, value)
                if key.tag == _MERGE and isinstance(item, dict):
                    merged |= item
                elif key.value in mapping:
                    raise self.error((*address, key.value), f"{key.value!r} is given twice")
                else:
                    mapping[key.value] = item
            return merged | mapping
        if not isinstance(node, yaml.ScalarNode):
            raise self.error(address, f"not valid YAML for a recipe: the tag {node.tag}")
        try:
            scalar = loader.construct_object(node)
        except ValueError as error:
            raise self.error(address, f"not a valid value: {error}") from None
        if isinstance(scalar, str):
            return self._expand(scalar, address)
        return scalar

    def _expand(self, text: str, address: Address) -> str:
        def lookup(match: re.Match[str]) -> str:
            if match[1] not in os.environ:
                raise self.error(address, f"the environment variable {match[1]} is not set")
            return os.environ[match[1]]

        return re.sub(r"\$\{([A-Za-z_]\w*)\}", lookup, text)


def _explain_problems(problems: list[ErrorDetails], subject: str, keys: list[str]) -> str:
    problem = problems[0]
    key = str(problem["loc"][0]) if problem["loc"] else ""
    if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
        return f"{subject} has no setting {key!r}. {suggest(key, keys)}"
    if problem["type"] == "missing":
        return f"{subject} needs {'.'.join(map(str, problem['loc']))!r}"
    if problem["type"] == "model_type":
        return f"{subject} should be a mapping of `key: value`, not {problem['input']!r:.80}"
    # A setting that takes several types fails once for each.
    causes = dict.fromkeys(
        re.sub("^(Value error,|Input) ", "", other["msg"])
        for other in problems
        if other["loc"][:1] == problem["loc"][:1] and other["input"] == problem["input"]
    )
    if not key:
        return f"{subject}: {', or '.join(causes)}"
    return f"{subject}: {key} {', or '.join(causes)}; got {problem['input']!r:.80}"
