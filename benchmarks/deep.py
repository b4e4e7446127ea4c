"""The accuracy and time of the convolutional network, which has no peer here."""

import time

from benchmarks.race import fashion, public
from benchmarks.timing import row, start_table
from tests.support.models import fit, predict


def main():
    start_table("Convolutional networks, with their defaults", "Data", "Test accuracy", "Fit", "Predict, a row")
    for data, side in [(public("zip"), 16), (fashion(), 28)]:
        started = time.perf_counter()
        model = fit(data.points, data.truth, algorithm="cnn", params={"image_shape": [side, side]})
        fitted, accuracy = time.perf_counter(), data.quality(predict(model, data.queries))
        each = (time.perf_counter() - fitted) / len(data.queries)
        row(data.name, f"{accuracy:.4f}", f"{fitted - started:.0f} s", f"{each * 1e6:.0f} µs")
