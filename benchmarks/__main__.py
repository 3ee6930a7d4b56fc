"""`python -m benchmarks [NAME...]` runs the `comparisons` of every module, or of those named."""

import io
import pkgutil
import sys
from contextlib import redirect_stderr
from importlib import import_module
from pathlib import Path

from benchmarks.timing import HEADER


def main(names: list[str]) -> None:
    """Print one Markdown table. Any remarks go to standard error, and come after it."""
    found = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    if unknown := set(names) - set(found):
        sys.exit(f"There is no benchmark {', '.join(sorted(unknown))}.")
    print(HEADER)
    with redirect_stderr(io.StringIO()) as remarks:
        for name in names or found:
            module = import_module(f"benchmarks.{name}")
            for comparison in getattr(module, "comparisons", tuple)():
                print(comparison, flush=True)
    print("\n" + remarks.getvalue(), end="", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1:])
