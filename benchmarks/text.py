"""Tables with free text: the default, beside CatBoost's text features and skrub's `tabular_pipeline`.

python -m benchmarks.text FOLDER [--rivals CatBoost skrub]
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import report
from benchmarks.accuracy import default_model
from benchmarks.contestants import predictor, test_loss
from benchmarks.suite.tables import Split, real

SETS = {"app_reviews": "log_loss", "employee_salaries": "squared_error", "midwest_survey": "log_loss"}
MIN_TEXT_VALUES = 200  # a string column with so many, and with spaces, is given to CatBoost as text


def as_csv_gives_it(data: Split) -> Split:
    strings = dict.fromkeys(data.X.select_dtypes("category"), object)
    return Split(data.X.astype(strings), data.y, data.X_test.astype(strings), data.y_test)


def contestant(name: str, loss: str, data: Split) -> tuple[Any, Split]:
    if name == "skrub":
        import skrub

        return skrub.tabular_pipeline("classifier" if loss == "log_loss" else "regressor"), data
    if name != "CatBoost":
        return default_model("balanced", loss, []), data
    strings = list(data.X.select_dtypes(exclude=["number", "bool"]))
    text = [
        column
        for column in strings
        if data.X[column].nunique() >= MIN_TEXT_VALUES and data.X[column].str.contains(" ").any()
    ]
    model = default_model(name, loss, [column for column in strings if column not in text]).set_params(
        text_features=text
    )
    X, X_test = (each.fillna(dict.fromkeys(strings, "")) for each in (data.X, data.X_test))
    return model, Split(X, data.y, X_test, data.y_test)


def trial(name: str, loss: str, data: Split) -> list[str]:
    (model, data), started = contestant(name, loss, data), time.process_time()
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        model.fit(data.X, data.y)
    seconds, predicted = time.process_time() - started, np.asarray(predictor(model)(data.X_test))
    return [report.figure(test_loss(loss, data, predicted)), f"{seconds:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rivals", nargs="*", default=["CatBoost", "skrub"])
    parser.add_argument("--sets", nargs="+", default=list(SETS))
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    names, rows = ["fastboost", *given.rivals], []
    for title in given.sets:
        data = as_csv_gives_it(real(given.folder / "special", title, given.seed))
        rows.append([title, *(cell for name in names for cell in trial(name, SETS[title], data))])
    report.table(["table", *(f"{name}, {what}" for name in names for what in ("loss", "seconds"))], rows)


if __name__ == "__main__":
    main()
