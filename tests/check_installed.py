"""A script for a bare installation, outside the source tree: it is whole, and trains a model with no extras."""

import html
import platform
from pathlib import Path

import numpy as np

import fastboost as fb

package = Path(fb.__file__).parent
levels = ("baseline", "avx2", "avx512") if platform.machine().lower() in ("x86_64", "amd64") else ("baseline",)
for pattern in ("py.typed", "_kernels/grow/grower.pyi", *(f"_kernels/grow/search/scan_{level}.*" for level in levels)):
    assert any(package.glob(pattern)), f"{pattern} is not installed"

x = np.linspace(-1, 1, 500)
table = {"x": x, "colour": ["red", "blue"] * 250}
fb.FastBoostClassifier(effort="fast").fit(table, x > 0).save("model.fb")
accuracy = np.mean(fb.load("model.fb").predict(table) == (x > 0))
assert accuracy > 0.98
assert "<svg" in html.unescape(fb.report(fb.load("model.fb"), table, x > 0)._repr_html_())
assert "calendar_parts" in fb.to_c(
    fb.FastBoostRegressor(n_estimators=9, derive_features=True).fit(
        {"day": np.arange(500).astype("M8[D]")}, np.arange(500) % 7
    )
)
print(f"fastboost {fb.__version__} on Python {platform.python_version()}, {fb.CPU_LEVEL}: accuracy {accuracy:.3f}")
