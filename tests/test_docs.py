"""The manual's code runs, and its links lead somewhere."""

import re
import runpy
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import qbound
from qbound.checks import registry as checks
from qbound.evaluation import registry as estimators
from qbound.learners import registry as learners
from tests.io.test_real_logs import DATA

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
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


@pytest.fixture(scope="module")
def architecture(tmp_path_factory):
    return run(ROOT / "docs/architecture.md", tmp_path_factory.mktemp("architecture"))


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("recipes")):
        return run(ROOT / "docs/recipes.md", folder)


def test_the_gain_by_subgroup_is_right(architecture):
    """Half are called already, and a call adds 2 in the north alone."""
    south, north = architecture["by_region"].values()
    assert south.lower < 0 < south.upper < north.lower < 1 < north.upper


def test_the_example_learner_works_once_registered(architecture, monkeypatch):
    monkeypatch.setattr(learners, "LEARNERS", (*learners.LEARNERS, architecture["OneStep"]))
    log = qbound.simulate(qbound.problems.machine_replacement(), rows=20_000, horizon=50)
    assert qbound.fit(log, gamma=0.95, method="one-step").verdict == "improves"


def one_step_log(outlier=0.0, **roles):
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=2_000)
    reward = action + rng.normal(size=2_000) + outlier * (np.arange(2_000) == action.argmax())
    rows = pl.DataFrame({"state": 0, "action": action, "reward": reward, "chance": 0.5})
    return qbound.read_log(rows, **roles)


def test_the_example_estimator_works_once_registered(architecture, tmp_path, monkeypatch):
    estimator = architecture["ImportanceSampling"]()
    monkeypatch.setattr(estimators, "ESTIMATORS", (estimator, *estimators.ESTIMATORS))
    log = one_step_log(propensity="chance", features="state")
    for result in (qbound.fit(log), qbound.evaluate(qbound.always(1), log)):
        result.save(tmp_path / "run")
        assert (result.estimator, result.verdict) == ("importance-sampling", "improves")
        assert result.improvement.estimate == pytest.approx(0.5, abs=0.1)


def test_the_example_check_blocks_a_verdict_once_registered(architecture, monkeypatch):
    assert qbound.evaluate({0: 1}, one_step_log(outlier=80), gamma=0).verdict == "improves"
    monkeypatch.setattr(checks, "CHECKS", (*checks.CHECKS, architecture["ONE_GROUP"]))
    assert qbound.evaluate({0: 1}, one_step_log(), gamma=0).verdict == "improves"
    result = qbound.evaluate({0: 1}, one_step_log(outlier=80), gamma=0)
    assert result.verdict == "inconclusive"
    assert "but one episode decides it" in " ".join(str(result).split())


@pytest.mark.parametrize(
    ("name", "columns", "rows"),
    [
        ("courses", ["before", "reward"], [(9, 13), (10, 14), (11, 16), (12, 11), (14, 15)]),
        ("history", ["reward", "last_hours"], [(6, 20), (7, None), (10, None), (11, 4), (12, 8)]),
        (
            "contacts",
            ["age", "action"],
            [(30, "email"), (41, "call"), (52, "none"), (63, "email+call")],
        ),
        ("offers", ["age", "reward"], [(34, 35.5), (45, 0), (58, 12)]),
        (
            "study",
            ["reward", "region", "income"],
            [(9, "south", 21.5), (12, "west", 30), (14.5, "north", None)],
        ),
    ],
)
def test_a_recipe_gives_the_right_rows(recipes, name, columns, rows):
    assert recipes[name].table().select(columns).sort(columns[0]).rows() == rows


def test_the_recipe_for_an_a_b_test_finds_its_lift(recipes):
    (lift,) = recipes["lift"].table().iter_rows(named=True)
    assert 0 < lift["lower"] < 0.1 < lift["upper"]


@pytest.mark.skipif(not DATA.exists(), reason="the public data are absent")
def test_the_readme_quotes_what_is_printed():
    """To the letter, unless an older scikit-learn's trees move the figures by a few days."""
    quoted = re.search(r"```text\n(.*?)```", PAGES[0].read_text("utf-8"), re.DOTALL)[1]
    roles = {"action": "rx", "reward": "days", "event": "died", "features": "age,sex,nodes"}
    log = qbound.read_log(DATA / "colon/deaths.csv", randomized=True, **roles)
    summary = str(qbound.effects(log, reference="Obs"))
    if tuple(map(int, version("scikit-learn").split(".")[:2])) >= (1, 9):
        assert quoted in summary
    words, printed = quoted.split(), summary.split()

    def read(word):
        return float(word) if re.fullmatch(r"[-+]?[\d.]+", word) else word

    assert [*map(read, printed[: len(words)])] == pytest.approx([*map(read, words)], abs=4)


def test_every_warning_is_explained():
    source = "".join(file.read_text("utf-8") for file in (ROOT / "src").rglob("*.py"))
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    codes = set(re.findall(r'(?:Caveat|Check)\(\s*"([a-z-]+)"', source))
    assert codes
    assert [code for code in codes if f"`{code}`" not in manual] == []
