"""Messages written for Python's keywords, respelled for the flags of the same names."""

import re

# A user's label stands in single quotes, or as (column=value, column=value), and is left alone.
_LABEL = r"(?<!\w)'[^']*'|\([^()=]+=[^()=]*, [^()=]+=[^()]*\)"
_ASIDE = r" \(\w+=[^()]* in Python\)"
_KEYWORDS = "alpha constants correction ends gamma holdout horizon method precision rescaled steps"
_ASSIGNED = rf"(?P<name>{_KEYWORDS.replace(' ', '|')})"
_VALUE = r"""(?P<quote>["']?)(?P<value>[\w.-]*\w)(?P=quote)"""
_BARE = r"(?P<bare>reward_range|return_range|max_samples|burn_in|c_b)\b(?![./=]\w)"
_PATTERN = re.compile(rf"(?P<label>{_LABEL})|{_ASIDE}|(?<![\w/.-])(?:{_ASSIGNED}={_VALUE}|{_BARE})")


def with_flags(message: str) -> str:
    """`message` with ends='terminal' as --ends terminal, and reward_range as --reward-range."""
    return _PATTERN.sub(_respelled, message)


def _respelled(match: re.Match[str]) -> str:
    if match["bare"]:
        return "--" + match["bare"].replace("_", "-")
    if match["name"]:
        switches = {"True": f"--{match['name']}", "False": f"--no-{match['name']}"}
        return switches.get(match["value"], f"--{match['name']} {match['value']}")
    return match["label"] or ""
