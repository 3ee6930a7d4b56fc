"""Programs rely on every line of surface.txt, so a line may be added but never changed."""

import inspect
from pathlib import Path

import typer.main

import qbound
from qbound.cli.main import app
from tests.surface.examples import examples

MEMBERS = {
    "log": "table",
    "policy": "table plot rules sql",
    "interval": "estimate lower upper level claim simultaneous to_dict",
    "warning": "code message accepted",
    "result": "policy warnings settings table to_dict save plot verdict value logged_value "
    "improvement floor unsupported episodes_needed changes data_needed estimator margins "
    "constant_action over_constant tolerated_confounding detectable_gain outcomes baseline_value",
    "effects": "warnings settings table to_dict save plot values balance scores",
    "solution": "policy warnings settings table to_dict save plot value q values gain",
    "estimate": "policy warnings settings table to_dict save plot value q values steps iterates "
    "samples gain improvement history",
    "hardness": "table gap steps concentrability mixing_time covariance",
    "mdp": "gamma from_arrays from_table from_gymnasium",
    "LCBQ": "online",
    "VRLCBQ": "online",
    "online": "update q policy",
}
MADE_BY_QBOUND = {
    "Caveat",
    "Effects",
    "Estimate",
    "Hardness",
    "Solution",
    "InputError",
    "Interval",
    "Log",
    "MDP",
    "Policy",
    "Result",
    "problems",
}
TABLES = {
    "table",
    "changes",
    "data_needed",
    "values",
    "iterates",
    "rules",
    "margins",
    "outcomes",
    "history",
    "balance",
    "scores",
}


def signature_lines(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        kind = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"argument {place}"
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        yield f"{name}: {kind} {parameter.name}{default}"


def name_lines():
    for module in (qbound, qbound.problems):
        for name in module.__all__:
            yield f"{module.__name__}.{name}"
            if name not in MADE_BY_QBOUND:
                yield from signature_lines(name, getattr(module, name))


def json_lines(name, value):
    if isinstance(value, list) and value:
        yield from json_lines(name, value[0])
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{name}.{key}"
            yield from json_lines(f"{name}.{key}", inner)


def member_lines(kind, example):
    for name in MEMBERS[kind].split():
        member = getattr(example, name)
        yield f"{kind}.{name}"
        if name in TABLES:
            yield f"{kind}.{name}: columns {', '.join(member().columns)}"
        elif name == "to_dict":
            yield from json_lines(f"JSON {kind}", member())
        elif callable(member):
            yield from signature_lines(f"{kind}.{name}", member)


def flag_lines():
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            spellings = " ".join(parameter.opts + parameter.secondary_opts)
            default = " (required)" if parameter.required else f" = {parameter.default!r}"
            yield f"qbound {name} {spellings}{default}"


def surface():
    members = (line for kind, each in examples().items() for line in member_lines(kind, each))
    return [*name_lines(), *members, *flag_lines()]


def made_optional(line, pinned):
    """A required argument may gain a default, and then stands in the file both ways."""
    return any(other.startswith(line.removesuffix(" (required)") + " = ") for other in pinned)


def test_the_public_surface_is_the_pinned_one():
    pinned = Path(__file__).with_name("surface.txt").read_text("utf-8").splitlines()
    assert sorted(surface()) == sorted(line for line in pinned if not made_optional(line, pinned))
