"""The compatibility page claims only what is tested."""

from pathlib import Path

from compatibility import APPLICATIONS, page
from harness import ROOT


def test_the_page_is_current():
    assert (ROOT / "docs/compatibility.md").read_text() == page(), "run `make compatibility`"


def test_each_application_has_a_test():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    assert [name for name, (test, _) in APPLICATIONS.items() if f"def {test}" not in tests] == []
