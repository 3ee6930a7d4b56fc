"""A result's folder. Saving replaces only what we wrote, and all of it or none."""

import hashlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from qbound.core.errors import InputError
from qbound.core.text import printable
from qbound.io.spreadsheet import write_table
from qbound.policies.policy import Policy
from qbound.results.archive import Contents, read_manifest, write_archive

RESULT = "result.qbound"
POLICY = "policy.csv"
REPORT = "report.html"
FILES = (POLICY, REPORT, RESULT)  # in the order of their renaming: the result completes a save


def check_folder(folder: Path) -> None:
    """Refuse a folder that cannot be written, or in which a save would destroy a user's file."""
    with _writing(folder):
        _check_writable(folder)
        present = [folder / name for name in FILES if os.path.lexists(folder / name)]
        for path in present:
            if not path.is_file() or folder / RESULT not in present:
                raise _in_the_way(path, "is not part of a saved result")
        if present:
            read_manifest(folder / RESULT)
        if folder / POLICY in present and not is_unedited(folder / POLICY):
            raise _in_the_way(folder / POLICY, "has been edited since it was saved")


def is_unedited(policy_file: Path) -> bool:
    """Whether a file is byte for byte the policy.csv of the result that lies beside it."""
    return read_manifest(policy_file.parent / RESULT).get("policy_sha256") == _digest(policy_file)


def write_folder(folder: Path, kind: str, contents: Contents, policy: Policy, page: str) -> None:
    """Save a result, its report and, unless the policy is a function, its policy.csv."""
    check_folder(folder)
    with _replacing(folder, FILES) as drafts:
        digest = None
        if not policy.is_function:
            write_table(policy.table(), drafts / POLICY)
            digest = _digest(drafts / POLICY)
        (drafts / REPORT).write_text(page, encoding="utf-8")
        write_archive(drafts / RESULT, kind, contents, digest)


def write_report(folder: Path, page: str) -> None:
    """Replace the report of a saved result."""
    with _replacing(folder, [REPORT]) as drafts:
        (drafts / REPORT).write_text(page, encoding="utf-8")


@contextmanager
def _replacing(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """A place for drafts, which take the place of the named files once all are on disk.

    A named file for which there is no draft is removed.
    """
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".qbound-", dir=folder) as place:
            drafts = Path(place)
            yield drafts
            for path in drafts.iterdir():
                with path.open("rb+") as draft:
                    os.fsync(draft.fileno())
            _rename_all(drafts, folder, names)


def _rename_all(drafts: Path, folder: Path, names: Sequence[str]) -> None:
    """Move the drafts in. The last move completes the save; short of it, undo the others."""
    *others, last = names
    drafted = [name for name in others if (drafts / name).exists()]
    try:
        for name in others:
            with suppress(FileNotFoundError):
                (folder / name).replace(drafts / f"earlier-{name}")
            if name in drafted:
                (drafts / name).replace(folder / name)
        (drafts / last).replace(folder / last)
    finally:
        if (drafts / last).exists():
            for name in others:
                if (drafts / f"earlier-{name}").exists():
                    (drafts / f"earlier-{name}").replace(folder / name)
                elif name in drafted and not (drafts / name).exists():
                    (folder / name).unlink()


def _check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{printable(str(nearest))} is a file. Name a folder to save into.")
    tempfile.TemporaryFile(dir=nearest).close()


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot save into {printable(str(folder))}: {error.strerror or error}. "
            "Choose another folder."
        ) from error


def _in_the_way(path: Path, reason: str) -> InputError:
    return InputError(
        f"{printable(str(path))} {reason}, and saving here would replace it. "
        "Move it away, or choose another folder."
    )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
