"""The commands that use a saved result: `recommend` and `report`."""

from pathlib import Path
from typing import Annotated

import qbound
from qbound.cli.flags import Encoding, Json, Output, argument, option
from qbound.cli.tables import check_table_file, put_table
from qbound.cli.terminal import note, note_edits, present
from qbound.core.text import plural

STATUSES = {
    "decided": "with an action",
    "likeliest": "with the likeliest of several actions",
    "abstains": "where the policy abstains",
    "unseen": "in a state that it never saw",
    "missing": "with an empty state column",
}


def recommend(
    policy: Annotated[str, argument("A result's folder, or a policy's table.", "DIR")],
    states: Annotated[str, argument("A table of cases that has the state columns.", "STATES")],
    out: Annotated[
        Path | None, option("Write the table here, and not to standard output.", "FILE")
    ] = None,
    state: Annotated[
        list[str] | None, option("A state column of STATES, if its name differs.", "COLUMN")
    ] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Add the policy's action to each of today's cases.

    For example: qbound recommend run today.xlsx --out advice.csv
    """
    from qbound.workflows.recommend import ADDED

    check_table_file(out, lambda header: tuple(header[-2:]) == ADDED)
    advice = qbound.recommend(policy, states, state=state, encoding=encoding)
    put_table(advice, out)
    note_edits(policy)
    counts = dict(advice[ADDED[1]].value_counts().iter_rows())
    parts = [f"{counts[status]:,} {text}" for status, text in STATUSES.items() if status in counts]
    note(f"{plural(advice.height, 'row')}: {', '.join(parts) or 'nothing to advise on'}.")


def report(
    folder: Annotated[Path, argument("The folder of a saved result.", "DIR")], json: Json = False
) -> None:
    """Print a saved result's summary, and write its report.html afresh.

    For example: qbound report run
    """
    from qbound.report import page
    from qbound.results.folder import REPORT, RESULT, write_report
    from qbound.results.load import result_file

    file = result_file(folder)
    result = qbound.load(file)
    present(result, Output(json=json))
    if file.name == RESULT:
        write_report(file.parent, page(result))
        note(f"\nThe report is {file.parent / REPORT}")
