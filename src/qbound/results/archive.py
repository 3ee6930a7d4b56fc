"""The saved form of a result: a zip of a JSON manifest and Parquet tables. Nothing is pickled."""

import dataclasses
import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from qbound.core.arrays import Floats
from qbound.core.column import Column
from qbound.core.errors import InputError
from qbound.core.labels import Labels
from qbound.core.pairs import Pairs
from qbound.core.text import printable
from qbound.policies.allowed import Allowed
from qbound.policies.coverage import Coverage, Extent
from qbound.policies.policy import Policy
from qbound.states.encoder import Encoder, Grid
from qbound.states.proposals import Proposals
from qbound.states.rules import Rules

FORMAT = "qbound"
VERSION = 3  # of the format. `migrations` brings earlier files up to it
MANIFEST = "manifest.json"
NON_FINITE = "$number"  # JSON has no infinity, so {"$number": "inf"} stands for it

_SUMS = pl.Schema({"name": pl.String(), "value": pl.Float64()})
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, pl.exceptions.PolarsError, RuntimeError)
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError)


@dataclass(frozen=True)
class Contents:
    """What is saved of one result. `fields` holds JSON values, where a float may be infinite."""

    fields: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    version: int = VERSION  # of the format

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
    """A policy, with what it remembers of the log that it learned from."""
    tables = {"policy/probability": pl.DataFrame({"probability": policy.probability})}
    if policy.fingerprint:
        tables["policy/fingerprint"] = pack_fingerprint(policy.fingerprint)
    if policy.answers:
        tables |= pack_pairs(policy.answers.pairs, "answers").tables
    parts = {"parts": policy.parts} if policy.parts else {}
    own = Contents(_encoder_fields(policy.encoder) | parts, tables)
    return pack_pairs(policy.pairs, "policy") | own | pack_coverage(policy.coverage)


def pack_fingerprint(sums: Mapping[str, Floats]) -> pl.DataFrame:
    """Its arrays, one below the other."""
    named = (pl.DataFrame({"name": [name] * len(x), "value": x}, _SUMS) for name, x in sums.items())
    return pl.concat(named)


def unpack_policy(contents: Contents) -> Policy:
    """The inverse of `pack_policy`."""
    pairs = unpack_pairs(contents, "policy")
    sums = contents.tables.get("policy/fingerprint", pl.DataFrame(schema=_SUMS))
    return Policy(
        pairs,
        contents.tables["policy/probability"].to_series().to_numpy(writable=True),
        _encoder(contents.fields, pairs),
        _unpack_coverage(contents, pairs),
        {part["name"][0]: part["value"].to_numpy() for part in sums.partition_by("name")},
        _unpack_answers(contents),
        tuple(contents.fields.get("parts", ())),
    )


def write_archive(path: Path, kind: str, contents: Contents, sheet_digest: str | None) -> None:
    """Write the file, with the digest of the CSV file that goes beside it."""
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "kind": kind,
        "policy_sha256": sheet_digest,
        "tables": list(contents.tables),
        "fields": jsonable(contents.fields, lambda number: {NON_FINITE: str(number)}),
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
        return str(manifest["kind"]), Contents(manifest["fields"], tables, manifest["version"])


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


def jsonable(value: Any, spell: Callable[[float], Any]) -> Any:
    """`value` in the types that JSON has, or as text. `spell` stands in for infinity and NaN."""
    if is_dataclass(value):
        value = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: jsonable(item, spell) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item, spell) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return spell(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def _read_infinity(entries: dict[str, Any]) -> Any:
    return float(entries[NON_FINITE]) if isinstance(entries.get(NON_FINITE), str) else entries


def _encoder_fields(encoder: Encoder) -> dict[str, Any]:
    fields: dict[str, Any] = {"edges": dict(encoder.edges)}
    if isinstance(encoder, Rules):
        fields["rules"] = encoder.texts
    if isinstance(encoder, Proposals):
        fields["function"] = {"title": encoder.title, "columns": encoder.names}
    return fields


def _encoder(fields: dict[str, Any], pairs: Pairs) -> Encoder:
    if "function" in fields:
        function = fields["function"]
        return Proposals(None, function["title"], tuple(function["columns"]), pairs.actions)
    if "rules" not in fields:
        edges = {column: tuple(edges) for column, edges in fields["edges"].items()}
        return Grid(tuple(pairs.states.names), edges)
    if (rules := Rules.parse(fields["rules"])) is None:
        raise ValueError(fields["rules"])
    return rules


def _unpack_answers(contents: Contents) -> Policy | None:
    if "answers/pairs" not in contents.tables:
        return None
    pairs = unpack_pairs(contents, "answers")
    return Policy.over(pairs, np.ones(len(pairs)))


def pack_coverage(coverage: Coverage | None) -> Contents:
    """What a policy remembers of its log, without its own states."""
    if coverage is None:
        return Contents()
    logged, allowed = coverage.logged, coverage.allowed
    fields = {
        "extents": [asdict(extent) for extent in coverage.extents],
        "allowed": allowed and _encoder_fields(allowed.encoder),
    }
    tables = pack_pairs(logged, "logged").tables
    del tables["logged/states"]  # they are the policy's
    if allowed:
        tables |= pack_pairs(allowed.pairs, "allowed").tables
        tables["allowed/banned"] = pl.DataFrame({"banned": allowed.banned})
    return Contents({"coverage": fields}, tables)


def _unpack_coverage(contents: Contents, own: Pairs) -> Coverage | None:
    if (fields := contents.fields.get("coverage")) is None:
        return None
    tables = contents.tables | {"logged/states": own.states.frame}
    logged, allowed = unpack_pairs(Contents(tables=tables), "logged"), None
    if fields["allowed"]:
        pairs, banned = unpack_pairs(contents, "allowed"), tables["allowed/banned"]["banned"]
        allowed = Allowed(pairs, banned.to_numpy(), _encoder(fields["allowed"], pairs))
    return Coverage(logged, allowed, tuple(map(_extent, fields["extents"])))


def _extent(fields: dict[str, Any]) -> Extent:
    known = {each.name for each in dataclasses.fields(Column)}
    column = {name: value for name, value in fields["column"].items() if name in known}
    column |= {name: tuple(items) for name, items in column.items() if isinstance(items, list)}
    return Extent(Column(**column), fields["low"], fields["high"], fields["empty"])
