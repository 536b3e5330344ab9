"""Delta and Iceberg tables, as their own libraries write them, and the refusal of Hudi tables."""

import base64
import datetime as dt
import json
import shutil
import string
import struct
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastboost as fb
from fastboost.data.read import parquet

pytest.importorskip("pyarrow", "18")  # The extras for these formats ask for it.
deltalake = pytest.importorskip("deltalake")
sql = pytest.importorskip("pyiceberg.catalog.sql")
FAR_TIMES = pa.table({"t": [dt.datetime(9999, 12, 31), dt.datetime(2024, 1, 1)], "y": [0.0, 1.0]})


def rows(start, stop):
    y = np.arange(start, stop)
    return pa.table({"y": y * 1.0, "x": y * -1.0, "k": y % 2, "Shop name": np.array(["a", "b", "c"])[y % 3]})


def read(source, columns=None):
    """Return the table at `source` sorted by its target, once a Dataset has accepted it."""
    batches = [batch for _, batch in parquet.parquet_reader(source, columns, ["y"])()]
    table = pa.concat_tables([pa.table(batch) for batch in batches], promote_options="permissive")
    assert fb.Dataset.from_parquet(source, "y", columns=columns).shape == (len(table), table.num_columns - 1)
    return table.sort_by("y").to_pydict()


def put(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        pq.write_table(content, path)


def actions(root, kind):
    lines = (root / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def commit(root, *actions):
    """Add a second commit by hand, for what Spark writes and deltalake does not."""
    put(root / "_delta_log" / f"{1:020}.json", "\n".join(map(json.dumps, actions)))


@pytest.fixture
def catalog(tmp_path):
    with sql.SqlCatalog("test", uri="sqlite:///:memory:", warehouse=tmp_path.as_posix()) as catalog:
        catalog.create_namespace("lake")
        yield catalog


@pytest.fixture
def iceberg(catalog):
    return catalog.create_table("lake.t", rows(0, 1).schema)


@pytest.fixture(params=["Delta", "Iceberg"])
def either(request, tmp_path):
    """Return a format's name, the folder of a table of ten rows, and a function that appends to it."""
    if request.param == "Iceberg":
        table = request.getfixturevalue("iceberg")
        root, append = Path(table.location()), table.append
    else:
        root, append = tmp_path / "env=my prod", lambda more: deltalake.write_deltalake(root, more, mode="append")
    append(rows(0, 10))
    return request.param, root, append


@pytest.mark.parametrize("mapping", ["none", "name", "id"])
def test_delta_overwrites_deletes_partitions_and_added_columns(tmp_path, mapping):
    options = {"partition_by": ["k"], "configuration": {"delta.columnMapping.mode": mapping}}
    deltalake.write_deltalake(tmp_path, rows(50, 60), **options)
    deltalake.write_deltalake(tmp_path, rows(0, 10), mode="overwrite")
    table = deltalake.DeltaTable(tmp_path)
    table.delete("y < 3")
    table.create_checkpoint()
    table.alter.add_columns(deltalake.Field("new", "double"))
    put(tmp_path / "never committed.parquet", rows(90, 99))
    assert read(tmp_path) == rows(3, 10).to_pydict() | {"new": [None] * 7}


def test_delta_dropped_and_renamed_columns(tmp_path):
    deltalake.write_deltalake(tmp_path, rows(0, 10), configuration={"delta.columnMapping.mode": "name"})
    (metadata,) = actions(tmp_path, "metaData")
    commit(tmp_path, {"metaData": metadata | {"schemaString": metadata["schemaString"].replace('"x"', '"z"')}})
    deltalake.DeltaTable(tmp_path).alter.drop_columns("k")
    assert read(tmp_path) == rows(0, 10).drop_columns("k").rename_columns({"x": "z"}).to_pydict()


def test_a_delta_deletion_vector_that_spans_batches(tmp_path, monkeypatch):
    from pyroaring import BitMap

    monkeypatch.setattr(parquet, "BATCH_CELLS", 1)
    deltalake.write_deltalake(tmp_path, rows(0, 2000), configuration={"delta.enableDeletionVectors": "true"})
    (add,), gone = actions(tmp_path, "add"), [0, 255, 256, 1500]
    bitmap = struct.pack("<iqi", 1681511377, 1, 0) + BitMap(gone).serialize()
    digits, lower, upper = string.digits, string.ascii_lowercase, string.ascii_uppercase
    to_z85 = str.maketrans(
        f"{digits}{upper}{lower}!#$%&()*+-;<=>?@^_`{{|}}~", f"{digits}{lower}{upper}.-:+=^!/*?&<>()[]{{}}@%$#"
    )
    inline = base64.b85encode(bitmap, pad=True).decode().translate(to_z85)
    vector = {"storageType": "i", "pathOrInlineDv": inline, "sizeInBytes": len(bitmap), "cardinality": len(gone)}
    commit(tmp_path, {"remove": {"path": add["path"], "dataChange": True}}, {"add": add | {"deletionVector": vector}})
    assert read(tmp_path)["y"] == np.delete(np.arange(2000), gone).tolist()


def test_delta_int96_timestamps(tmp_path):
    deltalake.write_deltalake(tmp_path, FAR_TIMES[:0])
    pq.write_table(FAR_TIMES, file := tmp_path / "0.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    add = {"path": file.name, "size": file.stat().st_size, "partitionValues": {}, "modificationTime": 0}
    commit(tmp_path, {"add": add | {"dataChange": True}})
    assert read(tmp_path) == FAR_TIMES.to_pydict()


def test_a_pandas_index_in_a_delta_table_is_no_feature(tmp_path):
    deltalake.write_deltalake(tmp_path, rows(0, 3).to_pandas().iloc[[2, 0, 1]])
    assert read(tmp_path) == rows(0, 3).to_pydict()


def test_a_table_without_rows_is_named(iceberg):
    with pytest.raises(ValueError, match="Iceberg table .* has no rows"):
        read(iceberg.location())


def test_iceberg_overwrites_deletes_partitions_and_changed_columns(iceberg):
    iceberg.update_spec().add_identity("k").add_field("Shop name", "bucket[2]", "bucket").commit()
    iceberg.append(rows(50, 60))
    iceberg.overwrite(rows(0, 10))
    iceberg.delete("y < 3")
    iceberg.update_schema().delete_column("x").commit()
    iceberg.update_schema().rename_column("Shop name", "shop").union_by_name(pa.schema({"x": "f8"})).commit()
    expected = rows(3, 10).rename_columns({"Shop name": "shop"}).to_pydict() | {"x": [None] * 7}
    assert read(iceberg.location()) == expected


def test_iceberg_files_that_were_added_from_elsewhere(iceberg, tmp_path):
    put(tmp_path / "elsewhere.parquet", rows(0, 10))
    iceberg.add_files([(tmp_path / "elsewhere.parquet").as_posix()])
    assert read(iceberg.location()) == rows(0, 10).to_pydict()


def test_iceberg_int96_timestamps_are_refused_if_they_would_wrap(catalog, tmp_path):
    from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
    from pyiceberg.typedef import Record

    table = catalog.create_table("lake.t", FAR_TIMES.schema)

    def add(times, file):  # This is what Spark's migration does. The method add_files refuses INT96.
        pq.write_table(times.cast(table.schema().as_arrow()), file, use_deprecated_int96_timestamps=True)
        entry = {"content": DataFileContent.DATA, "file_format": FileFormat.PARQUET, "partition": Record()}
        sizes = {"record_count": len(times), "file_size_in_bytes": file.stat().st_size}
        with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
            append.append_data_file(DataFile.from_args(file_path=file.as_posix(), **entry, **sizes))

    add(FAR_TIMES[1:], tmp_path / "near.parquet")
    assert read(table.location()) == FAR_TIMES[1:].to_pydict()
    add(FAR_TIMES[:1], tmp_path / "far.parquet")
    with pytest.raises(ValueError, match="Iceberg table .* INT96 .* 't'"):
        read(table.location())


@pytest.mark.parametrize("doubt", ["created again", "lost a race", "hint"])
def test_an_iceberg_folder_that_does_not_show_its_version(catalog, iceberg, doubt):
    iceberg.append(rows(0, 10))
    current, metadata = iceberg.metadata_location, Path(iceberg.location(), "metadata")
    iceberg.append(rows(10, 20))
    if doubt == "created again":
        catalog.drop_table("lake.t")
        (again := catalog.create_table("lake.t", rows(0, 1).schema)).append(rows(0, 10))
        current = again.metadata_location
    elif doubt == "lost a race":
        shutil.copy(current, metadata / "00002-0a.metadata.json")
    else:
        put(metadata / "version-hint.text", Path(iceberg.metadata_location).name)
        assert read(iceberg.location()) == rows(0, 20).to_pydict()
        put(metadata / "version-hint.text", Path(current).name)
    with pytest.raises(ValueError, match=r"Iceberg table .* pass the \.metadata\.json file"):
        read(iceberg.location())
    assert read(current) == rows(0, 10).to_pydict()


def test_every_pass_gives_the_same_batches_despite_later_commits(either, monkeypatch):
    (_, root, append), passes = either, []
    monkeypatch.setattr(parquet, "BATCH_CELLS", 1)
    for start in range(1000, 7000, 1000):
        append(rows(start, start + 600))
    reader = parquet.parquet_reader(root, None, [])
    for _ in range(4):
        passes.append([batch["y"].to_pylist() for _, batch in reader()])
        append(rows(0, 1))
    assert passes == passes[:1] * 4 and max(map(len, passes[0])) == 256


def test_chosen_columns_lists_and_uris(either, tmp_path):
    name, root, _ = either
    assert list(read(root, ["Shop name", "x"])) == ["Shop name", "x", "y"]
    put(tmp_path / "more.parquet", rows(10, 20))
    assert read([root.as_uri(), tmp_path / "more.parquet"]) == rows(0, 20).to_pydict()
    with pytest.raises(ValueError, match=f"{name} table .* no column 'z'"):
        read(root, ["z"])


def test_parts_of_a_table_are_refused(either):
    name, root, _ = either
    file = next(root.rglob("*.parquet"))
    put(root / "eu" / "0.parquet", rows(0, 5))
    for source in (file, [file], root / "**" / "*.parquet", root / "eu", root.parent):
        with pytest.raises(ValueError, match=f"{name} table .* pass that folder itself"):
            read(source)


def test_errors_name_the_format(either, monkeypatch):
    name, root, _ = either
    reader = parquet.parquet_reader(root, None, [])
    next(root.rglob("*.parquet")).unlink()
    with pytest.raises(ValueError, match=f"{name} table"):
        list(reader())
    put(max(root.rglob("*.json")), '{"format-version": 2')
    with pytest.raises(ValueError, match=f"{name} table"):
        read(root)
    for module in ("deltalake", "pyiceberg.table"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"{name} table .*\[{name.lower()}\]"):
        read(root)


def test_the_libraries_own_readers_can_be_passed(iceberg, tmp_path):
    iceberg.append(rows(0, 10))
    assert fb.Dataset.from_batches(iceberg.scan().to_arrow_batch_reader, target="y").shape == (10, 3)
    deltalake.write_deltalake(tmp_path / "delta", rows(0, 10))
    table = deltalake.DeltaTable(tmp_path / "delta")
    assert read(table.to_pyarrow_dataset()) == rows(0, 10).to_pydict()
    assert fb.Dataset(pa.table(table.scan()), np.arange(10.0)).shape == (10, 4)


def test_a_folder_called_metadata_makes_no_iceberg_table(tmp_path):
    put(tmp_path / "data" / "0.parquet", rows(0, 10))
    put(tmp_path / "metadata" / "survey.metadata.json", "{}")
    put(tmp_path / "metadata" / "v1.metadata.json", "{}")
    assert read(tmp_path) == read(tmp_path / "data") == rows(0, 10).to_pydict()


def test_a_hudi_table_is_refused(tmp_path):
    put(file := tmp_path / "eu" / "3a-0_0-1-1_20240101000000.parquet", rows(0, 10))
    put(tmp_path / ".hoodie" / "hoodie.properties")
    for source in (tmp_path, file.parent, file):
        with pytest.raises(ValueError, match="Hudi table .*from_batches"):
            read(source)
