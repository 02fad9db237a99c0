"""Parquet files and `datasets.Dataset` objects → a header, then rows."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import UserError
from .cells import Row
from .files import File

BATCH_ROWS = 10_000


def read_parquet(file: File) -> Iterator[Row]:
    try:
        parquet = pq.ParquetFile(file.binary)
        schema, features = parquet.schema_arrow, {}
        if b"huggingface" in (schema.metadata or {}):
            from datasets import Features

            features = Features.from_arrow_schema(schema).flatten()
        batches = (pa.Table.from_batches([batch]) for batch in parquet.iter_batches(BATCH_ROWS))
        yield from _rows(schema, batches, features)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {file.name} as Parquet: {error} Download it or save it again.") from None


def read_dataset(dataset: Any) -> Iterator[Row]:
    return _rows(dataset.data.schema, dataset.with_format("arrow").iter(BATCH_ROWS), dataset.features.flatten())


def _rows(schema: pa.Schema, batches: Iterable[pa.Table], features: dict[str, Any]) -> Iterator[Row]:
    names = _flatten(schema.empty_table()).column_names
    yield names
    for batch in batches:
        columns = zip(names, _flatten(batch).columns, strict=True)
        yield from zip(*(_name_classes(cells.to_pylist(), features.get(name)) for name, cells in columns), strict=True)


def _flatten(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _name_classes(cells: list, feature: Any) -> list:
    """A `ClassLabel` column, or a column of lists of them, stores numbers. The Hub marks a hidden label with -1."""
    names = dict(enumerate(getattr(getattr(feature, "feature", feature), "names", ())))
    if not names:
        return cells
    return [[names.get(i) for i in cell] if isinstance(cell, list) else names.get(cell) for cell in cells]
