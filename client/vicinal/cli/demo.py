"""`vicinal demo` trains a model and predicts with it from end to end, on a real server."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import vicinal
from vicinal._text import format_value
from vicinal.cli.output import print_table
from vicinal.support.extras import require_extra

_PENGUINS = Path(__file__).parent.parent / "data" / "penguins.csv"
_BIRD = {
    "island": "Dream",
    "bill_length_mm": 43.5,
    "bill_depth_mm": 18.1,
    "flipper_length_mm": 195,
    "body_mass_g": 3700,
    "sex": None,
}


def demo() -> None:
    """Show Vicinal at work on the Palmer penguins.

    It starts a server of its own, trains a model, predicts, and predicts again after a restart.
    """
    require_extra("server")
    with tempfile.TemporaryDirectory(prefix="vicinal-demo-") as folder:
        with _run_server(folder) as client:
            print("\nTraining k-NN on the Palmer penguins (data: Gorman, Horst and Hill; CC0).")
            print("The first run also compiles the search, which takes some seconds.")
            model = client.train("penguins", _PENGUINS, target="species", features=list(_BIRD))
            accuracy = model.metrics["accuracy"]
            print(f"  {model.ref}: {model.rows} rows, accuracy {accuracy:.1%} by {model.validation}")

            print(f"\nWhich species is this bird, of unknown sex?\n  {format_value({**_BIRD, 'sex': '?'})}")
            before = _predict_bird(client)
            print("\nThe neighbours behind that answer:")
            nearest = client.neighbors("penguins", [_BIRD])
            assert nearest.targets is not None
            rows = zip(nearest.ids[0], nearest.distances[0].tolist(), nearest.targets[0], strict=True)
            # The empty first column indents the table.
            print_table(("", "row", "distance", "species"), [("", *row) for row in rows])

        print("\nRestarting the server.")
        with _run_server(folder) as client:
            if _predict_bird(client) != before:
                raise vicinal.Internal("The answer changed after the restart.")
    print("\nThe same answer, from the registry. Next: `vicinal serve`, and `vicinal train --help`.")


def _predict_bird(client: vicinal.Client) -> tuple[str, dict[str, float]]:
    """Print the prediction for the example bird, and return its label and its probabilities."""
    prediction = client.predict("penguins", [_BIRD], probabilities=True)
    assert prediction.classes is not None and prediction.probabilities is not None
    probabilities = dict(zip(prediction.classes, prediction.probabilities[0].tolist(), strict=True))
    print(f"  {prediction.values[0]}, says version {prediction.version} ({format_value(probabilities)})")
    return prediction.values[0], probabilities


@contextmanager
def _run_server(folder: str) -> Iterator[vicinal.Client]:
    """Run a server that keeps its registry in `folder` for as long as the block runs, and yield a client of it."""
    options = ["--host", "127.0.0.1", "--port", "0", "--db", "sqlite:///demo.db", "--job-workers", "1"]
    command = [sys.executable, "-m", "vicinal", "serve", *options]
    log = Path(folder, "server.log")
    with (
        log.open("w") as errors,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=errors, text=True) as server,
    ):
        try:
            # The server's first line says that it is ready, and ends with its address.
            banner = server.stdout.readline() if server.stdout else ""
            if not banner:
                raise vicinal.Unavailable(f"The server did not start. {log.read_text()}")
            print(f"{banner.strip()}, with a SQLite registry.")
            with vicinal.Client(banner.split()[-1]) as client:
                yield client
        finally:
            server.terminate()
