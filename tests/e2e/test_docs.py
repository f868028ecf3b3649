"""The manual says what the program does."""

import re
import subprocess

from harness import BINARY, ROOT


def test_the_reference_page_is_current():
    printed = subprocess.check_output([BINARY, "reference"], text=True)
    assert (ROOT / "docs/reference.md").read_text() == printed


def test_links_between_pages_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [
        (page, target)
        for page in pages
        for target in re.findall(r"\]\(([\w/-]+\.md)", page.read_text())
    ]
    assert links
    assert [link for link in links if not (link[0].parent / link[1]).exists()] == []
