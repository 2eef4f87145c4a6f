"""Turns YAML into checks, led by the types of their fields, so that each mistake has a line and a fix."""

import re
import types
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, Literal

import msgspec

from sidecar.base.addresses import Address
from sidecar.base.duration import Duration
from sidecar.base.errors import choose_from, describe
from sidecar.base.yamltree import Node, YamlError
from sidecar.config import kinds
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.fields import Fields

MIN_DURATION = 0.001
MAX_NAME = 512
MAX_PATH = 24  # Keys from the top of the file to a value; each `any` takes two.

_fields = cache(msgspec.structs.fields)


class Settings(Fields, frozen=True):
    """The keys that stand beside the kind in every check."""

    name: str = ""
    timeout: Duration | None = None
    interval: Duration | None = None
    invert: bool = False
    max_wait: Duration | None = None

    def __post_init__(self) -> None:
        if any(value is not None and value < MIN_DURATION for value in (self.timeout, self.interval)):
            raise ValueError("timeout and interval must be 1ms or more; leave them out for the defaults")


def decode(node: Node, wanted: Any, path: str) -> Any:
    with _blame(node, path):
        if path.count(".") > MAX_PATH:
            raise ValueError("checks are nested too deeply; flatten them")
        return _decode(node, wanted, path)


@contextmanager
def _blame(node: Node, path: str) -> Iterator[None]:
    try:
        yield
    except YamlError:
        raise
    except Exception as error:  # Whatever a plugin's validation raises, a reload must survive it.
        problem = error if isinstance(error, ValueError | msgspec.ValidationError) else describe(error)
        raise YamlError(node.start, f"{path}: {problem}".removeprefix(": ")) from None


def _decode(node: Node, wanted: Any, path: str) -> Any:
    origin, arguments, value = typing.get_origin(wanted), typing.get_args(wanted), node.value
    empty = node.plain and node.data() is None
    if origin in (types.UnionType, typing.Union):
        if empty and _is_struct(arguments[0]):  # A bare `tls:` must not read as "no TLS".
            raise ValueError("it is empty; write {} for the defaults, or remove the key")
        if empty and type(None) in arguments:
            return None
        options = [option for option in arguments if option is not type(None)]
        fitting = [option for option in options if _shape(option) is type(value)]
        return _decode(node, (fitting or options)[0], path)
    if wanted is Any:
        return node.data()
    if empty:
        raise ValueError("it is empty; give it a value")
    if _shape(wanted) is list and isinstance(value, str) and _shape(arguments[0]) is str:
        value = [node]
    if _shape(wanted) is not type(value):
        words: dict[type, str] = {dict: "a mapping of keys to values", list: "a list", str: "a single value"}
        raise ValueError(f"expected {words[_shape(wanted)]}, not {words[type(value)]}")
    if isinstance(value, list):
        item_type = arguments[0] if arguments else Any
        return (origin or wanted)(decode(item, item_type, f"{path}[{i}]") for i, item in enumerate(value))
    if isinstance(value, dict):
        if wanted is ConfiguredCheck:
            return _entry(value, path)
        if _is_struct(wanted):
            return _struct(value, wanted, path)
        if arguments[1:] in ((), (Any,)):
            return node.data()
        return {key: decode(item, arguments[1], f"{path}[{key}]") for key, (_, item) in value.items()}
    if wanted in (Duration, Address):
        return wanted.parse(value)
    if origin is Literal and isinstance(arguments[0], str):
        if value not in arguments:
            raise ValueError(f"{value!r} is not known; {choose_from(value, arguments)}")
        return value
    # Where text is wanted, `1.10` and `no` stay as they were written.
    is_text = wanted is str or (origin is Annotated and arguments[0] is str)
    return msgspec.convert(value if is_text else node.data(), wanted, strict=False)


def _is_struct(wanted: Any) -> bool:
    return isinstance(wanted, type) and issubclass(wanted, msgspec.Struct)


def _shape(wanted: Any) -> type:
    origin = typing.get_origin(wanted) or wanted
    if origin in (dict, ConfiguredCheck) or _is_struct(origin):
        return dict
    return list if origin in (list, tuple, set, frozenset) else str


def _struct(pairs: dict[str, tuple[Node, Node]], struct: Any, path: str) -> Any:
    fields = {field.encode_name: field for field in _fields(struct)}
    values = {}
    for text, (key, item) in pairs.items():
        with _blame(key, path):
            if text not in fields:
                raise ValueError(f"unknown key {text!r}; {choose_from(text, fields)}")
        values[fields[text].name] = decode(item, fields[text].type, f"{path}.{text}".lstrip("."))
    for text, field in fields.items():
        if field.required and text not in pairs:
            raise ValueError(f"the key {text!r} is missing; add it")
    return struct(**values)


def _entry(pairs: dict[str, tuple[Node, Node]], path: str) -> ConfiguredCheck:
    shared = Settings.__struct_encode_fields__
    others = [key for key in pairs if key not in shared]
    named = [key for key in others if key in kinds.names()]
    for key in others:
        with _blame(pairs[key][0], path):
            if key not in named and not named:
                raise ValueError(f"unknown kind {key!r}; {choose_from(key, [*kinds.names(), *shared])}")
            if key not in named and key in kinds.load(named[0]).__struct_encode_fields__:
                raise ValueError(f"{key!r} belongs to {named[0]!r}; indent it under that key")
            if key not in named:
                raise ValueError(f"unknown key {key!r}; {choose_from(key, shared)}")
            if key != named[0]:
                raise ValueError(f"{named[0]!r} and {key!r} are both kinds; start a new check with '- '")
    if not named:
        raise ValueError(f"the check has no kind; add one of: {', '.join(kinds.names())}")
    kind = named[0]
    body = pairs[kind][1]
    struct = kinds.load(kind)
    with _blame(body, f"{path}.{kind}"):
        main_field = dict.fromkeys(struct.__struct_encode_fields__[:1], pairs[kind])
        check = _struct(body.value if isinstance(body.value, dict) else main_field, struct, f"{path}.{kind}")
    settings = _struct({key: pairs[key] for key in shared if key in pairs}, Settings, path)
    entry = ConfiguredCheck(kind, check, **msgspec.structs.asdict(settings))
    if re.search("[\x00-\x1f\x7f-\x9f\u2028\u2029]", entry.name) or len(entry.name) > MAX_NAME:
        raise ValueError(f"the check's name must be one line of at most {MAX_NAME} characters; set `name`")
    return entry
