"""Trees of dataclasses as datasets: the tree is JSON, and its arrays are concatenated by element type.

Decoding builds only the dataclasses that the expected type's annotations name, so a file can run no code.
Class and field names are the file format; tests/system/test_format.py pins them.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeAliasType, get_args, get_type_hints

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.io.archive.reader import Archive
from scubm_cli.io.archive.schema import DatasetSchema

DATASETS = {
    **dict.fromkeys(["float16", "float32", "float64"], DatasetSchema(float, ("element",))),
    **dict.fromkeys(["int8", "int32", "int64", "structure"], DatasetSchema(int, ("element",))),
}


def collect_record_types(annotation: Any, types: dict[str, type] | None = None) -> dict[str, type]:
    """Return, by name, the dataclasses that a value of type `annotation` can contain, including subclasses."""
    types = {} if types is None else types
    children = list(get_args(annotation))
    if isinstance(annotation, TypeAliasType):
        children.append(annotation.__value__)
    elif isinstance(annotation, type) and is_dataclass(annotation) and annotation.__name__ not in types:
        types[annotation.__name__] = annotation
        children += [*get_type_hints(annotation).values(), *annotation.__subclasses__()]
    for child in children:
        collect_record_types(child, types)
    return types


def iter_datasets(record: object) -> Iterator[dict[str, np.ndarray]]:
    """Yield the keyword arguments of the `ArchiveWriter.add` calls that store `record`."""
    arrays: list[np.ndarray] = []
    sizes: dict[str, int] = defaultdict(int)

    def encode_value(value: Any) -> Any:
        if is_dataclass(value):
            values = {field.name: encode_value(getattr(value, field.name)) for field in fields(value)}
            return {"type": type(value).__name__, "fields": values}
        if isinstance(value, np.ndarray) and value.dtype.kind in "Ub":
            return {"values": value.tolist(), "dtype": value.dtype.str}
        if isinstance(value, np.ndarray):
            arrays.append(value)
            sizes[value.dtype.name] += value.size
            return {"dataset": value.dtype.name, "start": sizes[value.dtype.name] - value.size, "shape": value.shape}
        if isinstance(value, Mapping):
            return {"items": {key: encode_value(item) for key, item in value.items()}}
        if isinstance(value, list | tuple):
            return list(map(encode_value, value))
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        return value.item() if isinstance(value, np.generic) else value

    yield {"structure": np.frombuffer(json.dumps(encode_value(record)).encode(), np.uint8)}
    for array in sorted(arrays, key=lambda array: array.dtype.name):
        yield {array.dtype.name: array.ravel()}


def read_record[Record](archive: Archive, record_type: type[Record]) -> Record:
    """Return the record of `record_type` that `iter_datasets` stored in `archive`. Tuples become lists."""
    types = collect_record_types(record_type)

    def decode_object(value: Any) -> Any:
        match value:
            case {"type": name, "fields": values}:
                return types[name](**{key: decode_object(item) for key, item in values.items()})
            case {"values": values, "dtype": dtype}:
                return np.array(values, dtype)
            case {"dataset": name, "start": start, "shape": shape}:
                return archive.read(name, slice(start, start + math.prod(shape))).reshape(shape)
            case {"items": items}:
                return {key: decode_object(item) for key, item in items.items()}
            case {"float": text}:
                return float(text)
            case list():
                return list(map(decode_object, value))
        return value

    try:
        return decode_object(json.loads(archive.read("structure").tobytes()))
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{archive.path} was written by scubm {archive.origin.version}, whose content this version cannot read "
            f"({error}). Use that version, or write the file again."
        ) from error


def export_structure(archive: Archive) -> Iterator[str]:
    """Yield the JSON tree of a record, in which each array is a reference to part of a dataset."""
    yield archive.read("structure").tobytes().decode() + "\n"
