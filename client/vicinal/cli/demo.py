"""`vicinal demo`: the main job from end to end, on a real server."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import vicinal
from vicinal._describing import as_text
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
    """Train on the Palmer penguins, predict, and restart, on a server of its own."""
    require_extra("server")
    with tempfile.TemporaryDirectory(prefix="vicinal-demo-") as folder:
        with _server(folder) as client:
            print("\nTraining k-NN on the Palmer penguins (data: Gorman, Horst and Hill; CC0).")
            print("The first run also compiles the search, which takes some seconds.")
            model = client.train("penguins", _PENGUINS, target="species", features=list(_BIRD))
            accuracy = model.metrics["accuracy"]
            print(f"  {model.ref}: {model.rows} rows, accuracy {accuracy:.1%} by {model.validation}")

            print(f"\nWhich species is this bird, of unknown sex?\n  {as_text({**_BIRD, 'sex': '?'})}")
            before = _ask(client)
            print("\nThe neighbours behind that answer:")
            found = client.neighbors("penguins", [_BIRD])
            assert found.targets is not None
            rows = zip(found.ids[0], found.distances[0].tolist(), found.targets[0], strict=True)
            print_table(("", "row", "distance", "species"), [("", *row) for row in rows])

        print("\nRestarting the server.")
        with _server(folder) as client:
            if _ask(client) != before:
                raise vicinal.Internal("The answer changed after the restart.")
    print("\nThe same answer, from the registry. Next: `vicinal serve`, and `vicinal train --help`.")


def _ask(client: "vicinal.Client") -> tuple[str, dict[str, float]]:
    answer = client.predict("penguins", [_BIRD], probabilities=True)
    assert answer.classes is not None and answer.probabilities is not None
    shares = dict(zip(answer.classes, answer.probabilities[0].tolist(), strict=True))
    print(f"  {answer.values[0]}, says version {answer.version} ({as_text(shares)})")
    return answer.values[0], shares


@contextmanager
def _server(folder: str) -> "Iterator[vicinal.Client]":
    options = ["--host", "127.0.0.1", "--port", "0", "--db", "sqlite:///demo.db", "--job-workers", "1"]
    command = [sys.executable, "-m", "vicinal", "serve", *options]
    log = Path(folder, "server.log")
    with (
        log.open("w") as errors,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=errors, text=True) as server,
    ):
        try:
            banner = server.stdout.readline() if server.stdout else ""
            if not banner:
                raise vicinal.Unavailable(f"The server did not start. {log.read_text()}")
            print(f"{banner.strip()}, with a SQLite registry.")
            with vicinal.Client(banner.split()[-1]) as client:
                yield client
        finally:
            server.terminate()
