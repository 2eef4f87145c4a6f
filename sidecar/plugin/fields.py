"""Types for the fields of a check."""

from typing import Annotated

import msgspec

Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]


class Fields(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """A mapping in the configuration. `__post_init__` may refuse it with a ValueError."""
