"""The manual's examples run as printed, and what it points to is there."""

import re
import sys

import pytest
from checks import ROOT, example, output

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_names_lead_somewhere(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        headings = re.findall(r"^#+ (.*)", (page.parent / (file or page.name)).read_text(), re.M)
        slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
        assert not anchor or anchor in slugs, f"{file}#{anchor}"
    for file in re.findall(r"(?<![\w/])(?:\w+/)+\w\w+\.py", text):
        assert (ROOT / file).exists(), file
    tests = "".join(each.read_text() for each in ROOT.glob("tests/test_*.py"))
    for name in re.findall(r"`(test_\w+)`", text):
        assert f"def {name}(" in tests, name


@pytest.mark.full
def test_the_tutorial(tmp_path):
    _, *steps = blocks("docs/tutorial.md", "sh")  # the first installs
    printed = output(["bash", "-ec", "".join(steps)], tmp_path)
    for shown in ("Mismatches          0", "PASS", "Bitstream", "The device agrees"):
        assert shown in printed
    assert "Logic cells" in (tmp_path / "report.html").read_text()


@pytest.mark.full
@pytest.mark.parametrize("page", ["docs/python.md", "docs/components.md"])
def test_the_python_in(page, tmp_path):
    assert output([sys.executable, "-c", "".join(blocks(page, "python"))], tmp_path)


@pytest.mark.full
@pytest.mark.parametrize(
    ("script", "shown"),
    [
        ("own_design.py", r"on 0 of 200"),
        ("axi_bench.py", r"1 of 1 tests passed"),
    ],
)
def test_the_example(script, shown, tmp_path):
    assert re.search(shown, example(script, tmp_path))


@pytest.mark.full
def test_the_radio_example(tmp_path):
    printed = example("radio_routes.py", tmp_path)
    errors = re.findall(r"([\d.]+)% wrong", printed)
    flat, split = (
        [int(each.replace(",", "")) for each in re.findall(rf"^{net} +\S+ +(\S+)", printed, re.M)]
        for net in ("flat", "split")
    )
    assert len(errors) == 2
    assert max(map(float, errors)) < 20
    (integers, patterns), (split_integers, split_patterns) = flat, split
    assert split_integers < integers < patterns > split_patterns
