"""The commands that read a log: `effects`, `fit` and `evaluate`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import qbound
from qbound.cli.flags import Output, Scheduler, argument, given, option, with_names
from qbound.cli.imports import names_code
from qbound.cli.log_flags import (
    VALUING,
    Anytime,
    Baseline,
    FitFlags,
    Limits,
    Valuing,
    gamma_option,
)
from qbound.cli.policy_names import policy_named
from qbound.cli.reading import ReadFlags
from qbound.cli.scheduler import connected
from qbound.cli.terminal import note, note_edits, present, working
from qbound.core.errors import InputError

Files = Annotated[
    list[str], argument("CSV, TSV, Excel, Parquet or JSON Lines files, or a glob.", "LOG")
]
Tested = Annotated[
    str,
    argument(
        "A result's folder, a policy's table, always:ACTION, column:NAME or module:function.",
        "POLICY",
    ),
]


COMPARING = "What is compared"


def effects(
    files: Files,
    reading: ReadFlags,
    output: Output,
    reference: Annotated[
        str | None,
        option("Compare with this action, not the commonest.", "ACTION", panel=COMPARING),
    ] = None,
    by: Annotated[
        list[str] | None,
        option("Also in the groups of each of these columns.", "A,B,C", panel=COMPARING),
    ] = None,
    level: Annotated[
        float, option("The level of the two-sided intervals.", "P", panel=COMPARING)
    ] = 0.95,
    seed: Annotated[int, option("Fixes every random choice.", "N", panel=COMPARING)] = 0,
    gamma: Annotated[float | None, gamma_option("A log of single decisions needs none.")] = None,
    horizon: Annotated[
        int | None, option("Count only an episode's first N steps.", "N", panel=VALUING)
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Say what each action does beside a reference, overall and in groups.

    For example:

    qbound effects mailing.csv --features age,region --action offer --reward spend --reference none
    --by region --out effects
    """
    from qbound.results.folder import EFFECTS

    _refuse_stray_words(files)
    with working(output, sheet=EFFECTS), connected(scheduler) as executor:
        keywords = given(reference=reference, by=by, gamma=gamma, horizon=horizon)
        log = reading.read(files)
        result = qbound.effects(log, level=level, seed=seed, executor=executor, **keywords)
    present(result, output)


def fit(
    files: Files,
    reading: ReadFlags,
    valuing: Valuing,
    learning: FitFlags,
    limits: Limits,
    output: Output,
    gamma: Annotated[float | None, gamma_option("A log of single decisions needs none.")] = None,
    baseline: Baseline = None,
    scheduler: Scheduler = None,
) -> None:
    """Learn a policy from a log of decisions, and test it against current practice.

    For example:

    qbound fit mailing.csv --features age,region,last_order --action offer --reward spend --out run

    or, where one decision bears on the next:

    qbound fit visits.csv --episode patient --time day --features risk,dose --action change --reward
    outcome --ends truncated --gamma 0.95 --out run

    or, from a simulator or an environment in place of the log:

    qbound fit CartPole-v1 --gamma 0.99 --out pole
    """
    _refuse_stray_words(files)
    with working(output), connected(scheduler) as executor:
        keywords = learning.keywords() | limits.keywords() | valuing.keywords(reading)
        keywords["gamma"] = gamma
        from qbound.cli.model_names import names_model, played_model

        model = files[0] if len(files) == 1 and names_model(files[0]) else None
        result = qbound.fit(
            played_model(model, False, reading.encoding)
            if model
            else reading.following(baseline, files).read(files),
            executor=executor,
            **keywords,
            **given(baseline=policy_named(baseline)),
        )
    if names_code(learning.method):  # a function has no name but the one that was typed
        result = replace(result, settings={**result.settings, "method": {"name": learning.method}})
    note_edits(baseline)
    present(with_names(result, **given(model=model, baseline=baseline)), output)


def evaluate(
    policy: Tested,
    files: Files,
    reading: ReadFlags,
    valuing: Valuing,
    output: Output,
    gamma: Annotated[float | None, gamma_option("By default, that of the saved result.")] = None,
    baseline: Baseline = None,
    anytime: Anytime = False,
    scheduler: Scheduler = None,
) -> None:
    """Test any policy against current practice, on a log that it did not learn from.

    A saved result lends its column flags, --gamma and --horizon where you leave them out. Undo one
    as in --no-minimize, or --costs "".

    For example:

    qbound evaluate run rollout.csv --propensity propensity --baseline always:none --anytime

    qbound evaluate always:coupon mailing.csv --features age,region --action offer --reward spend
    """
    _refuse_stray_words(files)
    with working(output), connected(scheduler) as executor:
        reading, asked = _with_saved_flags(_settings_in(policy), files, reading, valuing, gamma)
        keywords = valuing.keywords(reading) | asked | given(anytime=anytime or None)
        log = reading.following(policy, files).following(baseline, files).read(files)
        result = qbound.evaluate(
            policy_named(policy),
            log,
            baseline=policy_named(baseline),
            executor=executor,
            **keywords,
        )
    note_edits(policy, baseline)
    present(with_names(result, **given(policy=policy, baseline=baseline)), output)


def _refuse_stray_words(files: list[str]) -> None:
    """A space in a list of columns makes the shell hand on the rest of it as files."""
    for word in files if len(files) > 1 else ():
        if re.fullmatch(r"\w[\w ,-]{0,200}", word) and not Path(word).exists():
            raise InputError(
                f"There is no file {word}. If that is part of a flag's value, write a list with "
                'no spaces, as a,b,c, and put quotes round a name that has one: "age,last order".'
            )


def _with_saved_flags(
    saved: Mapping[str, Any],
    files: list[str],
    reading: ReadFlags,
    valuing: Valuing,
    gamma: float | None,
) -> tuple[ReadFlags, dict[str, Any]]:
    """The flags that read the log, and gamma and the horizon: as typed, or else as `saved`."""
    from qbound.report.settings import flags_of

    typed = {"gamma": gamma, "horizon": valuing.horizon}
    asked = given(**{name: saved.get(name) for name, x in typed.items() if x is None})
    own = {"accept"}  # what was judged of one log says nothing of another
    if reading.propensity or reading.randomized:
        own |= {"propensity", "randomized"}  # either says how the actions were chosen
    roles = {name: x for name, x in saved.get("log", {}).items() if name not in own}
    columns = reading.lacking(roles, files) if roles else {}
    if columns or asked:
        note(f"Taken from the saved result: {' '.join(flags_of(columns | asked))}")
    return reading.filled(columns), typed | asked


def _settings_in(policy: str) -> Mapping[str, Any]:
    """The settings of the saved result that `policy` is, or is the policy.csv of; else none."""
    from qbound.results.archive import read_manifest
    from qbound.results.folder import POLICY
    from qbound.results.load import result_file

    path = Path(policy)
    try:
        manifest = read_manifest(result_file(path.parent if path.name == POLICY else path))
    except InputError:
        return {}
    settings: Mapping[str, Any] = manifest.get("fields", {}).get("settings", {})
    return settings
