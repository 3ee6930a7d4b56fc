"""The saved form of a result: a zip of a JSON manifest and Parquet tables. Nothing is pickled."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from qbound.core.errors import InputError
from qbound.core.labels import Labels
from qbound.core.pairs import Pairs
from qbound.core.text import printable
from qbound.policies.policy import Policy
from qbound.states.encoder import Grid

FORMAT = "qbound"
VERSION = 1  # of the format, which changes only when an older reader would misread a file
MANIFEST = "manifest.json"
NUMBER = "$number"  # JSON has no infinity, so {"$number": "inf"} stands for it

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, pl.exceptions.PolarsError, RuntimeError)
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError)


@dataclass(frozen=True)
class Contents:
    """What is saved of one result. `fields` holds JSON values, where a float may be infinite."""

    fields: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)

    def __or__(self, other: "Contents") -> "Contents":
        return Contents(self.fields | other.fields, self.tables | other.tables)


def pack_pairs(pairs: Pairs, name: str) -> Contents:
    """`pairs` as three tables whose names begin with `name`."""
    tables = {
        f"{name}/states": pairs.states.frame,
        f"{name}/actions": pairs.actions.frame,
        f"{name}/pairs": pl.DataFrame({"state": pairs.state, "action": pairs.action}),
    }
    return Contents(tables=tables)


def unpack_pairs(contents: Contents, name: str) -> Pairs:
    """The inverse of `pack_pairs`."""
    states, actions, codes = (
        contents.tables[f"{name}/{t}"] for t in ("states", "actions", "pairs")
    )
    state, action = (codes[column].to_numpy(writable=True) for column in ("state", "action"))
    return Pairs(Labels(states), Labels(actions), state, action)


def pack_policy(policy: Policy) -> Contents:
    """A policy, with its bins and the fingerprints of the episodes that it learned from."""
    episodes = {"episode": list(policy.trained_on), "rows": list(policy.trained_on.values())}
    tables = {
        "policy/probability": pl.DataFrame({"probability": policy.probability}),
        "policy/trained_on": pl.DataFrame(episodes, schema=dict.fromkeys(episodes, pl.UInt64)),
    }
    return pack_pairs(policy.pairs, "policy") | Contents(
        {"edges": dict(policy.encoder.edges)}, tables
    )


def unpack_policy(contents: Contents) -> Policy:
    """The inverse of `pack_policy`."""
    pairs = unpack_pairs(contents, "policy")
    edges = {column: tuple(edges) for column, edges in contents.fields["edges"].items()}
    return Policy(
        pairs,
        contents.tables["policy/probability"].to_series().to_numpy(writable=True),
        Grid(tuple(pairs.states.names), edges),
        trained_on=dict(contents.tables["policy/trained_on"].iter_rows()),
    )


def write_archive(path: Path, kind: str, contents: Contents, policy_digest: str) -> None:
    """Write the file, with the digest of the policy.csv that goes beside it."""
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "kind": kind,
        "policy_sha256": policy_digest,
        "tables": list(contents.tables),
        "fields": plain(contents.fields, lambda number: {NUMBER: str(number)}),
    }
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, indent=1, allow_nan=False))
        for name, table in contents.tables.items():
            parquet = io.BytesIO()
            table.write_parquet(parquet)
            archive.writestr(zipfile.ZipInfo(f"{name}.parquet"), parquet.getbuffer())


def read_manifest(path: Path) -> dict[str, Any]:
    """The manifest of a file that this version can read."""
    with refusing_damage(path), zipfile.ZipFile(path) as archive:
        manifest: dict[str, Any] = json.loads(archive.read(MANIFEST), object_hook=_read_infinity)
        if manifest["format"] != FORMAT:
            raise ValueError(manifest["format"])
        if manifest["version"] > VERSION:
            raise newer(path, f"format version {manifest['version']}")
    return manifest


def read_archive(path: Path) -> tuple[str, Contents]:
    """The kind of result in a file, and its contents. The zip's checksums catch any damage."""
    manifest = read_manifest(path)
    with refusing_damage(path), zipfile.ZipFile(path) as archive:
        tables = {n: pl.read_parquet(archive.read(f"{n}.parquet")) for n in manifest["tables"]}
        return str(manifest["kind"]), Contents(manifest["fields"], tables)


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """Turn whatever a file that is not as we wrote it raises into an InputError."""
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {printable(str(path))}: {error.strerror}.") from error
    except (*_DAMAGE, *_MALFORMED, OSError) as error:
        raise InputError(
            f"{printable(str(path))} is damaged, or is not a qbound result. "
            "Restore it from a copy, or run the analysis again into another folder."
        ) from error


def newer(path: Path, novelty: str) -> InputError:
    """The refusal of a file that has something this version does not know."""
    return InputError(
        f"{printable(str(path))} was saved by a newer qbound ({printable(novelty)}). "
        "Upgrade qbound to open it."
    )


def plain(value: Any, spell: Callable[[float], Any]) -> Any:
    """`value` in the types that JSON has. `spell` gives what stands for an infinity or NaN."""
    if isinstance(value, Mapping):
        return {key: plain(item, spell) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, spell) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return spell(value) if isinstance(value, float) and not math.isfinite(value) else value


def _read_infinity(entries: dict[str, Any]) -> Any:
    return float(entries[NUMBER]) if isinstance(entries.get(NUMBER), str) else entries
