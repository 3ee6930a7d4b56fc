"""Which column of a table plays which role."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from qbound.core.errors import InputError
from qbound.core.labels import RESERVED
from qbound.core.text import listing, shorten
from qbound.io.formats.table import Table, simplified

Asked = Mapping[str, tuple[str, ...] | None]  # for each role: the names given, or None by default
Roles = Mapping[str, tuple[int, ...]]  # for each role that a table fills: its columns' positions

REQUIRED = ("state", "action", "reward")
_ALIASES = {"time": ("time", "step"), "terminated": ("terminated", "done")}


def asked_for(**arguments: Any) -> Asked:
    """The column arguments of read_log, checked. An empty name leaves a role unfilled."""
    asked: dict[str, tuple[str, ...] | None] = {}
    for role, given in arguments.items():
        names = tuple(given) if isinstance(given, list | tuple) else (given,)
        several = role in ("state", "next_state")
        if given is None:
            asked[role] = None
        elif not all(isinstance(name, str) for name in names) or (len(names) > 1 and not several):
            wanted = "a column's name or a list of names" if several else "one column's name"
            raise InputError(f"{role} is {shorten(repr(given))}; give {wanted}.")
        else:
            asked[role] = tuple(name for name in names if name)
    return asked


def expected_names(asked: Asked) -> list[str]:
    """The names that a header may be known by."""
    return [name for role, names in asked.items() for name in names or _defaults(role)]


def roles_in(tables: Sequence[Table], asked: Asked) -> list[Roles]:
    """The roles of each table's columns. Every table must fill the same ones."""
    found = [_roles(table, asked) for table in tables]
    for table, roles in zip(tables, found, strict=True):
        for role in sorted(roles.keys() ^ found[0].keys()):
            has, lacks = (table, tables[0]) if role in roles else (tables[0], table)
            raise InputError(
                f"{has.origin} has a column for {role}, but {lacks.origin} has none. Give every "
                f"file the same columns, or leave that one out with {argument(role, '')}."
            )
    return found


def find_column(table: Table, name: str, given: bool = True) -> int | None:
    """The position of a column. Where a user has `given` the name, its exact spelling wins."""
    alike = [i for i, other in enumerate(table.names) if simplified(other) == simplified(name)]
    matches = [i for i in alike if given and table.names[i] == name] or alike
    if len(matches) > 1:
        names = listing([f"'{shorten(table.names[i])}'" for i in matches])
        raise InputError(
            f"{table.origin} has {len(matches)} columns that could be '{shorten(name)}': {names}. "
            "Name the one that is meant, or rename the others."
        )
    return matches[0] if matches else None


def need_column(table: Table, name: str, remedy: str, given: bool = True) -> int:
    """The position of a column that must exist."""
    position = find_column(table, name, given)
    if position is not None:
        return position
    names = [shorten(other) for other in table.names if other]
    close = difflib.get_close_matches(name, names, n=1)
    hint = f" (did you mean '{close[0]}'?)" if close else ""
    raise InputError(
        f"{table.origin} has no column '{shorten(name)}'{hint}. "
        f"Its columns are {listing(names, most=20)}. {remedy}"
    )


def argument(role: str, value: str | None = None) -> str:
    """An argument of read_log as a message names it, for the command and for Python."""
    flag = "--" + role.replace("_", "-")
    if value is None:
        return f"{flag} ({role}= in Python)"
    return f'{flag} "{value}" ({role}="{value}" in Python)'


def _defaults(role: str) -> tuple[str, ...]:
    return _ALIASES.get(role, (role,))


def _roles(table: Table, asked: Asked) -> Roles:
    roles: dict[str, tuple[int, ...]] = {}
    for role, names in asked.items():
        if names or role in REQUIRED:
            remedy = f"Name the column that holds the {role} with {argument(role)}."
            if role.endswith("state") and "," in "".join(names or ()):
                remedy = "For several columns, repeat the flag (or give a list in Python)."
            wanted = names or (role,)
            roles[role] = tuple(need_column(table, name, remedy, bool(names)) for name in wanted)
    named = dict(roles)
    for role in (role for role, names in asked.items() if names is None and role not in named):
        roles |= _by_default(table, role, named)
    _check_states(table, roles)
    return {role: roles[role] for role in asked if role in roles}


def _by_default(table: Table, role: str, named: Roles) -> Roles:
    """A column that was named for another role is left to it, though a state may hold the time."""
    sharing = {("time", "state"), ("episode", "cluster")}
    taken = {i for other, columns in named.items() if (role, other) not in sharing for i in columns}
    for name in _defaults(role):
        position = find_column(table, name, given=False)
        if position is not None and position not in taken:
            return {role: (position,)}
    return {}


def _check_states(table: Table, roles: Roles) -> None:
    names = [table.names[i] for i in roles["state"]]
    if len(set(names)) < len(names):
        raise InputError(
            f"state names a column twice: {shorten(', '.join(names))}. Name each once."
        )
    if len(roles.get("next_state", names)) != len(names):
        raise InputError(
            f"The state has {len(names)} column(s), but next_state has {len(roles['next_state'])}. "
            "Name one next_state column for each state column, in the same order, or leave them "
            f"out with {argument('next_state', '')}."
        )
    for role in ("action", "terminated"):
        if role in roles and roles[role][0] in roles["state"]:
            name = table.names[roles[role][0]]
            raise InputError(
                f"'{shorten(name)}' is named for both state and {role}. The state "
                "holds only what was known before the decision, so leave that column out of it."
            )
    for name in names:
        if name == "*" or (name.startswith("^") and name.endswith("$")):
            raise InputError(
                f"{table.origin}: the state column '{shorten(name)}' has a name that Polars would "
                "take for a pattern. Rename it."
            )
        if len(names) > 1 and name in RESERVED:
            raise InputError(
                f"{table.origin}: the state column '{name}' has the name of a column in qbound's "
                f"own tables ({', '.join(RESERVED)}). Rename it."
            )
