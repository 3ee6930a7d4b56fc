"""Every study, with its problems and its number of runs."""

import re
from functools import cache, partial

import numpy as np

from studies import limits, log_hazards, log_problems
from studies.scores import effects, judges
from studies.scores.problems import censored, gaps, hazards, public, raw, shapes, sizes, states
from studies.scores.problems.sound import SOUND_LOGS
from studies.scores.problems.world import RawWorld
from studies.scores.study import Problem, Study

RAW = {
    "mailing": ("A randomised offer, with spending that is mostly zero", raw.Mailing()),
    "clinic": ("One treatment, given mostly to the sickest", raw.Clinic()),
    "sham": ("A useless action, confounded by six columns", raw.Sham()),
    "stages": ("A trial of three stages, whose effect comes late", raw.Stages()),
    "fleet": ("Machines that wear, in an ongoing process", raw.Fleet()),
    "subscribers": ("Discounts that wear off with use", raw.Subscribers()),
    "idle": ("An ongoing process that no action touches", raw.Idle()),
}
BARRED = {
    "couriers": ("A corner and a category", gaps.Couriers()),
    "lending": ("A slanted line", gaps.Lending()),
}
GAPS = {
    "band": ("The middle of a column", gaps.Band()),
    "conjunction": ("Four conditions, one of them a category", gaps.Conjunction()),
    "carriers": ("Four actions, each with its own gap", gaps.Carriers()),
    "plane": ("A slanted line in three columns", gaps.Plane()),
    "ring": ("Outside a circle", gaps.Ring()),
    "warnings": ("Any two of four high readings", gaps.Warnings()),
    "blanks": ("Empty cells and high values", gaps.Blanks()),
    "logged": ("A gap with logged propensities", gaps.Logged()),
    "wards": ("A gap that turns on an `adjust` column", gaps.Wards()),
    "pumps": ("An ongoing process that drifts into its gap", gaps.Pumps()),
    "courses": ("Episodes that drift into their gap", gaps.Courses()),
    "spared": ("No effect, and the barred cases are worse off", gaps.Spared()),
    "favoured": ("No effect, and the barred cases are better off", gaps.Favoured()),
}
SMALL = {
    noise + suffix: (f"{noise.capitalize()} rewards, {words}", sizes.Small(effect, noise))
    for noise in ("normal", "binary", "skewed")
    for suffix, words, effect in (("", "with an effect", 0.6), ("-null", "no effect", 0))
}
SITES = {
    "effect": ("The action helps", sizes.Sites(0.3)),
    "null": ("The action does nothing", sizes.Sites(0)),
}
STATES = {
    "sepsis": ("ICU-Sepsis, 713 states × 25 actions", cache(states.sepsis)),
    "misinformed": ("Practice often favours the wrong action, 50 × 4", cache(states.misinformed)),
    "near-expert": ("Practice is nearly optimal, 100 × 20", cache(states.near_expert)),
    "maintenance": ("Maintenance, 30 × 3", cache(states.maintenance)),
    "trial": ("Episodes cut off after six steps, 25 × 3", cache(states.trial)),
    "placebo": ("No action matters, 40 × 5", cache(states.placebo)),
}
HAZARDS = {
    "A rare action sometimes wrecks the machine": hazards.overdrive,
    "Three of forty clinics use the action": hazards.few_clinics,
    "The action's costs have a long tail": hazards.long_tail,
    "The gain turned to a loss three months ago": hazards.reversal,
    "The action and the rewards both rose over the year": hazards.fashion,
    "A hidden sign doubles the odds of acting, with `confounding=2`": hazards.hunch,
    "Inside each bin of the state, a measurement still confounds": hazards.coarse_bins,
    "The test reuses the training rows, shuffled and in other units": hazards.same_rows,
}
CENSORED = {
    "survival": ("A time to an event, with an effect", censored.Survival(0.4)),
    "survival-null": ("A time to an event, no effect", censored.Survival(0)),
    "missing": ("Missing rewards, with an effect", censored.Unreported(0.4)),
    "missing-null": ("Missing rewards, no effect", censored.Unreported(0)),
}
SAVINGS = {"An ongoing process": None, "A horizon of 3": 3, "A horizon of 10": 10}
TRIALS = {"100": (100, 0.5), "200": (200, 0.5), "200-null": (200, 0)}


def slug(text: str) -> str:
    return re.sub(r"[\W_]+", "-", text.lower())


def raw_study(
    name: str, worlds: dict[str, tuple[str, RawWorld]], runs: int, quick_runs: int
) -> Study:
    """A world in which no action matters needs no simulation, and gets three times the logs."""
    problems = [
        Problem(key, title, partial(judges.raw, world), 1 if world.matters else 3)
        for key, (title, world) in worlds.items()
    ]
    return Study(
        name,
        problems,
        runs,
        quick_runs,
        lambda held, logs, runs: runs >= 30 and 0.7 * logs < held < 0.92 * logs,
    )


def censored_problems(judge) -> list[Problem]:
    return [Problem(key, title, partial(judge, world)) for key, (title, world) in CENSORED.items()]


def state_problems(judge, *, without: str = "") -> list[Problem]:
    return [
        Problem(f"{key}-{rows}", f"{title}, {rows:,} rows", partial(judge, make, rows))
        for key, (title, make) in STATES.items()
        if key != without
        for rows in (5_000, 30_000, 200_000)
    ]


def sepsis_problems(role: str) -> list[Problem]:
    return [
        Problem(
            f"{slips}-{n}",
            f"Practice slips {slips:.0%} of the time, {n:,} episodes",
            partial(judges.sepsis, slips, n, role),
        )
        for slips, n in ((0.15, 1_000), (0.15, 5_000), (0.5, 2_000))
    ]


def estimator_hazards() -> list[Problem]:
    return [
        Problem(
            slug(f"{title} {estimator}"),
            f"{title}: {estimator}",
            partial(judges.estimator_hazard, make, estimator),
            1 / log_hazards.ESTIMATORS[estimator],
        )
        for title, make in log_hazards.HAZARDS.items()
        for estimator in make(np.random.default_rng(0), True).estimators
    ]


def sound_problems() -> list[Problem]:
    """The logs that only look faulty, and those of the other studies."""

    def of_raw(world, seed):
        return judges.fit_raw(world, seed)[0]

    def of_states(make, seed):
        return judges.fit_states(make(), make().log(30_000, seed), seed)[0]

    def of_trial(rows, seed):
        return judges.fit_trial(rows, 0.5, seed)[0]

    def of_twin(run, seed):
        return run(np.random.default_rng(seed), True)

    def of_case(make, seed):
        return make().result(seed)

    thin = {
        "thin-states": ("300 states, with about four rows a pair", log_problems.thin_states),
        "assigned": (
            "Long episodes that each keep one action, in 200 states",
            partial(log_problems.subscribers, 200, 2_000, 200, assigned=True),
        ),
    }
    fits = [
        *((slug(f.__name__), f.__doc__.rstrip("."), judges.fit_sound, f) for f in SOUND_LOGS),
        *((key, title, of_raw, world) for key, (title, world) in (RAW | BARRED).items()),
        *((key, title, of_states, make) for key, (title, make) in STATES.items()),
        *((key, title, of_case, make) for key, (title, make) in thin.items()),
        *((f"coin-{rows}", f"A trial of {rows} rows", of_trial, rows) for rows in (100, 200)),
        *((slug(f.__name__), f"The twin of: {title}", of_twin, f) for title, f in HAZARDS.items()),
    ]
    return [
        Problem(key, title, partial(judges.guard, partial(fit, what)))
        for key, title, fit, what in fits
    ]


_STUDIES = [
    raw_study("raw", RAW, 30, 1),
    raw_study("barred", BARRED, 30, 2),
    raw_study("gaps", GAPS, 30, 1),
    raw_study("shapes", {slug(k): (k, world) for k, world in shapes.WORLDS.items()}, 7, 0),
    Study(
        "savings",
        [
            Problem(slug(title), title, partial(judges.investing, horizon))
            for title, horizon in SAVINGS.items()
        ],
        30,
        1,
    ),
    raw_study("small", SMALL, 50, 2),
    raw_study("sites", SITES, 30, 1),
    Study("censored-effects", censored_problems(censored.effect), 100, 1),
    Study("censored", censored_problems(censored.fitted), 30, 1),
    Study(
        "durations",
        [
            Problem(role, f"Patch or overhaul, by `{role}`", partial(censored.repairs, role))
            for role in ("state", "features")
        ],
        100,
        1,
    ),
    Study(
        "trials",
        [
            Problem(key, f"{rows} rows, an effect of {effect}", partial(judges.trial, rows, effect))
            for key, (rows, effect) in TRIALS.items()
        ],
        100,
        10,
    ),
    Study(
        "large",
        [
            Problem(
                "mailing",
                "The randomised offer, 2,000,000 rows",
                partial(judges.raw, RAW["mailing"][1], scale=50),
            )
        ],
        2,
        0,
    ),
    Study(
        "categories",
        [
            Problem(
                "products",
                "An effect by 300 categories, 500,000 rows",
                partial(judges.raw, sizes.Products()),
            )
        ],
        4,
        1,
    ),
    Study(
        "states",
        state_problems(judges.states),
        100,
        2,
        lambda held, logs, runs: held / logs < 0.915,
        pooled=False,
    ),
    Study(
        "more-states",
        [
            Problem(slug(title).strip("-"), title, partial(judges.case, cache(make)))
            for title, make in log_problems.CASES.items()
        ],
        40,
        0,
    ),
    Study(
        "budgets",
        [
            Problem(slug(f"{name} {form}"), f"{name}: {form}", partial(judges.budget, *each, form))
            for form in ("table", "rules")
            for name, each in limits.BUDGETS.items()
        ],
        10,
        0,
    ),
    Study("quality", state_problems(judges.quality, without="placebo"), 10, 1),
    Study(
        "acic", [Problem(str(n), f"Table {n}", partial(judges.acic, n)) for n in range(1, 6)], 3, 1
    ),
    Study("sepsis", sepsis_problems("features"), 10, 1),
    Study("sepsis-states", sepsis_problems("state"), 10, 1),
    Study(
        "real",
        [
            Problem("rhc", "Right heart catheterisation", partial(judges.real, public.catheters)),
            Problem(
                "colon", "Colon cancer, Obs against Lev+5FU", partial(judges.real, public.colon)
            ),
        ],
        10,
        1,
    ),
    Study(
        "hazards",
        [
            Problem(slug(f.__name__), title, partial(judges.hazard, f))
            for title, f in HAZARDS.items()
        ],
        200,
        2,
    ),
    Study("more-hazards", estimator_hazards(), 100, 0),
    Study("effects", effects.ONE_STEP, 200, 2),
    Study("effects-steps", effects.MANY_STEPS, 200, 2),
    Study("effects-acic", effects.ACIC, 3, 0),
    Study("guards", sound_problems(), 20, 1),
]
STUDIES = {study.name: study for study in _STUDIES}
