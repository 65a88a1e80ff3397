"""Write a fitted encoder to a JSON file, and read it back.

The file holds the constructor's arguments and what the fit learned. Serving needs only the second, so the arguments
are stored as they are and `fit` checks them if it is ever called again. An argument that the file lacks takes its
default. Nothing here imports scikit-learn, or runs stored code.
"""

import gzip
import json
import zlib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from aliaskit.base.errors import InputError
from aliaskit.base.plain import plain
from aliaskit.base.wording import quoted
from aliaskit.base.writing import write_whole
from aliaskit.data.response import FAMILIES
from aliaskit.encoders.storage.fields import DamageError, Fields
from aliaskit.encoders.storage.spec import FORMAT, VERSION, Attributes, check_version, from_spec, to_spec

_GZIP_START = b"\x1f\x8b"
_DTYPES = ("float32", "float64", "longdouble", "float128", "int8", "int16", "int32", "int64")

_ENCODERS = ("HashEncoder", "FrequencyAwareEncoder", "EffectAwareEncoder")


def write_encoder(
    path: str | PathLike[str], encoder: str, arguments: Mapping[str, Any], attributes: Attributes
) -> Path:
    """`encoder` is the name of the class."""
    target = _as_path(path)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "encoder": encoder,
        "arguments": _write_arguments(arguments, attributes["features_"]),
        **({"family": attributes["family_"]} if "family_" in attributes else {}),
        **to_spec(attributes),
    }
    content = (json.dumps(document, ensure_ascii=False, allow_nan=False, default=_as_list) + "\n").encode()
    write_whole(target, gzip.compress(content, 6, mtime=0) if target.suffix.lower() == ".gz" else content)
    return target


def read_encoder(path: str | PathLike[str]) -> tuple[str, Attributes, Attributes]:
    """The name of the class, its arguments, and the attributes that were learned."""
    source = _as_path(path)
    what = f"The file {quoted(str(source))}"
    document = _read_json(source, what)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{what} is not a stored encoder: its 'format' is not {FORMAT!r}. Pass one that `save` wrote.")
    fields = Fields(document)
    try:
        check_version(fields, what)
        encoder = fields.choice("encoder", _ENCODERS)
        arguments = _read_arguments(fields.object("arguments"))
        attributes = from_spec(fields, encoder)
        if encoder == "EffectAwareEncoder":
            attributes["family_"] = fields.choice("family", FAMILIES)
    except DamageError as damage:
        raise InputError(f"{what} is damaged: {damage}. Save the encoder again.") from None
    return encoder, arguments, attributes


def _as_path(path: object) -> Path:
    if not isinstance(path, str | PathLike):
        raise InputError(f"path must be the name of a file, such as 'encoder.json'; got {type(path).__name__}.")
    return Path(path).expanduser()


def _read_json(source: Path, what: str) -> object:
    try:
        content = source.read_bytes()
    except OSError as error:
        raise InputError(f"{what} cannot be read: {error.strerror}.") from None
    try:
        return json.loads(gzip.decompress(content) if content.startswith(_GZIP_START) else content)
    except (ValueError, EOFError, RecursionError, gzip.BadGzipFile, zlib.error):
        raise InputError(
            f"{what} is damaged or is not a stored encoder: it is not whole JSON. Pass one that `save` wrote; a "
            "pickle opens with pickle or joblib."
        ) from None


def _as_list(values: np.ndarray[Any, Any]) -> object:
    """JSON has no NaN."""
    return (np.where(np.isfinite(values), values, None) if values.dtype.kind == "f" else values).tolist()  # type: ignore[call-overload]


def _write_arguments(given: Mapping[str, Any], columns: list[str]) -> dict[str, Any]:
    arguments = {name: plain(value) for name, value in sorted(given.items())}
    arguments["dtype"] = np.dtype(arguments["dtype"]).name
    for name in {"cv", "random_state"} & set(arguments):
        # A refit must not fall back on shuffled folds in silence, so it is left a value that it refuses.
        if not isinstance(arguments[name], int | str | None):
            arguments[name] = f"a {type(arguments[name]).__name__} that was not saved"
    for name, value in arguments.items():
        if isinstance(value, dict):
            arguments[name] = {_column_name(key, columns): item for key, item in value.items()}
    return arguments


def _column_name(key: object, columns: list[str]) -> str:
    """The keys of JSON are text, so a column that was given by its position is stored by its name."""
    return columns[key] if isinstance(key, int) and str(key) not in columns else str(key)


def _read_arguments(fields: Fields) -> Attributes:
    for name in fields.values:
        if not name.isidentifier() or name != name.strip("_"):
            raise fields.fault(name, "is not the name of an argument")
    arguments = {name: _with_tuples(value) for name, value in fields.values.items()}
    arguments["dtype"] = np.dtype(fields.choice("dtype", _DTYPES)).type
    if "salt" in arguments:
        arguments["salt"] = _as_tuple(arguments["salt"])
    return arguments


def _with_tuples(value: object) -> object:
    """JSON has no tuples. Users write them inside lists and dicts, as in `crosses=[("user", "item")]`."""
    if isinstance(value, dict):
        return {key: _as_tuple(item) for key, item in value.items()}
    return list(map(_as_tuple, value)) if isinstance(value, list) else value


def _as_tuple(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value
