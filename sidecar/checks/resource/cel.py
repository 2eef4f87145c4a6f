"""CEL expressions over an object, with the optional extra that evaluates them."""

from functools import lru_cache
from typing import Any

try:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_optional, ext_strings
except ImportError:
    raise ValueError(
        "`cel` needs an extra that is not installed; build the image with --build-arg CEL=true, "
        "or run `pip install '.[cel]'` in readygate's checkout"
    ) from None

_TOP_LEVEL = ("apiVersion", "kind", "metadata", "spec", "status", "data")


@lru_cache(maxsize=256)
def compiled(expression: str) -> Any:
    environment = cel.NewEnv(
        variables=dict.fromkeys(("self", *_TOP_LEVEL), cel.Type.DYN),
        extensions=[ext_optional.ExtOptional(), ext_strings.ExtStrings()],
    )
    try:
        program = environment.compile(expression)
    except RuntimeError as error:
        raise ValueError(f"`cel` is not valid: {' '.join(str(error).split())}") from None
    if program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
        raise ValueError("`cel` must give true or false")
    return program


def evaluate(expression: str, item: dict[str, Any]) -> bool | str:
    """True or false, or else what went wrong."""
    # An absent `status` is an empty one, so that `status.?phase` works on a new object.
    outcome = compiled(expression).eval(data={"self": item} | {key: item.get(key, {}) for key in _TOP_LEVEL})
    if outcome.type() == cel.Type.BOOL:
        return bool(outcome.value())
    return str(outcome.value()) if outcome.type() == cel.Type.ERROR else "the result is neither true nor false"
