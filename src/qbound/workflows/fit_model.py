"""`fit` on a model: rules from a simulator or an environment, which `play` then tests."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from qbound.core.errors import InputError, check_number, check_whole
from qbound.core.mdp import SparseMDP
from qbound.io.policies import described
from qbound.learners.simulated.counted import MOST_CASES
from qbound.learners.simulated.experience import Experience
from qbound.learners.simulated.search import PolicySearch
from qbound.results.result import Result
from qbound.simulators.environment import Environment, is_environment
from qbound.simulators.episodes import SimulatedWorld
from qbound.simulators.known import as_simulator
from qbound.simulators.model import Model
from qbound.simulators.streams import generator
from qbound.workflows.play import Experiment

KEYWORDS = "samples", "max_rules", "baseline", "gamma", "horizon", "level", "seed", "executor"
SAMPLES = 1_000_000
FEWEST_SAMPLES, MOST_SAMPLES = 1_000, 50_000_000  # each is kept, in about 150 bytes
TESTING = 0.2  # of the samples
MOST_TESTED_EPISODES = 100_000
LEARNING = 4  # the key of the search's stream


def is_model(source: Any) -> bool:
    """Whether `fit` was given something to sample, and not a log."""
    return isinstance(source, Model) or is_environment(source)


def fit_model(model: Any, keywords: Mapping[str, Any], defaults: Mapping[str, Any]) -> Result:
    """See `fit`, whose keywords these are. The test has fresh seeds, and the steps left."""
    for name, default in defaults.items():
        given = keywords[name]
        is_plain = isinstance(given, str | int | float | None)
        if name not in KEYWORDS and not (is_plain and given == default):
            raise InputError(
                f"{name} is for a log; with a simulator or a model, leave it out.", name
            )
    samples, max_rules, baseline, *shared = (keywords[name] for name in KEYWORDS)
    experiment = Experiment.of(model, *shared)
    samples = check_whole("samples", SAMPLES if samples is None else samples, FEWEST_SAMPLES)
    check_number("samples", samples, FEWEST_SAMPLES, MOST_SAMPLES)
    experiment.paired(baseline)  # so that a faulty one is refused before the search
    search = _search(experiment, int((1 - TESTING) * samples), max_rules)
    policy, spent = search.policy(), search.experience.taken
    policy = replace(policy, parts=tuple(search.experience.layout.columns or ()))
    paired = experiment.paired(policy, baseline)
    paired.play_episodes(experiment.plan, MOST_TESTED_EPISODES, None, samples - spent)
    own = {"samples": samples, "max_rules": max_rules, "baseline": described(baseline)}
    return experiment.result(paired, policy, experiment.settings("fit") | own, spent)


def _search(experiment: Experiment, budget: int, max_rules: int) -> PolicySearch:
    model, (gamma, horizon, _) = experiment.model, experiment.plan
    rng = generator(experiment.seed, LEARNING)
    if is_environment(model):
        environment = Environment(model, None)
        experience = Experience(environment, environment.layout(), gamma, budget, rng)
        states = experience.layout.states
    else:
        simulator = as_simulator(model) if isinstance(model, SparseMDP) else model
        world = SimulatedWorld.seedable(simulator)
        experience = Experience(world, world.layout(), gamma, budget, rng, met={})
        states = () if simulator._discovers else simulator._states
    return PolicySearch(experience, horizon, max_rules, states if len(states) <= MOST_CASES else ())
