"""Writes YAML: new objects whole, and changed ones by editing their text, so that comments stay."""

import textwrap
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from sidecar.base import yamltree
from sidecar.base.manifests import Manifest, is_list, json_bytes
from sidecar.base.yamltree import Node

Edit = tuple[int, int, str]  # From, to, and what goes there.
_TEXT = "tag:yaml.org,2002:str"


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # PyYAML would leave `y` and `1e3` bare, which kubectl reads as a boolean and a number.
        if yamltree.parse_scalar(text) is not text:
            return self.represent_scalar(_TEXT, text, '"')
        return self.represent_scalar(_TEXT, text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def block_text(data: object) -> str:
    text = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 20)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text


def rewrite(original: str, data: Any) -> tuple[str | None, bool]:
    """The text, changed as little as will make it mean `data`, and whether its comments and anchors were kept.

    There is no text for a document that was JSON, which stays JSON.
    """
    items = {_identity(item): item for item in data["items"]} if is_list(data) else {}

    def if_unchanged(item: Manifest) -> Manifest | None:
        wanted = items.get(_identity(item))
        return wanted if wanted == item else None

    root = yamltree.parse(original, fold=if_unchanged)[0]
    if root.flow:
        return None, True
    pieces, position, line_end = [], 0, "\r\n" if "\r\n" in original else "\n"
    for start, end, replacement in sorted(_edits(original, root, data), key=lambda edit: edit[0]):
        pieces += [original[position:start], replacement.replace("\n", line_end)]
        position = end
    text = "".join([*pieces, original[position:]])
    # An edit under an anchor also changes every place where the anchor is used.
    with suppress(yamltree.YamlError):
        if [node.data() for node in yamltree.parse(text, fold=if_unchanged)] == [data]:
            return text, True
    return f"---\n{block_text(data)}", False


def _edits(text: str, node: Node, wanted: Any) -> Iterator[Edit]:
    old = node.data()
    if old == wanted:
        return
    if node.flow or not wanted or type(old) is not type(wanted):
        yield _replacement(text, node, wanted)
    elif isinstance(node.value, dict):
        # A key that was merged in from elsewhere is overridden here, not edited there.
        own = {key.as_key(): (key, item) for key, item in node.value.values() if key.start.index >= node.start.index}
        for name, (key, item) in own.items():
            if name in wanted:
                yield from _edits(text, item, wanted[name])
            else:
                yield _removal(text, key.start.index, item)
        added = {name: item for name, item in wanted.items() if name not in own and (name, item) not in old.items()}
        column = min((key.start.column for key, _ in own.values()), default=node.start.column)
        yield from _append(text, node, added, column)
    elif isinstance(node.value, list):
        dashes = [text.rindex("-", 0, item.start.index) for item in node.value]
        to_remove, rest, in_rest = len(old) - len(wanted), deque(wanted), Counter(map(_identity, wanted))
        for item, old_item, dash in zip(node.value, old, dashes, strict=True):
            if not rest or (to_remove > 0 and not in_rest[_identity(old_item)]):
                to_remove -= 1
                yield _removal(text, dash, item)
            else:
                in_rest[_identity(rest[0])] -= 1
                yield from _edits(text, item, rest.popleft())
        yield from _append(text, node, list(rest), dashes[0] - text.rfind("\n", 0, dashes[0]) - 1)


def _identity(item: Any) -> str:
    """What tells the items of a list apart, even when they are edited."""
    if isinstance(item, dict) and isinstance(item.get("metadata"), dict):
        return str([item.get("kind"), item["metadata"].get("namespace"), item["metadata"].get("name")])
    return str(item.get("name", item) if isinstance(item, dict) else item)


def _removal(text: str, start: int, last: Node) -> Edit:
    """Removes from `start` to the end of the node's last line."""
    line_start, end = text.rfind("\n", 0, start) + 1, text.index("\n", max(last.end.index - 1, start)) + 1
    if text[line_start:start].strip():  # It shares its line with the dash of a list item, which must stay.
        return start, end, "\n"
    return line_start, end, ""


def _append(text: str, node: Node, addition: Any, column: int) -> Iterator[Edit]:
    if addition:
        end_of_line = text.index("\n", node.end.index - 1) + 1
        yield end_of_line, end_of_line, textwrap.indent(block_text(addition), " " * column)


def _replacement(text: str, node: Node, wanted: Any) -> Edit:
    start, end = node.start.index, node.end.index
    if isinstance(wanted, str):
        line = text[text.rfind("\n", 0, start) + 1 : start]
        indent = " " * (len(line) - len(line.lstrip(" -")))
        written = textwrap.indent(block_text([wanted])[2:], indent).lstrip(" ").removesuffix("\n")
    else:
        written = json_bytes(wanted, indent=0).decode()
        if not node.flow and text[start] == "-":  # A list may stand level with its key only in block style.
            written = f"  {written}"
    if start == end:  # There was no value after the colon.
        written = f" {written}"
    return start, end, f"{written}\n" if text[end - 1] == "\n" else written
