"""Which column of a table plays which role."""

from collections.abc import Collection, Mapping, Sequence, Set
from functools import lru_cache
from itertools import chain, product
from typing import Any

from qbound.core.column import Role
from qbound.core.errors import InputError
from qbound.core.labels import RESERVED
from qbound.core.text import did_you_mean, listing, shorten
from qbound.io.formats.table import Table, simplified

ColumnNames = Mapping[
    str, tuple[str, ...] | None
]  # for each role: the names given, or None by default
Positions = Mapping[
    str, tuple[int, ...]
]  # for each role that a table fills: its columns' positions

REQUIRED = ("state", "action", "reward")  # but each of _STANDING_IN does without a state
_STANDING_IN = ("features", "adjust", "propensity")
# The keyword that names the carried columns of each role. None is looked up by name.
KEYWORDS: dict[Role, str] = {
    "feature": "features",
    "adjust": "adjust",
    "date": "date",
    "propensity": "propensity",
    "outcome": "outcomes",
    "weight": "weight",
    "event": "event",
    "duration": "duration",
}
SEQUENCE_ROLES = ("episode", "next_state", "terminated", "truncated")  # say what follows a row
MAX_COLUMNS = 1_000  # that are carried
LISTS = ("features", "adjust", "categories", "outcomes")  # which also take "a,b,c"
_SHARING = {  # a column that was named for the second may be found by name for the first
    ("time", "state"),
    ("episode", "cluster"),
    ("terminated", "outcomes"),
    ("time", "duration"),
    *product(("time", "episode", "cluster"), ("features", "adjust", "date", "categories")),
}
_BEFORE = "holds only what was known before the decision"
_CLASHES = {  # pairs of roles that no column may fill at once, and why the first may not have it
    **dict.fromkeys(
        product(["state"], ("action", "terminated", "outcomes", "event")), f"The state {_BEFORE}"
    ),
    **{
        (known, later): f"The list {_BEFORE}"
        for known in ("features", "adjust")
        for later in ("action", "reward", "outcomes", "terminated", "event")
    },
    **{
        (role, other): f"The {role} needs a column of its own"
        for role in ("propensity", "date")
        for other in ("action", "reward", "outcomes")
    },
    **{
        (role, other): f"The {role} needs a column of its own"
        for role in ("weight", "event", "duration")
        for other in ("action", "reward", "propensity", "weight", "event")
        if other != role and (role, other) != ("duration", "reward")
    },
    **dict.fromkeys(
        product(["categories"], ("date", "propensity", "weight")), "Categories are only labels"
    ),
    ("propensity", "date"): "The propensity needs a column of its own",
    ("adjust", "features"): "The test adjusts for the features anyway",
}
_ALIASES = {"time": ("time", "step"), "terminated": ("terminated", "done")}


def asked_for(**arguments: Any) -> ColumnNames:
    """The column arguments of read_log, checked. An empty name leaves a role unfilled."""
    asked: dict[str, tuple[str, ...] | None] = {}
    for role, given in arguments.items():
        listed = isinstance(given, Collection) and not isinstance(given, str | Set)
        names = tuple(given) if listed else (given,)
        several = role in ("state", "next_state", *LISTS)
        if given is None:
            asked[role] = None
        elif not all(isinstance(name, str) for name in names) or (len(names) > 1 and not several):
            wanted = "a column's name or a list of names" if several else "one column's name"
            raise InputError(f"{role} is {shorten(repr(given))}; give {wanted}.")
        else:
            asked[role] = tuple(str(name) for name in names if name)
    if asked.get("features") and asked.get("next_state"):
        raise InputError(
            "next_state cannot be used with features: what follows a row is its episode's next "
            "row. Leave next_state out, and give each later decision a row of its own."
        )
    return asked


def expected_names(asked: ColumnNames) -> list[str]:
    """The names that a header may be known by."""
    lists = [name for role in LISTS for name in asked.get(role) or () if "," in name]
    usual = [name for role, names in asked.items() for name in names or _defaults(role)]
    return usual + [part for name in lists for part in name.split(",")]


def roles_in(tables: Sequence[Table], asked: ColumnNames, randomized: bool) -> list[Positions]:
    """The roles of each table's columns. Every table must fill the same ones."""
    stateless = randomized or any(asked.get(role) for role in _STANDING_IN)
    required = [role for role in REQUIRED if not (stateless and role == "state")]
    found = [_roles(table, asked, required) for table in tables]
    for table, roles in zip(tables, found, strict=True):
        for role in sorted(roles.keys() ^ found[0].keys()):
            has, lacks = (table, tables[0]) if role in roles else (tables[0], table)
            raise InputError(
                f"{has.origin} has a column for {role}, but {lacks.origin} has none. Give every "
                f"file the same columns, or leave that one out with {argument(role, '')}."
            )
    return found


def carried_roles(roles: Positions) -> Positions:
    """The roles under which columns are read: beside features, state columns are features too."""
    known = {role: columns for role, columns in roles.items() if role != "categories"}
    if known.get("duration") == known.get("time"):  # then it is worked out, and not read
        known.pop("duration", None)
    if "features" in known:
        known["features"] = tuple(dict.fromkeys(known.pop("state", ()) + known["features"]))
    if "adjust" in known:  # the test adjusts for the state anyway
        known["adjust"] = tuple(i for i in known["adjust"] if i not in roles.get("state", ()))
    return {role: columns for role, columns in known.items() if columns}


def find_column(table: Table, name: str, given: bool = True) -> int | None:
    """The position of a column. Where a user has `given` the name, its exact spelling wins."""
    alike = _positions(tuple(table.names)).get(simplified(name), [])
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
    raise InputError(
        f"{table.origin} has no column '{shorten(name)}'{did_you_mean(name, names)}. "
        f"Its columns are {listing(names, most=20)}. {remedy}"
    )


def argument(role: str, value: str | None = None) -> str:
    """An argument of read_log as a message names it, for the command and for Python."""
    flag = "--" + role.replace("_", "-")
    if value is None:
        return f"{flag} ({role}= in Python)"
    return f'{flag} "{value}" ({role}="{value}" in Python)'


def unused_name(name: str, taken: Collection[str]) -> str:
    """`name`, with as many underscores after it as keep it apart from those that are `taken`."""
    return unused_name(name + "_", taken) if name in taken else name


@lru_cache(maxsize=4)
def _positions(names: tuple[str, ...]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for i, name in enumerate(names):
        positions.setdefault(simplified(name), []).append(i)
    return positions


def _defaults(role: str) -> tuple[str, ...]:
    return () if role in (*KEYWORDS.values(), "categories") else _ALIASES.get(role, (role,))


def _roles(table: Table, asked: ColumnNames, required: Collection[str]) -> Positions:
    raw = bool(asked.get("features"))  # then states are not looked up by name
    sought = {r: n for r, n in asked.items() if n or not (raw and r in ("state", "next_state"))}
    _check_count(sum(len(sought.get(keyword) or ()) for keyword in KEYWORDS.values()))
    named = {r: _named(table, r, names) for r, names in sought.items() if names or r in required}
    roles = dict(named)
    for role in (role for role, names in sought.items() if names is None and role not in named):
        if role != "next_state" or "state" in roles:
            roles |= _by_default(table, role, named)
    _check_count(sum(len(roles.get(keyword, ())) for keyword in KEYWORDS.values()))
    _check_clashes(table, roles)
    _check_states(table, roles)
    return {role: roles[role] for role in asked if role in roles}


def _named(table: Table, role: str, names: tuple[str, ...] | None) -> tuple[int, ...]:
    remedy = f"Name the column that holds the {role} with {argument(role)}."
    if role in LISTS:
        parts = (n.split(",") if find_column(table, n) is None else [n] for n in names or ())
        wanted = [name.strip() for name in chain.from_iterable(parts) if name.strip()]
        remedy = f"Correct the name in {argument(role)}."
        return tuple(dict.fromkeys(need_column(table, name, remedy) for name in wanted))
    if role.endswith("state") and "," in "".join(names or ()):
        remedy = "For several columns, repeat the flag (or give a list in Python)."
    elif role == "state" and not names:
        remedy = (
            f"Name the columns that were known before each decision with {argument('features')}, "
            f"or the one that holds the state with {argument('state')}. A randomised trial "
            "needs neither, if you give --randomized (randomized=True in Python)."
        )
    return tuple(need_column(table, name, remedy, bool(names)) for name in names or (role,))


def _by_default(table: Table, role: str, named: Positions) -> Positions:
    """A column that was named for another role is left to it, unless the two may share it."""
    taken = {
        i for other, columns in named.items() if (role, other) not in _SHARING for i in columns
    }
    for name in _defaults(role):
        position = find_column(table, name, given=False)
        if position is not None and position not in taken:
            return {role: (position,)}
    return {}


def _check_count(carried: int) -> None:
    if carried > MAX_COLUMNS:
        raise InputError(
            f"{carried:,} columns are named as features, adjust and outcomes, and the limit is "
            f"{MAX_COLUMNS:,}. Keep those that could bear on the decision."
        )


def _check_clashes(table: Table, roles: Positions) -> None:
    for (first, second), reason in _CLASHES.items():
        for i in set(roles.get(first, ())).intersection(roles.get(second, ())):
            raise InputError(
                f"'{shorten(table.names[i])}' is named for both {first} and {second}. {reason}, "
                f"so leave that column out of {first}."
            )
    known = {i for role in ("state", "features", "adjust") for i in roles.get(role, ())}
    for i in set(roles.get("categories", ())) - known:
        raise InputError(
            f"'{shorten(table.names[i])}' is named in categories, but not in features or adjust. "
            "Add it to one of those, or leave it out."
        )
    for i in known.union(*(roles.get(keyword, ()) for keyword in KEYWORDS.values())):
        if (name := table.names[i]) == "*" or (name.startswith("^") and name.endswith("$")):
            raise InputError(
                f"{table.origin}: the column '{shorten(name)}' has a name that Polars would take "
                "for a pattern. Rename it."
            )


def _check_states(table: Table, roles: Positions) -> None:
    names = [table.names[i] for i in roles.get("state", ())]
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
    for name in names:
        if len(names) > 1 and name in RESERVED and "features" not in roles:
            raise InputError(
                f"{table.origin}: the state column '{name}' has the name of a column in qbound's "
                f"own tables ({', '.join(RESERVED)}). Rename it."
            )
