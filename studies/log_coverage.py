"""`python -m studies.log_coverage [LOGS]`: how often the intervals and the checks are right."""

import sys
from collections.abc import Iterable

import numpy as np

import qbound
from studies.log_problems import CASES, measured, with_memory


def share(results: Iterable[qbound.Result], outcome: str) -> str:
    """How often the results have that verdict, or that warning."""
    found = [outcome in (r.verdict, *(warning.code for warning in r.warnings)) for r in results]
    return f"{np.mean(found):.1%}"


def binned(seed: int, follows: float, effect: float) -> qbound.Result:
    """The verdict on a measurement cut into three bins."""
    rows = measured(seed, follows=follows, effect=effect)
    log = qbound.read_log(rows, state="level", bins={"level": 3})
    return qbound.fit(log, gamma=0.9, seed=seed)


def main(logs: int) -> None:
    """Print two Markdown tables."""
    print(
        "| Log | `value` | `logged_value` | `improvement` | `not-markov` |\n" + "| --- " * 5 + "|"
    )
    for name, make in CASES.items():
        case = make()
        results = [case.result(seed) for seed in range(logs)]
        rates = [f"{rate:.1%}" for rate in np.mean([case.covered(r) for r in results], axis=0)]
        print(f"| {' | '.join([name, *rates, share(results, 'not-markov')])} |", flush=True)

    print('\n| Log | "improves" | `not-markov` | `coarse-bins` |\n' + "| --- " * 4 + "|")
    checks = {
        "The reward remembers the last action": lambda seed: qbound.fit(
            qbound.read_log(with_memory(seed)), gamma=0.9, seed=seed
        ),
        "No effect; practice follows the binned value": lambda seed: binned(seed, 3, 0),
        "No effect; practice follows it weakly": lambda seed: binned(seed, 0.5, 0),
        "A real effect; practice ignores it": lambda seed: binned(seed, 0, 0.4),
    }
    for name, run in checks.items():
        results = [run(seed) for seed in range(logs)]
        rates = [share(results, each) for each in ("improves", "not-markov", "coarse-bins")]
        print(f"| {' | '.join([name, *rates])} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000)
