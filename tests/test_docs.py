"""The manual's code runs, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run(page, folder):
    """The page's blocks in order, as one script. It gives the names that they define."""
    script = folder / "page.py"
    script.write_text("\n".join(BLOCK.findall(page.read_text("utf-8"))), "utf-8")
    return runpy.run_path(str(script))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert any(not name.startswith("__") for name in run(page, tmp_path))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_example_learner_works_once_registered(tmp_path, monkeypatch):
    import qbound
    from qbound.learners import registry

    learner = run(ROOT / "docs/architecture.md", tmp_path)["OneStep"]
    monkeypatch.setattr(registry, "LEARNERS", (*registry.LEARNERS, learner))
    log = qbound.simulate(qbound.problems.machine_replacement(), rows=20_000, horizon=50)
    assert qbound.fit(log, gamma=0.95, method="one-step").verdict == "improves"


def test_every_warning_is_explained():
    source = "".join(file.read_text("utf-8") for file in (ROOT / "src").rglob("*.py"))
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    codes = set(re.findall(r'Caveat\(\s*"([a-z-]+)"', source))
    assert codes
    assert [code for code in codes if f"`{code}`" not in manual] == []
