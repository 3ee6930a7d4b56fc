"""What any analysis of a log says of that log: its warnings, its gaps, and how it was read."""

import re
from collections.abc import Sequence
from typing import Any

from qbound.core.errors import Caveat
from qbound.core.text import listing, plural
from qbound.results.sections import Censoring, ColumnRead, Facts, Gap, Question, Reading
from qbound.results.wording import TextTable, joined, label, percent

GAPS_SHOWN = 6
WHERE_WIDTH = 200
NAMES_SHOWN = 24  # of each kind, in a sentence
BARE = re.compile(r"(?i)yes|no|y|n|true|false|[-<>= .\d]+|.* to < .*")  # says nothing by itself
USES = {
    "feature": "rules and test",
    "state": "policy and test",
    "adjust": "test alone",
    "date": "calendar, test alone",
    "propensity": "the logged chance of the action",
    "outcome": "another outcome",
}
ADJUSTED = dict.fromkeys(("feature", "state", "adjust", "date"), "adjustment")  # with no policy


def heading(warning: Caveat) -> str:
    """What stands before a warning's message."""
    return f"Warning ({warning.code}{', accepted' * warning.accepted})"


def action_name(reading: Reading, action: Any) -> str:
    """An action's label and, where that is only a number or a yes, its column."""
    text, column = label(action), reading.action
    if not (column and BARE.fullmatch(text)):
        return text
    return f"{label(column)} {text}" if "<" in text or ">" in text else f"{label(column)} = {text}"


def gap_notes(reading: Reading, gaps: Sequence[Gap]) -> list[str]:
    """Where practice never takes an action, the widest gap first."""
    widest = sorted(gaps, key=lambda gap: -gap.share)[:GAPS_SHOWN]
    said = [
        f"{action_name(reading, gap.action)} is never used where {label(gap.where, WHERE_WIDTH)}, "
        f"{percent(gap.share)} of cases, so the log says nothing of it there."
        for gap in widest
    ]
    rest = len(gaps) - len(widest)
    return said + [f"The JSON lists {plural(rest, 'smaller gap')} too."] * (rest > 0)


def assignment(reading: Reading, logged: float, known: str = "among the columns") -> str:
    """What is assumed of how the actions were chosen. A `logged` share have their propensity."""
    if reading.randomized:
        return "The actions were assigned at random, so their cases differ only by chance."
    if logged == 1:
        return (
            "The chance of every action was logged. If those chances are right, nothing that the "
            "log leaves out can bias these figures."
        )
    return (
        f"{'For the rows whose chance of the action was not logged, no' if logged else 'No'} test "
        f"can check that whatever drove both the decisions and their outcomes is {known}. If those "
        "who decided knew more than the log records, these figures can mislead."
    )


def reward_notes(reading: Reading, censoring: Censoring | None) -> list[str]:
    """What was done to the reward's column, and to the rows."""
    said = (
        [_censored(reading, censoring), *_never_seen(reading, censoring.gaps)] if censoring else []
    )
    if reading.costs:
        costs = [f"{cost:,.6g} for {label(action)}" for action, cost in reading.costs.items()]
        done = "added to" if reading.minimize else "taken off"
        said.append(f"Each use's cost is {done} the reward: {listing(costs, most=8)}.")
    if reading.weight:
        said.append(f"The figures are weighted by {label(reading.weight)}.")
    return said


def size_of(facts: Facts, question: Question, with_states: bool) -> str:
    """How large the log is."""
    episodes = f" in {plural(facts.episodes, 'episode')}" if facts.episodes < facts.rows else ""
    states = f"{plural(facts.states, 'state')} and " if with_states else ""
    within = " within the horizon" if question.horizon else ""
    return (
        f"The log has {plural(facts.rows, 'row')}{within}{episodes}, "
        f"with {states}{plural(facts.actions, 'action')}."
    )


def discounting(question: Question, reading: Reading) -> str:
    """How later rewards count, as a clause."""
    if question.gamma == 1:
        return "with no discount"
    unit = f"for each unit of {label(reading.duration)}" if reading.duration else "a step"
    return f"discounted by {question.gamma:g} {unit}"


def kinds_of_columns(reading: Reading, question: Question) -> str:
    """The columns by kind, so that a code that was taken for a number stands out."""
    kinds: dict[str, dict[str, None]] = {"number": {}, "date": {}, "category": {}}
    for column in _users_columns(reading, question):
        if column.role in ("feature", "state", "adjust", "date"):
            count = f" ({column.categories:,})" if column.categories else ""
            kinds[column.kind][label(column.name) + count] = None
    said = []
    for kind, names in kinds.items():
        several = "categories" if kind == "category" else f"{kind}s"
        if names:
            read_as = several if len(names) > 1 else f"a {kind}"
            said.append(f"Read as {read_as}: {listing(list(names), most=NAMES_SHOWN)}.")
    return " ".join(said)


def column_table(reading: Reading, question: Question) -> TextTable:
    """Each column, with its kind and its use."""
    uses = USES | (ADJUSTED if question.command == "effects" else {})
    rows = [
        [label(column.name), _kind(column), uses.get(column.role, label(column.role))]
        for column in _users_columns(reading, question)
    ]
    return TextTable(["column", "read as", "used for"], rows, labels=3)


def _never_seen(reading: Reading, gaps: Sequence[Gap]) -> list[str]:
    actions: dict[tuple[float, str], list[str]] = {}
    for gap in gaps:
        actions.setdefault((gap.share, gap.where), []).append(action_name(reading, gap.action))
    return [
        f"No outcome of {listing(actions[share, where], most=8)} is seen in full"
        + f" where {label(where, WHERE_WIDTH)}, {percent(share)} of cases" * bool(where)
        + ". The intervals span the worst and the best case there."
        for share, where in sorted(actions, reverse=True)[:GAPS_SHOWN]
    ]


def _censored(reading: Reading, censoring: Censoring) -> str:
    counts = listing(
        [f"{n:,} of {rows:,} for {action_name(reading, a)}" for a, rows, n in censoring.counts],
        most=8,
    )
    assumed = "Similar rows stand in for them, which assumes that {} says nothing of {}, "
    assumed += "beyond what the action and the columns do."
    if not censoring.event:
        missing = f"Some rows have no recorded reward: {counts}."
        return joined(missing, assumed.format("being unrecorded", "a reward"))
    why = "as was asked"
    if not censoring.follow_up_given:
        why = "the longest for which enough cases of every action were followed"
    span = (
        f"Time is counted up to {censoring.follow_up:,.6g}, {why}." if censoring.follow_up else ""
    )
    if not any(each.censored for each in censoring.counts):
        return joined(span, "No case left before then.")
    return joined(
        span,
        f"Some cases left before then, with no '{label(censoring.event)}' (censored): {counts}.",
        assumed.format("leaving", "the time still to come"),
    )


def _users_columns(reading: Reading, question: Question) -> list[ColumnRead]:
    """Without the step that a horizon adds."""
    added = "step_" if any(column.name == "step_" for column in reading.columns) else "step"
    return [each for each in reading.columns if not (question.horizon and each.name == added)]


def _kind(column: ColumnRead) -> str:
    count = column.categories
    return f"{count:,} {'category' if count == 1 else 'categories'}" if count else column.kind
