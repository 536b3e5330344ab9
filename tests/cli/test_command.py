"""The command `fastboost`."""

import csv
import gzip
import io
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
from helpers import classifier, numbers, regressor

import fastboost as fb
from fastboost.cli import commands, csv_file
from fastboost.cli.main import main


def houses(n_rows=400, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": [f"{row:05}" for row in range(n_rows)],
            "area": random.uniform(30, 200, n_rows).round(1),
            "rooms": pd.array(np.where(random.random(n_rows) < 0.1, None, random.integers(1, 6, n_rows)), "Int64"),
            "town": random.choice(["Köln", "'s-Hertogenbosch", "#1 Bay, East", "007"], n_rows),
            "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(300, size=n_rows), "D"),
        }
    )
    worth = table.area + 40 * (table.town == "Köln") + 8 * table.sold.dt.month + random.normal(0, 9, n_rows)
    return table.assign(price=worth.round(2))


TABLE = houses()
FIT = "fit train.csv --target price --drop id --effort fast -o model.fb"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("train.csv", index=False)

    def run(line, *more, status=0):
        code, said = main([*line.split(), *more]), capsys.readouterr()
        assert code == status, said.err
        assert not list(tmp_path.glob(".*.tmp")) and (not status or said.err.count("\n") == 1)
        return said.out + said.err

    return run


def predicted(run, options=""):
    run(f"predict model.fb train.csv -o out.csv {options}")
    return pyarrow.csv.read_csv(
        "out.csv", convert_options=pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    ).to_pandas()


def test_fit_predict_and_report_agree_with_the_library(run):
    said = run(f"{FIT} --report fit.html")
    assert "numbers" in said and "400 rows" in said and "held-out rows" in Path("fit.html").read_text("utf-8")
    model = fb.FastBoostRegressor(effort="fast").fit(TABLE.drop(columns=["id", "price"]), TABLE.price)
    np.testing.assert_array_equal(predicted(run).prediction, model.predict(TABLE))
    houses(seed=1).to_csv("test.csv", index=False)
    rmse = fb.report(model, houses(seed=1), houses(seed=1).price).metrics["rmse"]
    assert f"rmse: {rmse:.4g}" in run("report model.fb test.csv --target price --by town -o test.html")
    assert "Köln" in Path("test.html").read_text("utf-8")


def as_text(table=TABLE, **options):
    return table.to_csv(index=False, **{"lineterminator": "\n"} | options)


SAVED = {
    "semicolons and a mark": (as_text(sep=";", lineterminator="\r\n").encode("utf-8-sig"), ""),
    "tabs and old line ends": (as_text(sep="\t", lineterminator="\r").encode(), ""),
    "a title": (f"Sales of 2024\n\n{as_text()}".encode(), ""),
    "empty lines": (f"{as_text(TABLE[:9])}  \n\n{as_text(TABLE[9:], header=False)}\n".encode(), ""),
    "two exports": ((as_text(TABLE[:9]) + "\ufeff" + as_text(TABLE[9:], lineterminator="\r\n")).encode(), ""),
    "spare separators": (as_text(quoting=csv.QUOTE_NONNUMERIC).replace("\n", ",,\n").encode(), ""),
    "day first, and NA": (as_text(date_format="%d/%m/%Y", na_rep="NA").encode(), ""),
    "a decimal comma": (as_text(sep=";", decimal=",").encode(), ""),
    "a padded title": (f"Sales,,,,,\n,,,,,\n{as_text()}".encode(), ""),
    "a header above the header": (f"id,a,b,c,d,e\n{as_text()}".encode(), "--skip 1"),
    "Windows": (as_text().encode("cp1252"), "--encoding cp1252"),
    "utf-16": (as_text(sep="\t").encode("utf-16"), "--encoding utf-16"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_a_spreadsheet_saves_it(run, name):
    run(FIT)
    expected, (content, option) = predicted(run), SAVED[name]
    Path("train.csv").write_bytes(content)
    if option:
        assert option.split()[0] in run(FIT, status=1)
    run(f"{FIT} {option}")
    pd.testing.assert_frame_equal(predicted(run, option), expected)


@pytest.mark.parametrize("marks, option", [(",.", "--thousands ,"), (".,", "--decimal ,")])
def test_thousands_and_markers_of_gaps(run, marks, option):
    table = TABLE.assign(area=(10 * TABLE.area).round().astype(int), price=10 * TABLE.price.round(1) + 0.5)
    table.to_csv("train.csv", index=False)
    run(FIT)
    expected = predicted(run)
    written = {
        name: table[name].map("{:,}".format).str.translate(str.maketrans(",.", marks)) for name in ("area", "price")
    }
    table.assign(**written).to_csv("train.csv", index=False, sep=";", na_rep="-")
    run(f"{FIT} {option} --missing -")
    pd.testing.assert_frame_equal(predicted(run), expected)


def test_dates_that_a_spreadsheet_has_rewritten(run):
    run(FIT)
    expected = predicted(run)
    TABLE.to_csv("train.csv", index=False, date_format="%d.%m.%y")
    pd.testing.assert_frame_equal(predicted(run, "--date-format %d.%m.%y"), expected)
    assert "--date-format" in run(f"{FIT} --date-format %Y/%m/%d", status=1)


def test_predict_types_its_columns_as_fit_did(run):
    TABLE.to_csv("train.csv", index=False, date_format="%m/%d/%Y")
    assert "'sold' are read as month first" in run(FIT)
    is_ambiguous = (TABLE.sold.dt.day <= 12) & (TABLE.town == "007")
    expected = predicted(run, "--keep id").prediction[is_ambiguous].to_numpy()
    for date_format in ("%m/%d/%Y", "%m/%d/%y", None):
        TABLE[is_ambiguous].iloc[:, ::-1].to_csv("train.csv", index=False, date_format=date_format)
        np.testing.assert_array_equal(predicted(run, "--keep id").prediction, expected)
    assert pd.read_csv("out.csv", dtype=str).id.tolist() == TABLE.id[is_ambiguous].tolist()


@pytest.mark.parametrize("labels", [("no", "yes"), (0, 1), ("False", "True")])
def test_classes_keep_their_labels_and_their_threshold(run, labels):
    y = pd.Series(np.array(labels, object)[1 * (TABLE.price > 250)]).mask(TABLE.index < 3)
    TABLE.assign(price=y).to_csv("train.csv", index=False)
    said = run(f"{FIT} --threshold 0.2 --time sold")
    assert "2 classes" in said and "Left out 3 rows" in said
    chances = predicted(run)[f"probability_{labels[1]}"]
    assert pd.read_csv("out.csv", dtype=str).prediction.tolist() == [str(labels[int(each > 0.2)]) for each in chances]
    assert "auc: " in run("report model.fb train.csv --target price -o report.html")


def test_parquet_in_batches_gives_what_csv_does(run, monkeypatch):
    run(FIT)
    expected = predicted(run, "--reasons 2")
    TABLE.set_axis(TABLE.index[::-1].to_numpy() ** 2).to_parquet("train.parquet")
    run(FIT.replace(".csv", ".parquet"))
    monkeypatch.setattr(commands, "BATCH_VALUES", 1)
    run("predict model.fb train.parquet -o out.parquet --reasons 2")
    same = ["prediction", "reason_1", "reason_2_effect"]
    as_text = {"reason_1": str}  # the oldest PyArrow hands pandas its strings as objects
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet")[same].astype(as_text), expected[same].astype(as_text))
    pd.testing.assert_frame_equal(predicted(run, "--reasons 2"), expected)


def test_reasons_are_the_strongest_shap_values_of_the_predicted_class(run):
    X = TABLE[["area", "rooms", "town"]]
    model = classifier().fit(X, pd.qcut(TABLE.price, 3, labels=False))
    model.save("model.fb")
    out, effects = predicted(run, "--reasons 9"), fb.shap_values(model, X).values[range(400), :, model.predict(X)]
    strongest = np.abs(effects).argmax(axis=1)
    assert out.reason_1.tolist() == X.columns[strongest].tolist() and "reason_4" not in out
    np.testing.assert_array_equal(out.reason_1_effect, effects[range(400), strongest])
    assert out.reason_1_value[strongest == 0].astype(float).tolist() == X.area[strongest == 0].tolist()


def test_no_text_becomes_a_formula(run):
    texts = np.array(["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =x", "-4.5"])[np.arange(400) % 6]
    table = TABLE.assign(**{"=name": texts, "price": np.where(np.arange(400) % 6 < 2, "=yes", "@no")})
    table.to_csv("train.csv", index=False)
    assert "warning: column '=name'" in run(FIT)
    run("predict model.fb train.csv -o out.csv --keep =name --reasons 1")
    out = pd.read_csv("out.csv", dtype=str)
    assert (
        out["'=name"][:6].tolist() == out.reason_1_value[:6].tolist() == [*("'" + text for text in texts[:5]), "-4.5"]
    )
    assert set(out.prediction) == {"'=yes", "'@no"} and set(out.reason_1) == {"'=name"}


def test_a_model_of_an_array_with_several_outputs(run):
    X, y = numbers(50)
    model = regressor(loss="quantile", quantile=[0.1, 0.9]).fit(X, y)
    model.save("model.fb")
    pd.DataFrame(X, columns=[*"abcde"]).assign(row=range(50)).to_csv("train.csv", index=False)
    np.testing.assert_array_equal(predicted(run, "--keep row")[["quantile_0.1", "quantile_0.9"]], model.predict(X))


@pytest.mark.parametrize(
    "line, content, words",
    [
        (FIT.replace("price", "prise"), None, "Did you mean 'price'"),
        (FIT.replace("train", "absent"), None, "no file"),
        (FIT.replace("price", "rooms"), None, "--task classes or --task numbers"),
        (FIT, as_text().encode() + b"1,2,3,4,2024-01-01,dear\n", "looks like numbers"),
        (FIT, as_text(TABLE.assign(price=["yes", "Yes", "no", "no"] * 100)).encode(), "in --categorical"),
        (FIT, as_text(TABLE[TABLE.sold.dt.day < 13], date_format="%d/%m/%Y").encode(), "pass --date-format"),
        (FIT, as_text().encode() + b'1,2,3,"open,2024-01-01,5\n1,2,3,"b",2024-01-01,5\n', "line 402 has a stray quote"),
        (FIT, (as_text() + as_text(TABLE.iloc[:, ::-1])).encode(), "line 402 is a header"),
        (FIT.replace("model.fb", "out.csv"), None, "end it in .fb"),
        ("predict model.fb train.csv -o out.xlsx", None, "end it in .csv"),
        ("predict model.fb train.csv -o out.csv", as_text(sep=";", decimal=",").encode(), "--decimal"),
        (FIT.replace("model.fb", "train.csv"), None, "would replace"),
        (FIT.replace("model.fb", "absent/model.fb"), None, "folder"),
        (f"{FIT} --weight town", None, "numbers"),
        (FIT, b"", "empty"),
        (FIT, b"id,price\n", "no rows"),
        (FIT, bytes(range(256)) * 9, "train.csv"),
        (FIT, as_text().encode() + b"1,2,3,4,5,6,7,8\n" + as_text(header=False).encode(), "fields"),
        ("predict train.csv train.csv -o out.csv", None, "not a fastboost model"),
        ("predict model.fb train.csv -o out.csv", as_text(TABLE.drop(columns="area")).encode(), "no column 'area'"),
        ("predict model.fb train.csv -o out.csv", as_text().encode() + b"1,big,,,,\n", "text such as 'big'"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_input_gets_one_line_and_leaves_old_outputs(run, line, content, words):
    regressor(2).fit(TABLE[["area", "town"]], TABLE.price).save("model.fb")
    Path("out.csv").write_text("old")
    old = Path("model.fb").read_bytes()
    if content is not None:
        Path("train.csv").write_bytes(content)
    assert words in run(line, status=1)
    assert Path("out.csv").read_text() == "old" and Path("model.fb").read_bytes() == old


def test_a_path_is_no_pattern_and_its_folders_are_no_columns(run):
    Path("year=2024").mkdir()
    TABLE.to_csv("year=2024/it's [1].csv", index=False)
    TABLE[:5].to_csv("year=2024/it's 1.csv", index=False)
    assert "400 rows and 4 columns" in run(FIT.replace("train.csv", ""), "year=2024/it's [1].csv")


def test_it_runs_as_a_module():
    done = subprocess.run([sys.executable, "-m", "fastboost", "fit"], capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "--target" in done.stderr


def test_a_row_of_empty_fields_gets_a_prediction_and_a_quote_may_span_two_chunks(run, monkeypatch):
    run(FIT)
    table = TABLE.assign(id=TABLE.id + '\r\n"a,b"\n').reindex([0, -1, *range(1, 400)])
    table.to_csv("train.csv", index=False)
    monkeypatch.setattr(csv_file, "MIN_CHUNK", 1)
    monkeypatch.setattr(csv_file, "CHUNK_PER_COLUMN", 20)
    run("predict model.fb train.csv -o out.parquet --keep id")
    out = pd.read_parquet("out.parquet")
    np.testing.assert_array_equal(out.prediction, fb.load("model.fb").predict(table))
    assert out.id.dropna().tolist() == table.id.dropna().tolist()


def test_the_model_remembers_a_decimal_comma_for_the_command_and_for_a_request(run):
    TABLE.assign(rooms=TABLE.rooms * 100).to_csv("train.csv", index=False, sep=";", decimal=",")
    run(FIT)
    model, row = fb.load("model.fb"), {"area": 150.125, "rooms": 1000, "town": "Köln", "sold": "2024-05-01"}
    Path("train.csv").write_text("area;rooms;town;sold\n150,125;1.000;Köln;2024-05-01\n", "utf-8")
    assert predicted(run).prediction[0] == model.predict(row) == model.predict(row | {"area": "150,125"})
    pd.DataFrame([row]).to_csv("train.csv", index=False)
    assert predicted(run, "--decimal .").prediction[0] == model.predict(row)


def test_a_model_of_format_3_keeps_the_notation_of_its_file(run):
    samples = Path(__file__).parents[1] / "model" / "samples"
    run(f"predict {samples / 'command3.fb'} {samples / 'command3.csv'} -o out.csv --keep expected")
    out = pd.read_csv("out.csv")
    np.testing.assert_allclose(out.prediction, out.expected, rtol=1e-9)


def test_codes_may_be_declared_and_a_task_given(run):
    run(FIT.replace("price", "rooms"), "--task", "numbers", "--categorical", "area")
    assert "category" in next(line for line in fb.load("model.fb").describe().splitlines() if line.startswith("  area"))


def test_standard_input_and_output_and_other_formats(run, monkeypatch):
    run(FIT)
    expected = predicted(run, "--keep id")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(as_text().encode())))
    assert (
        run("predict model.fb - -o - --keep id") == f"{Path('out.csv').read_text()}Predicted 400 rows, and saved -.\n"
    )
    Path("train.csv.gz").write_bytes(gzip.compress(as_text().encode()))
    run("predict model.fb train.csv.gz -o out.tsv.gz --keep id")
    pd.testing.assert_frame_equal(pd.read_csv("out.tsv.gz", sep="\t"), expected)
    TABLE.to_parquet("folder", partition_cols=["town"])
    run("predict model.fb folder -o out.csv --keep id")
    np.testing.assert_allclose(pd.read_csv("out.csv").sort_values("id").prediction, expected.prediction)


def test_an_output_replaces_only_its_own_kind(run):
    run(FIT)
    Path("table").write_text(as_text(), "utf-8")
    Path("model").write_bytes(Path("model.fb").read_bytes())
    assert "is no model" in run(FIT.replace("model.fb", "table"), status=1)
    assert "is no table" in run("predict model.fb train.csv -o model", status=1)
    run(FIT.replace("model.fb", "model"))
    run("predict model.fb train.csv -o table")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/fd")
def test_an_open_file_is_appended_to(run):
    run(FIT)
    with open("all.csv", "a") as file:
        print("earlier", file=file, flush=True)
        run(f"predict model.fb train.csv -o /dev/fd/{file.fileno()}")
    assert Path("all.csv").read_text().startswith('earlier\n"prediction"')


def test_each_column_gets_its_own_warning(run):
    typed = ["1..5", *TABLE.area[1:]]
    TABLE.assign(x1=typed, x2=typed).to_csv("train.csv", index=False)
    said = run(FIT)
    assert said.count("column 'x1' has") == said.count("column 'x2' has") == 1


def predictions_of(run, table, *options):
    table.to_csv("new.csv", index=False)
    run("predict model.fb new.csv -o out.csv", *options)
    return pd.read_csv("out.csv")["prediction"].to_numpy()


def test_a_row_that_equals_a_header_of_numbers_is_a_row(run):
    table = pd.DataFrame(np.random.default_rng(0).integers(3, size=(300, 3)))
    table.to_csv("train.csv", index=False)
    assert "Read 300 rows" in run("fit train.csv --target 2 --task numbers --effort fast -o model.fb")
    assert len(predictions_of(run, table)) == 300


def test_an_output_neither_joins_an_input_folder_nor_replaces_other_text(run):
    run(FIT)
    Path("folder").mkdir()
    TABLE.to_parquet("folder/part.parquet")
    Path("notes").write_text("Dear diary")
    assert "another file of this command" in run("predict model.fb folder -o folder/part.parquet", status=1)
    assert "no table" in run("predict model.fb train.csv -o notes", status=1)
    for _ in range(2):
        run("predict model.fb train.csv -o scores")


def test_a_column_shows_its_thousands_before_other_columns_do(run):
    amount = np.random.default_rng(0).integers(500, 9000, 400)
    text = [f"{each:,}".replace(",", ".") for each in amount]
    table = pd.DataFrame({"amount": text, "latitude": TABLE.area, "price": text, "rows": "1,000.5"})
    table.to_csv("train.csv", index=False)
    run("fit train.csv --target price --weight rows --effort fast -o model.fb")
    assert np.abs(predictions_of(run, table) - amount).mean() < 100


@pytest.mark.parametrize("option", ["--decimal", "--thousands"])
def test_an_option_reads_a_column_that_held_plain_numbers(run, option):
    marks = str.maketrans(",.", ".," if option == "--decimal" else ",.")
    X = pd.DataFrame({"area": 30 * TABLE.area, "rate": [f"{row % 9},5" for row in range(400)]})
    (model := regressor().fit(X, TABLE.price)).save("model.fb")
    spelt = X.assign(area=[f"{each:,}".translate(marks) for each in X.area])
    spelt["rate"] = X.rate if option == "--decimal" else X.rate.str.replace(",", ".")
    np.testing.assert_allclose(predictions_of(run, spelt, option, ","), model.predict(X))


def test_none_among_numbered_classes_is_a_class(run):
    TABLE.assign(price=["1", "2", "3", "none"] * 100).to_csv("train.csv", index=False)
    assert "is 4 classes" in run(FIT, "--task", "classes")


def test_a_date_format_serves_dates_with_a_time(run):
    TABLE.assign(sold=[f"{1 + row % 12:02}/03/2021 14:35" for row in range(400)]).to_csv("train.csv", index=False)
    run(FIT, "--date-format", "%d/%m/%Y")
    assert "datetime" in fb.load("model.fb").describe()


def test_a_parquet_file_may_be_compressed_inside_or_outside(run):
    run(FIT)
    TABLE.to_parquet("inside.parquet.gz", compression="gzip")
    Path("outside.parquet.gz").write_bytes(gzip.compress(TABLE.to_parquet()))
    expected = predicted(run)
    for name in ("inside", "outside"):
        run(f"predict model.fb {name}.parquet.gz -o out.csv")
        np.testing.assert_array_equal(pyarrow.csv.read_csv("out.csv")["prediction"], expected.prediction)


@pytest.mark.parametrize(
    ("suffix", "content"),
    [("gz", gzip.compress(b"")[:10] + b"\xff" * 99), ("gz", gzip.compress(b"a,b")[:12]), ("xz", b"no such format")],
    ids=["damaged", "cut short", "misnamed"],
)
def test_a_file_that_does_not_decompress_is_named(run, suffix, content):
    Path(name := f"file.{suffix}").write_bytes(content)
    assert f"{name} cannot be read" in run(FIT.replace("train.csv", name), status=1)
    assert f"{name} cannot be read" in run(f"predict {name} train.csv -o out.csv", status=1)


def test_the_files_of_a_folder_may_differ_in_their_types(run):
    Path("parts").mkdir()
    TABLE[:100].assign(town=np.nan).to_parquet("parts/0.parquet")
    TABLE[100:200].astype({"town": "category", "rooms": float}).to_parquet("parts/1.parquet")
    TABLE[200:].to_parquet("parts/2.parquet")
    run(FIT.replace("train.csv", "parts"))
    table = TABLE.assign(town=TABLE.town.mask(TABLE.index < 100).astype("category"))
    model = fb.FastBoostRegressor(effort="fast").fit(table.drop(columns=["id", "price"]), table.price)
    np.testing.assert_array_equal(predicted(run).prediction, model.predict(TABLE))
    run("report model.fb parts --target price -o parts.html")


def parts_with(*columns):
    Path("parts").mkdir()
    for number, values in enumerate(columns):
        TABLE[:2].assign(note=values).to_parquet(f"parts/{number}.parquet")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([None, None], ["a,b", "c"]),
        ([1, 2], [3.0, np.nan]),
        (["a", "b"], pd.Categorical(["d", "c"])),
        (pd.Categorical(["b", "a"]), ["a,b", "c"]),
        (["a", "b"], [None, None]),
        ([1, 2], [None, None]),
        ([None, None], [1, 2]),
        ([np.nan, np.nan], ["a,b", "c"]),
        (np.float32([0.5, np.nan]), [0.1, 0.2]),
        (np.int16([1, 2]), [2**40, 3]),
        (pd.Categorical(["b", "a"]), pd.Categorical(["x299", "x0"], [f"x{each}" for each in range(300)])),
    ],
)
@pytest.mark.parametrize(("name", "read"), [("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)])
def test_a_kept_column_may_differ_in_its_type(run, first, second, name, read):
    run(FIT)
    parts_with(first, second)
    run(f"predict model.fb parts --keep note -o {name}")
    assert list(read(name).note.astype(object).fillna("")) == [
        "" if pd.isna(each) else each for each in (*first, *second)
    ]


DAYS = pd.to_datetime(["2024-01-01", "2024-01-02"])


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([True, False], [2, 3], [1, 0, 2, 3]),
        ([Decimal("1.5"), Decimal("2.5")], [2, 3], [1.5, 2.5, 2, 3]),
        (DAYS.date, DAYS, [*DAYS, *DAYS]),
        (DAYS.tz_localize("UTC"), DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"), [*DAYS.tz_localize("UTC")] * 2),
        (pd.Categorical(["b", "a"], ["b", "a"], True), ["c", "a"], ["b", "a", "c", "a"]),
        (
            *(np.array([1, 2], "m8[s]").astype(f"m8[{unit}]") for unit in ("s", "ns")),
            [*pd.to_timedelta([1, 2] * 2, "s")],
        ),
    ],
)
def test_the_files_of_a_folder_get_a_type_that_holds_all_their_values(run, first, second, expected):
    parts_with(first, second)
    run(FIT.replace("train.csv", "parts"))
    run("predict model.fb parts --keep note -o out.parquet")
    assert list(pd.read_parquet("out.parquet").note) == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([1, 2], ["007", "8"]),
        ([2**53 + 1, 2], [0.5, 1.0]),
        (DAYS, DAYS.tz_localize("UTC")),
        tuple(pd.Categorical(["lo", "hi"], levels, True) for levels in (["lo", "hi"], ["lo", "mid", "hi"])),
    ],
)
def test_a_column_that_no_type_holds_is_refused_by_name_and_can_be_dropped(run, first, second):
    parts_with(first, second)
    assert "'note'" in run(FIT.replace("train.csv", "parts"), status=1)
    run(FIT.replace("train.csv", "parts"), "--drop", "note")
    assert "'note'" in run("predict model.fb parts --keep note -o out.csv", status=1)


def test_an_empty_file_of_a_folder_is_skipped_but_no_column_of_a_later_one(run):
    Path("parts").mkdir()
    for number, table in enumerate([pd.DataFrame(), TABLE, TABLE.assign(late=1)]):
        table.to_parquet(f"parts/{number}.parquet")
    assert "1.parquet: it has no column 'late'" in run(FIT.replace("train.csv", "parts"), status=1)
    assert "800 rows" in run(FIT.replace("train.csv", "parts"), "--drop", "late")


@pytest.mark.parametrize("table", ["parts", "parts/0.parquet"])
def test_a_pandas_index_with_a_name_is_a_column(run, table):
    Path("parts").mkdir()
    TABLE.set_index("id", append=True).to_parquet("parts/0.parquet")
    assert "4 columns" in run(FIT.replace("train.csv", table))
    run(f"predict model.fb {table} --keep id -o out.parquet")
    assert list(pd.read_parquet("out.parquet").id) == list(TABLE.id)


def test_a_rankers_report_names_what_the_command_can_do(run):
    X, grades = TABLE[["area", "town"]], (TABLE.price // 100).astype(int)
    fb.FastBoostRanker(n_estimators=5).fit(X, grades, qid=TABLE.index // 10).save("model.fb")
    X.assign(grade=grades).to_csv("train.csv", index=False)
    assert "leave out --target" in run("report model.fb train.csv --target grade -o report.html", status=1)
    assert "Reviewed 400 rows" in run("report model.fb train.csv -o report.html")
