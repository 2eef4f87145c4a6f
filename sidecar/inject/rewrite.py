"""Writes YAML: new objects whole, and changed ones by editing their text, so that comments stay."""

import textwrap
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from sidecar.base import yamltree
from sidecar.base.manifests import Document, flow_text
from sidecar.base.yamltree import Node

Edit = tuple[int, int, str]  # From, to, and what goes there.


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # PyYAML would leave `y` and `1e3` bare, which kubectl reads as a boolean and a number.
        style = '"' if yamltree.parse_scalar(text) is not text else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def block_text(data: object) -> str:
    text = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 20)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text


def rewrite(document: Document, notes: list[str]) -> str:
    """The document's text, changed as little as will make it mean `document.data`."""
    text, root = document.text, yamltree.parse(document.text)[0]
    if not root.flow:
        edits = sorted(_edits(text, root, document.data), key=lambda edit: edit[0])
        for start, end, replacement in reversed(edits):
            text = text[:start] + replacement.replace("\n", "\r\n" if "\r\n" in document.text else "\n") + text[end:]
        # An edit under an anchor also changes wherever it is used.
        with suppress(yamltree.YamlError):
            if [node.data() for node in yamltree.parse(text)] == [document.data]:
                return text
        notes.append(f"the {document.data['kind']} could not be edited in place, so it lost its comments and anchors")
    return f"---\n{block_text(document.data)}"


def _edits(text: str, node: Node, wanted: Any) -> Iterator[Edit]:
    if node.data() == wanted:
        return
    value = node.value
    if isinstance(value, dict) and not node.flow and isinstance(wanted, dict) and node.data().keys() <= wanted.keys():
        # A key that was merged in from elsewhere is overridden here, not edited there.
        own = {key.as_key(): (key, item) for key, item in value.values() if key.start.index >= node.start.index}
        for name, (_, item) in own.items():
            yield from _edits(text, item, wanted[name])
        old = node.data()
        added = {name: item for name, item in wanted.items() if name not in own and old.get(name, old) != item}
        yield from _append(
            text, node, added, min((key.start.column for key, _ in own.values()), default=node.start.column)
        )
    elif isinstance(value, list) and not node.flow and isinstance(wanted, list) and len(value) <= len(wanted):
        for item, wanted_item in zip(value, wanted, strict=False):
            yield from _edits(text, item, wanted_item)
        dash = text.rindex("-", 0, value[0].start.index)
        yield from _append(text, node, wanted[len(value) :], dash - text.rfind("\n", 0, dash) - 1)
    else:
        yield _replacement(text, node, wanted)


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
    else:  # A list may stand level with its key in block style, but not in flow style.
        written = "  " * (not node.flow and isinstance(node.value, list) and text[start] == "-") + flow_text(wanted)
    return start, end, " " * (start == end) + written + "\n" * (text[end - 1] == "\n")
