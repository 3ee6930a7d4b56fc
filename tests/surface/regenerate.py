"""`python -m tests.surface.regenerate` adds the new lines to surface.txt, and takes none out."""

from pathlib import Path

from tests.surface.test_surface import surface

if __name__ == "__main__":
    file = Path(__file__).with_name("surface.txt")
    pinned = file.read_text("utf-8").splitlines()
    added = [line for line in surface() if line not in pinned]
    file.write_text("\n".join([*pinned, *added, ""]), "utf-8")
