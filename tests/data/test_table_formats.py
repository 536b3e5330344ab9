"""Delta, Iceberg and Hudi tables, whose folders keep the files of deleted rows."""

import gzip
import json
import warnings

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastboost as fb


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"x": [1.0, 2.0], "y": [3.0, 4.0]}).to_parquet(folder / name)


def put(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content.encode()) if ".gz" in path.suffixes else content.encode())


def outcome(source, name):
    with warnings.catch_warnings():
        warnings.simplefilter("error", fb.warnings.TableFormatWarning)
        try:
            fb.Dataset.from_parquet(source, "y")
        except (ValueError, fb.warnings.TableFormatWarning) as error:
            assert f"{name} table" in str(error)
            return "refused" if isinstance(error, ValueError) else "warned"
    return "read"


A, B = {"path": "x1/a%20b.parquet"}, {"path": "y2/c.parquet"}
DELTA_LOGS = {
    "appended": ([[{"add": A}], [{"add": B}]], "read"),
    "overwritten": ([[{"add": A}], [{"remove": A}, {"add": B}]], "refused"),
    "restored": ([[{"add": A}, {"add": B}], [{"remove": A}], [{"add": A}]], "read"),
    "vacuumed": ([[{"add": A}, {"add": B}], [{"remove": {"path": "gone.parquet"}}]], "read"),
    "deletion vector": (
        [[{"add": B}], [{"add": A | {"deletionVector": {"offset": 1}}}, {"remove": A}]],
        "refused",
    ),
    "never committed": ([[{"add": B}]], "warned"),
    "unreadable": ([["what"]], "warned"),
}


@pytest.mark.parametrize("history", DELTA_LOGS)
def test_a_delta_table_with_prefix_folders_under_a_name_like_a_partitions(tmp_path, history):
    (commits, expected), root = DELTA_LOGS[history], tmp_path / "env=prod"
    write(root, "x1/a b.parquet", "y2/c.parquet")
    for version, actions in enumerate(commits):
        put(root / "_delta_log" / f"{version:020}.json", "\n".join(map(json.dumps, actions)))
    for source in (root, root / "*" / "*.parquet", tmp_path, root / "x1", [root / "x1" / "a b.parquet"]):
        assert outcome(source, "Delta") == expected


@pytest.mark.parametrize(("kind", "expected"), [("add", "read"), ("remove", "refused"), ("sidecar", "warned")])
def test_a_delta_log_that_starts_at_a_checkpoint(tmp_path, kind, expected):
    write(tmp_path, "x1/a b.parquet", "y2/c.parquet")
    put(tmp_path / "_delta_log" / f"{11:020}.json", json.dumps({"add": B}))
    pq.write_table(pa.table({kind: [A]}), tmp_path / "_delta_log" / f"{10:020}.checkpoint.parquet")
    assert outcome(tmp_path, "Delta") == expected


def summary(operation, n_files, n_delete_files=0):
    return {"operation": operation, "total-data-files": str(n_files), "total-delete-files": str(n_delete_files)}


ICEBERG_SNAPSHOTS = {  # of a table with two files; the outcomes of reading both, and one
    "appended": ([summary("append", 1), summary("append", 2)], "read", "read"),
    "overwritten": ([summary("append", 1), summary("overwrite", 1)], "refused", "warned"),
    "overwritten and cleaned": ([summary("overwrite", 2)], "read", "read"),
    "rolled back": ([summary("append", 1)], "refused", "warned"),
    "delete files": ([summary("append", 2), summary("delete", 2, 1)], "refused", "refused"),
    "appended, without counts": ([{"operation": "append"}], "read", "read"),
    "deleted, without counts": ([{"operation": "append"}, {"operation": "delete"}], "refused", "refused"),
    "without a summary": ([{}], "warned", "warned"),
    "empty": ([], "refused", "refused"),
}


@pytest.mark.parametrize("name", ["00010-0a.metadata.json", "v10.gz.metadata.json"])
@pytest.mark.parametrize("history", ICEBERG_SNAPSHOTS)
def test_an_iceberg_table(tmp_path, history, name):
    summaries, of_both, of_one = ICEBERG_SNAPSHOTS[history]
    write(tmp_path, "data/k=1/0.parquet", "data/k=2/1.parquet")
    snapshots = [{"snapshot-id": number, "summary": each} for number, each in enumerate(summaries)]
    put(tmp_path / "metadata" / "v9.metadata.json", "{}")
    metadata = {"format-version": 2, "current-snapshot-id": len(snapshots) - 1, "snapshots": snapshots}
    put(tmp_path / "metadata" / name, json.dumps(metadata))
    assert outcome(tmp_path, "Iceberg") == outcome(tmp_path / "data", "Iceberg") == of_both
    assert outcome(tmp_path / "data" / "k=1", "Iceberg") == of_one


def test_a_folder_called_metadata_makes_no_iceberg_table(tmp_path):
    write(tmp_path, "data/0.parquet")
    put(tmp_path / "metadata" / "survey.metadata.json", "{}")
    put(tmp_path / "metadata" / "v1.metadata.json", "{}")
    assert outcome(tmp_path, "Iceberg") == "read"


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("eu/7b-0_0-5-9_20240102000000.parquet", "read"),
        ("eu/3a-0_0-5-9_20240102000000.parquet", "refused"),
        ("eu/.3a-0_20240101000000.log.1_0-5-9", "refused"),
        (".hoodie/timeline/20240102000000_20240102000009.replacecommit", "warned"),
        ("eu/stray.parquet", "warned"),
    ],
)
def test_a_hudi_table(tmp_path, other, expected):
    write(tmp_path, "eu/3a-0_0-1-1_20240101000000.parquet", other)
    put(tmp_path / ".hoodie" / "hoodie.properties")
    assert outcome(tmp_path, "Hudi") == outcome(tmp_path / "eu", "Hudi") == expected
