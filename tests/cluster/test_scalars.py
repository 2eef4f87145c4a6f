"""A YAML scalar means the same to real kubectl after `inject` as before."""

import json
import random

import pytest

from tests.lab import objects
from tests.lab.sidecar import run

PIECES = [
    "0",
    "1",
    "7",
    "9",
    "_",
    ".",
    "-",
    "+",
    "e",
    "E",
    "0x",
    "0X",
    "0b",
    "0o",
    "f",
    ":",
    "0" * 20,
    "9" * 19,
    "F" * 16,
]
KNOWN = [
    *["._5", ".5_5", "0b+1", "0b-1", "-0b1", "y", "No", "~", "1e3", "089", "1:30", "2001-01-01", "=", "1_000", "1e999"],
    *["9223372036854775808", "18446744073709551616", "-0x8000000000000001", "2001-12-14t21:59:43.10-05:00", "1.0e22"],
]
TAGGED = [
    *["!!binary aGVsbG8=", '!!binary "aGVs\\nbG8="', "!!binary /+KC", "!!str 5", '!!int "0x10"', "!!float 1", "! 5"],
    *["!other 5", "!!bool yes", '!!null ""', "!!timestamp 2001-01-01", "'.inf'", "'<<'"],
]
# The anchor is on a part that `inject` must edit, so the whole document is written again.
DOCUMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator, namespace: ops}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      containers: &containers
        - {name: main, image: example}
copy: *containers
"""


def read_by_kubectl(plane, text):
    result = plane.kubectl("label", "--local", "-f-", "a=b", "-ojson", input=text)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("seed", range(3))
def test_scalars_keep_their_meaning_when_a_document_is_written_again(plane, seed):
    rng = random.Random(seed)
    made_up = {"".join(rng.choices(PIECES, k=rng.randint(1, 5))) for _ in range(2000)}
    bare = KNOWN + sorted(text for text in made_up if text != "-" and not text.endswith(":"))
    scalars = [*bare, *(f"'{text}'" for text in bare), *TAGGED]
    keys = "".join(f"  - {text}: x\n" for text in ["1", "0x10", "yes", "1.5", "1.0", "._5", "!!binary aGk="])
    before = DOCUMENT + "values:\n" + "".join(f"  - {text}\n" for text in scalars) + f"keys:\n{keys}"
    result = run("inject", "--image=x", "--crd=a.b.c", stdin=before)
    assert "lost its comments" in result.stderr
    after = next(piece for piece in result.stdout.split("\n---\n") if objects.parse(piece)[0]["kind"] == "Deployment")
    old, new = read_by_kubectl(plane, before), read_by_kubectl(plane, after)
    triples = zip(scalars, old["values"], new["values"], strict=True)
    assert [triple for triple in triples if repr(triple[1]) != repr(triple[2])] == []
    assert new["keys"] == old["keys"]
