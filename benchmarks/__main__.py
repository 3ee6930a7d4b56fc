"""`python -m benchmarks [NAME...]` runs the `comparisons` of every module, or of those named."""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.timing import HEADER


def main(names: list[str]) -> None:
    """Print one Markdown row a comparison."""
    found = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    if unknown := set(names) - set(found):
        sys.exit(f"There is no benchmark {', '.join(sorted(unknown))}.")
    print(HEADER)
    for name in names or found:
        module = import_module(f"benchmarks.{name}")
        for comparison in getattr(module, "comparisons", tuple)():
            print(comparison, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
