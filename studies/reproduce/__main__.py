"""Run the studies, and write their figures and one table of claims."""

import argparse
import sys
import time
from pathlib import Path

from studies.reproduce import (
    figure_one,
    noise_bound,
    normality,
    partial_coverage,
    rates,
    sample_complexity,
    slow_mixing,
)
from studies.reproduce.findings import markdown

STUDIES = {
    "sample-complexity": sample_complexity.run,
    "figure-one": figure_one.run,
    "normality": normality.run,
    "noise-bound": noise_bound.run,
    "rates": rates.run,
    "partial-coverage": partial_coverage.run,
    "slow-mixing": slow_mixing.run,
}


def main() -> None:
    """Print the table, and the CPU time of each study on standard error."""
    arguments, claims = _arguments(), []
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.only or STUDIES:
        started = time.process_time()
        findings = STUDIES[name](arguments.quick)
        claims += findings.claims
        if findings.figure is not None:
            findings.figure.savefig(arguments.out / f"{name}.png")
        print(f"{name}: {time.process_time() - started:.0f} CPU-seconds", file=sys.stderr)
    table = markdown(claims)
    (arguments.out / "claims.md").write_text(table, encoding="utf-8")
    print(f"{table}\nThe table and the figures are in {arguments.out}.")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m studies.reproduce", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer seeds and smaller logs")
    parser.add_argument("--only", nargs="+", choices=STUDIES, help="the studies to run")
    parser.add_argument("--out", type=Path, default="out/reproduce", help="default: %(default)s")
    return parser.parse_args()


if __name__ == "__main__":
    main()
