import re

from tests.lab.sidecar import ROOT


def section(page, heading=""):
    """The text of a page of the manual, from that heading on."""
    text = (ROOT / f"docs/{page}.md").read_text()
    return text[text.index(f"# {heading}") :]


def blocks(page, language, heading=""):
    return re.findall(rf"^```{language}\n(.*?)^```", section(page, heading), re.M | re.S)
