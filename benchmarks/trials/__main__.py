"""`python -m benchmarks.trials [--short] [NAME...]`. A broken promise fails the run; timings are only shown."""

import argparse
import tempfile

from benchmarks.timing import row, start_table
from benchmarks.trials import cardinality, contention, faults, kills, overload, scale, sharing
from tests.support.postgres import LocalPostgres

BOTH = ("SQLite", "PostgreSQL")
# Each trial's databases, and its size in the short run (None: left out) and in the full one.
TRIALS = {
    kills.kills: (BOTH, 4, 200),
    faults.outage: (["PostgreSQL"], 2, 30),
    faults.rolling_restart: (BOTH, 10, 100),
    faults.full_disk: (BOTH, 24, 24),
    overload.overload: (["SQLite"], None, 600),
    overload.limits: (["SQLite"], 2, 10),
    overload.revocation: (BOTH, 2, 20),
    sharing.abandoned: (["SQLite"], 20_000, 1_000_000),
    sharing.fairness: (["SQLite"], 0.5, 5),
    contention.contending_updates: (BOTH, 100_000, 5_000_000),
    cardinality.many_categories: (["SQLite"], None, 40_000),
    scale.training_beside_serving: (["SQLite"], None, 10),
    scale.small_cache: (BOTH, 100, 1000),
    scale.many_versions: (BOTH, 1000, 10_000),
    scale.large_model: (["PostgreSQL"], 30, 2048),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true")
    parser.add_argument("--db", choices=BOTH)
    parser.add_argument("names", nargs="*", help=", ".join(trial.__name__ for trial in TRIALS))
    options = parser.parse_args()
    start_table("Trials", "Trial", "Database", "Result")
    with LocalPostgres() as postgres:
        for trial, (kinds, short, full) in TRIALS.items():
            size = short if options.short else full
            if size is None or (options.names and trial.__name__ not in options.names):
                continue
            for kind in (kind for kind in kinds if options.db in (None, kind)):
                with tempfile.TemporaryDirectory() as folder:
                    db = f"sqlite:///{folder}/vicinal.db" if kind == "SQLite" else postgres.new_database()
                    row(trial.__name__, kind, trial(db, size, postgres))


main()
