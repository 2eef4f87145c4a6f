import re

from tests.lab.sidecar import ROOT


def blocks(page, language):
    """The code blocks in a page of the manual."""
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / f"docs/{page}.md").read_text(), re.M | re.S)
