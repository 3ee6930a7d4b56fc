"""Readings as lines for a terminal, as JSON files, and as the tables of a Markdown page."""

import json
import re
from pathlib import Path

from studies.scores.allowances import is_about_one
from studies.scores.study import Figures, Problem, Reading, Study, overall

# Each figure's heading and format, in the order of the columns.
COLUMNS = {
    "share": ("Share", ".2f"),
    "proven": ("Proven share", ".2f"),
    "most-common": ("Most common action", ".2f"),
    "count-and-solve": ("Counted model", ".2f"),
    "spibb-5": ("SPIBB, 5 rows", ".2f"),
    "spibb-20": ("SPIBB, 20 rows", ".2f"),
    "stopped": ("Refused or withheld", ".1%"),
    "refused": ("Refused", ".1%"),
    "withheld": ("Withheld", ".1%"),
    "improves": ('"improves"', ".0%"),
    "false improves": ('False "improves"', ".1%"),
    "twin found": ("The twin's gain is found", ".1%"),
    "regression": ("A regression finds a gain", ".0%"),
    "held value": ("Coverage: value", ".0%"),
    "held logged": ("Coverage: logged value", ".0%"),
    "held gain": ("Coverage: gain", ".0%"),
    "held constant": ("Coverage: `over_constant`", ".0%"),
    "held groups": ("Coverage: groups", ".1%"),
    "width ratio": ("Width, over a plain AIPW's", ".2f"),
    "false difference": ("False difference", ".1%"),
    "difference found": ("True difference found", ".0%"),
    "covered": ("Covered", ".0%"),
    "gain": ("Gain", ".3f"),
    "lower end": ("Its lower end", ".3f"),
    "width": ("Width of the gain's interval", ".2f"),
    "rules": ("Rules", ".1f"),
}


def line(label: str, reading: Reading) -> str:
    if reading.skipped:
        return f"{label:26}  skipped: {reading.skipped}"
    text = f"{label:26}  {_named(reading.figures(), 2)}  logs {len(reading.records)}"
    if reading.recheck:
        text += "  rechecked: held {} of {}".format(*reading.least_held())
    if reading.undercovers():
        text += "  UNDER 93%"
    return "\n".join([text, *(f"    {n} × {note}" for note, n in reading.notes().most_common(3))])


def last_line(study: Study, readings: list[Reading]) -> str:
    label = f"{study.name} ({len(readings)} of {len(study.problems)})"
    return f"{label:26}  {_named(overall(readings), 3)}\n"


def _named(figures: Figures, digits: int) -> str:
    names = [name for name in COLUMNS | figures if name in figures and not is_about_one(name)]
    return "  ".join(f"{name} {round(figures[name], digits):g}" for name in names)


def file_of(folder: Path, study: Study, problem: Problem) -> Path:
    return folder / study.name / f"{problem.name}.json"


def save(folder: Path, study: Study, problem: Problem, reading: Reading) -> None:
    file = file_of(folder, study, problem)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(reading.to_dict(), indent=1), "utf-8")


def load(folder: Path, study: Study) -> list[Reading] | None:
    """A reading for each problem, or None if one is missing."""
    files = [file_of(folder, study, problem) for problem in study.problems]
    if not all(file.exists() for file in files):
        return None
    saved = [json.loads(file.read_text("utf-8")) for file in files]
    return [Reading(x["first"], x["records"], x["recheck"], x["skipped"]) for x in saved]


def markdown(study: Study, readings: list[Reading]) -> str:
    ran = [reading for reading in readings if not reading.skipped]
    means = overall(ran)
    names = [name for name in COLUMNS if name in means]

    def cells(figures: Figures) -> list[str]:
        texts = (format(figures[k], COLUMNS[k][1]) if k in figures else "" for k in names)
        return [text.replace("-", "−") for text in texts]

    rows = [["Problem", "Logs", *(COLUMNS[name][0] for name in names)], ["---"] * (2 + len(names))]
    for problem, reading in zip(study.problems, readings, strict=True):
        rows.append([problem.title, str(len(reading.records)), *cells(reading.figures())])
    if len(ran) > 1:
        rows.append(["Mean", "", *cells(means)])
    text = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    if "coverage" in means:
        under = means["under 93%"] or "none"
        text += (
            f"\nCoverage is {means['coverage']:.1%}. Problems under 93% beyond chance: {under}.\n"
        )
    return text


def write(page: Path, name: str, table: str) -> None:
    """Replace what stands between the markers of that name."""
    start, end = f"<!-- {name} -->\n", f"<!-- /{name} -->"
    block = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
    text, found = block.subn(lambda _: f"{start}\n{table}\n{end}", page.read_text("utf-8"))
    if found != 1:
        raise ValueError(f"{page} needs one pair of the markers {start.strip()} and {end}.")
    page.write_text(text, "utf-8")
