"""The flags that say how to read a log, and what a saved result can lend to them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import qbound
from qbound.cli.flags import given, option
from qbound.cli.policy_names import policy_named
from qbound.cli.values import assignments, bins_of, bins_texts, number_in

if TYPE_CHECKING:
    from qbound.core.log import Log
    from qbound.io.formats.table import Table

KNOWN, DECIDED = "What was known before each decision", "What was decided, and what came of it"
ORDER, SPELLING = "Episodes and time", "How the files are written"

COMMA_LISTS = ("features", "adjust", "categories", "outcomes", "accept")
NOT_FOUND_BY_NAME = (*COMMA_LISTS, "propensity", "date", "weight", "event", "time_format", "ends")
NO_COLUMNS = ("bins", "randomized", "minimize", "costs", "missing", "follow_up")


def _column(text: str, panel: str) -> Any:
    return option(text, "COLUMN", panel=panel)


def _switch(text: str, name: str) -> Any:
    """It has an opposite, by which to overrule a saved result."""
    return option(text, None, f"--{name}/--no-{name}", panel=DECIDED)


def _columns(text: str, panel: str) -> Any:
    return option(text, "A,B,C", panel=panel)


@dataclass(frozen=True)
class ReadFlags:
    """The keywords of `read_log`."""

    features: Annotated[
        list[str] | None, _columns("Numbers, dates or categories that rules may use.", KNOWN)
    ] = None
    adjust: Annotated[
        list[str] | None, _columns("More such columns, for the test alone.", KNOWN)
    ] = None
    categories: Annotated[
        list[str] | None, _columns("Those of them that are codes, not amounts.", KNOWN)
    ] = None
    state: Annotated[
        list[str] | None, _column("A label for a policy's table. Repeat for several.", KNOWN)
    ] = None
    bins: Annotated[
        list[str] | None,
        option("Cut a state column or the action: age=5 or age=40,60.", "COLUMN=BINS", panel=KNOWN),
    ] = None

    action: Annotated[str | None, _column("What was decided.", DECIDED)] = None
    propensity: Annotated[str | None, _column("The logged chance of that action.", DECIDED)] = None
    randomized: Annotated[
        bool | None, _switch("Every row had the same chances of the actions.", "randomized")
    ] = None
    costs: Annotated[
        list[str] | None,
        option("What each use of an action costs: call=2.5.", "ACTION=COST", panel=DECIDED),
    ] = None
    reward: Annotated[str | None, _column("What came of it; a cost is negative.", DECIDED)] = None
    minimize: Annotated[bool | None, _switch("A smaller reward is better.", "minimize")] = None
    event: Annotated[
        str | None, _column("The reward is a time; this marks that the event came.", DECIDED)
    ] = None
    follow_up: Annotated[
        float | None, option("With --event, the span of time that counts.", "SPAN", panel=DECIDED)
    ] = None
    outcomes: Annotated[
        list[str] | None, _columns("Other results, to report or to limit.", DECIDED)
    ] = None
    next_state: Annotated[
        list[str] | None, _column("By default, the next row's state.", DECIDED)
    ] = None

    episode: Annotated[str | None, _column("Whose history a row is part of.", ORDER)] = None
    time: Annotated[str | None, _column("What orders an episode's rows.", ORDER)] = None
    duration: Annotated[
        str | None, _column("How long a step lasted, or the time for its gaps.", ORDER)
    ] = None
    date: Annotated[str | None, _column("The calendar time, to adjust for.", ORDER)] = None
    terminated: Annotated[str | None, _column("Marks a row with no future.", ORDER)] = None
    truncated: Annotated[str | None, _column("Marks a row whose future was not logged.", ORDER)] = (
        None
    )
    ends: Annotated[
        str | None,
        option("What an episode that just stops is: terminal or truncated.", "KIND", panel=ORDER),
    ] = None
    cluster: Annotated[str | None, _column("Groups episodes that are not independent.", ORDER)] = (
        None
    )
    weight: Annotated[str | None, _column("Each episode's sampling weight.", ORDER)] = None

    missing: Annotated[
        list[str] | None,
        option("A value that means 'not recorded'. Repeat for several.", "VALUE", panel=SPELLING),
    ] = None
    time_format: Annotated[
        str | None, option("How dates are spelled, such as %d/%m/%Y.", "FORMAT", panel=SPELLING)
    ] = None
    encoding: Annotated[
        str, option("The encoding of text files, such as cp1252.", "NAME", panel=SPELLING)
    ] = "utf-8"
    accept: Annotated[
        list[str] | None,
        option("Warnings that you have judged, and that may pass.", "CODE,CODE", panel=SPELLING),
    ] = None

    def read(self, files: list[str]) -> "Log":
        """The log in those files."""
        flags = asdict(self) | {"bins": bins_of(self.bins), "costs": _costs_of(self.costs)}
        flags |= {name: None for name in NOT_FOUND_BY_NAME if not any(_names(flags[name]))}
        log: Log = qbound.read_log(files, **given(**flags))
        return log

    def header(self, files: list[str], *more: str) -> "Table":
        """The first of the files, opened as far as its header."""
        from qbound.io.sources import open_tables

        expected = [self.action or "action", self.reward or "reward", *(self.state or ()), *more]
        return open_tables(files, expected, self.encoding)[0]

    def following(self, policy: str | None, files: list[str]) -> "ReadFlags":
        """These flags, with the column that a policy column:NAME follows read as labels."""
        from qbound.io.columns import find_column, need_column
        from qbound.states.proposals import ProposedIn

        if not isinstance(proposed := policy_named(policy), ProposedIn):
            return self
        table = self.header(files, proposed.name)
        place = need_column(table, proposed.name, "Name the proposed actions as column:NAME.")
        known = _meant(self.state, self.features, self.adjust)
        if any(find_column(table, name) == place for name in known):
            return self
        name = table.names[place]
        return replace(
            self, adjust=[*_names(self.adjust), name], categories=[*_names(self.categories), name]
        )

    def lacking(self, saved: Mapping[str, Any], files: list[str]) -> dict[str, Any]:
        """Those of a saved run's arguments of `read_log` that are left out here, and still apply.

        One does not apply if it qualifies a column that is not in use, or if this log has the
        flag's own name in place of the saved column. Nor does an outcome that this log lacks.
        """
        from qbound.io.columns import find_column
        from qbound.io.formats.table import simplified

        flags = asdict(self)
        lent = {name: x for name, x in saved.items() if name in flags and flags[name] is None}
        named = [name for role in lent.keys() - {*NO_COLUMNS} for name in _names(lent[role])]
        table = self.header(files, *named)
        for role in lent.keys() - {*NOT_FOUND_BY_NAME, *NO_COLUMNS, "duration"}:
            absent = any(find_column(table, name) is None for name in _names(lent[role]) if name)
            if absent and find_column(table, role) is not None:
                del lent[role]
        if "outcomes" in lent:
            logged = [n for n in _names(lent["outcomes"]) if find_column(table, n) is not None]
            lent["outcomes"] = logged or None
        if _names(flags["state"] or lent.get("state")) != _names(saved.get("state")):
            lent.pop("next_state", None)
            action = simplified(saved.get("action", "action"))
            cuts = lent.get("bins", {}).items()
            lent["bins"] = {name: cut for name, cut in cuts if simplified(name) == action} or None
        if flags["features"] is not None or flags["adjust"] is not None:
            used = _meant((flags | lent)["features"], (flags | lent)["adjust"])
            lent["categories"] = [n for n in _names(lent.get("categories")) if n in used] or None
        return given(**lent)

    def filled(self, lent: Mapping[str, Any]) -> "ReadFlags":
        """These flags, and some arguments of `read_log` as a result's settings have them."""
        lists = lent.keys() & {*COMMA_LISTS, "state", "next_state"}
        flags: dict[str, Any] = {**lent, **{name: _names(lent[name]) for name in lists}}
        if "bins" in flags:
            flags["bins"] = bins_texts(flags["bins"])
        if "costs" in flags:
            flags["costs"] = [f"{action}={cost}" for action, cost in flags["costs"].items()]
        if "missing" in flags:
            flags["missing"] = [str(value) for value in flags["missing"]]
        return replace(self, **flags)


def _costs_of(texts: list[str] | None) -> dict[str, float] | None:
    flag, form = "--costs", "give an action and what each use of it costs, as in call=2.5"
    given = assignments(flag, list(filter(None, texts or [])), form)
    return {action: number_in(flag, cost, form) for action, cost in given} or None


def _names(given: Any) -> list[str]:
    """One name, several or none, as a list."""
    return [given] if isinstance(given, str) else list(given or ())


def _meant(*lists: Any) -> list[str]:
    """Every column that some lists may mean, with a,b,c both whole and parted."""
    return [name for each in lists for text in _names(each) for name in (text, *text.split(","))]
