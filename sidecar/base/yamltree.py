"""YAML as a tree that knows its places, within limits, with the meaning that kubectl gives it."""

import binascii
import re
import sys
from collections.abc import Callable
from typing import Any

import yaml

from sidecar.base.errors import UsageError

MAX_DEPTH = 200  # The deepest CRD schemas reach about 50.
MAX_ALIASED = 200_000  # Values that aliases may add to one document.
Fold = Callable[[dict[str, Any]], dict[str, Any] | None]

_WORDS: dict[str, bool | None] = {"": None, "~": None} | {
    spell(word): meaning
    for meaning, words in ((None, "null"), (True, "y yes on true"), (False, "n no off false"))
    for word in words.split()
    for spell in (str.lower, str.capitalize, str.upper)
}
_OCTAL = re.compile(r"([-+]?)0+([0-7]{1,22})")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,19}|0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+)")
_SIGNED_BINARY = re.compile(r"0b([-+][01]+)")
_FRACTION = re.compile(r"\.[0-9]+(_[0-9]+)*([eE][-+]?[0-9]+(_[0-9]+)*)?")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}


def parse_scalar(text: str) -> Any:
    """What an unquoted scalar means to kubectl, whose YAML is neither quite 1.1 nor 1.2."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "0123456789+-" or (text[0] == "." and _FRACTION.fullmatch(text)):
        digits = text.replace("_", "")
        if (integer := _integer(digits)) is not None:
            return integer
        if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
            return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def _integer(digits: str) -> int | None:
    """As in Go, it must fit 64 bits. Only a number with no sign can use all of them."""
    if _INTEGER.fullmatch(digits):
        number = int(digits, 0)
    elif octal := _OCTAL.fullmatch(digits):
        number = int(octal[1] + octal[2], 8)
    elif binary := _SIGNED_BINARY.fullmatch(digits):
        number = int(binary[1], 2)
    else:
        return None
    return number if -(2**63) <= number < 2 ** (63 if "+" in digits else 64) else None


def _tagged_scalar(event: Any) -> "Node":
    if event.tag != "tag:yaml.org,2002:binary":
        return Node(event.value, event, event.tag in _TYPED_TAGS)
    try:
        text = binascii.a2b_base64(event.value).decode(errors="surrogateescape")
    except ValueError:
        raise YamlError(event.start_mark, "this !!binary value is not valid base64") from None
    return Node(re.sub("[\udc80-\udcff]", "\ufffd", text), event)  # As in Go, one for each byte that is not UTF-8.


class Node:
    """A scalar's text, a list of nodes, or a mapping from each key's text to the key and its value."""

    __slots__ = ("end", "flow", "folded", "plain", "start", "value")

    def __init__(self, value: Any, event: Any, plain: bool = False) -> None:
        self.value: str | list[Node] | dict[str, tuple[Node, Node]] = value
        self.start, self.end = event.start_mark, event.end_mark
        self.plain = plain
        self.flow = True  # False for a mapping or list that is written out in block style.
        self.folded: Any = None  # The data, if it is kept in place of the nodes below this one.

    def data(self) -> Any:
        if self.folded is not None:
            return self.folded
        value = self.value
        if isinstance(value, str):
            return parse_scalar(value) if self.plain else value
        if isinstance(value, list):
            return [item.data() for item in value]
        return {key.as_key(): item.data() for key, item in value.values()}

    def as_key(self) -> str:
        key = self.data()
        return sys.intern(key) if isinstance(key, str) else str(key).lower()


class YamlError(Exception):
    def __init__(self, mark: Any, problem: str) -> None:
        self.mark, self.problem = mark, problem

    def located(self, source: str, first_line: int = 0) -> UsageError:
        place = f":{first_line + self.mark.line + 1}:{self.mark.column + 1}" if self.mark else ""
        return UsageError(f"{source}{place}: {self.problem}")


def parse(text: str | bytes, *, unique_keys: bool = False, fold: Fold | None = None) -> list[Node]:
    """The documents in the text that are not empty.

    Nodes take ten times the memory of their data. So `fold` is given each item of a Kubernetes List, and returns
    the data to keep in place of the item's nodes, or None to keep the nodes.
    """
    try:
        documents = _Composer(text, unique_keys, fold).documents()
    except yaml.MarkedYAMLError as error:
        problem = " ".join(filter(None, [error.problem, error.context]))
        fix = "check the indentation (spaces, not tabs), brackets and quotes"
        raise YamlError(error.problem_mark, f"not valid YAML: {problem}; {fix}") from None
    except yaml.reader.ReaderError as error:
        problem = f"not text at byte {error.position} ({error.reason}); save it as UTF-8"
        raise YamlError(None, problem) from None
    return [node for node in documents if not (node.plain and node.data() is None)]


class _Composer:
    """Builds nodes from libyaml's events. PyYAML's own composer has no limits, and crashes on deep input."""

    def __init__(self, text: str | bytes, unique_keys: bool, fold: Fold | None) -> None:
        self._next: Any = yaml.CSafeLoader(text).get_event
        self._unique_keys, self._fold = unique_keys, fold
        self._anchors: dict[str, Node] = {}
        self._aliased = 0

    def documents(self) -> list[Node]:
        return [
            self._node(self._next(), 0)
            for event in iter(self._next, None)
            if isinstance(event, yaml.DocumentStartEvent)
        ]

    def _node(self, event: Any, depth: int) -> Node:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            node = _tagged_scalar(event) if event.tag else Node(event.value, event, event.implicit[0])
        elif kind is yaml.AliasEvent:
            if not (anchored := self._anchors.get(event.anchor)):
                raise YamlError(event.start_mark, f"*{event.anchor} needs an anchor &{event.anchor} above it")
            self._count_alias(anchored, event, depth)
            return Node(anchored.value, event, anchored.plain)
        else:
            _check_depth(event, depth)
            node = Node([], event)
            items = []
            while not isinstance(inner := self._next(), yaml.CollectionEndEvent):
                items.append(self._node(inner, depth + 1))
            node.value = self._mapping(items) if kind is yaml.MappingStartEvent else items
            node.flow = bool(event.flow_style)
            node.end = inner.end_mark if node.flow else items[-1].end
        if event.anchor:
            self._anchors[event.anchor] = node
        elif depth == 2 and self._fold and isinstance(node.value, dict) and {"apiVersion", "kind"} <= node.value.keys():
            node.folded = self._fold(node.data())
            node.value = node.value if node.folded is None else {}
        return node

    def _mapping(self, items: list[Node]) -> dict[str, tuple[Node, Node]]:
        pairs: dict[str, tuple[Node, Node]] = {}
        written: set[str] = set()
        for key, value in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key.value, str):
                raise YamlError(key.start, "a key must be text; quote it")
            if key.value == "<<" and key.plain:
                merged: dict[str, tuple[Node, Node]] = {}
                for source in reversed(value.value) if isinstance(value.value, list) else [value]:
                    if not isinstance(source.value, dict):
                        raise YamlError(source.start, "<< takes a mapping or a list of mappings")
                    merged |= source.value
                # kubectl lets a merge override the keys above it. YAML does not, nor does the configuration.
                pairs = merged | pairs if self._unique_keys else pairs | merged
                continue
            if self._unique_keys:
                if key.value in written:
                    raise YamlError(key.start, f"the key {key.value!r} is there twice; remove one")
                written.add(key.value)
            pairs[key.value] = (key, value)
        return pairs

    def _count_alias(self, node: Node, alias: Any, depth: int) -> None:
        value = node.value
        self._aliased += 1 + (len(value) // 100 if isinstance(value, str) else 0)
        if self._aliased > MAX_ALIASED:
            raise YamlError(alias.start_mark, f"aliases expand to more than {MAX_ALIASED:,} values")
        if not isinstance(value, str):
            _check_depth(alias, depth)
            for item in value if isinstance(value, list) else (n for pair in value.values() for n in pair):
                self._count_alias(item, alias, depth + 1)


def _check_depth(event: Any, depth: int) -> None:
    if depth >= MAX_DEPTH:
        raise YamlError(event.start_mark, f"nested more than {MAX_DEPTH} levels deep")
