"""`vicinal predict` and `vicinal neighbors`, which print CSV."""

import sys
from typing import Annotated, Any

from typer import Option

import vicinal
from vicinal.cli.connection import connected
from vicinal.cli.options import Costs, File, Json, Priors, Ref, RejectCost, decision
from vicinal.cli.output import print_json, print_warnings

_FORMULA = r"^([=@\t\r]|[+-].)"
_SIGNED_NUMBER = r"^[+-][0-9]*\.?[0-9]+$"


@connected
def predict(
    client: "vicinal.Client",
    ref: Ref,
    file: File,
    probabilities: Annotated[bool, Option("--probabilities", help="Add each class's probability.")] = False,
    priors: Priors = None,
    costs: Costs = None,
    reject_cost: RejectCost = None,
    interval: Annotated[float | None, Option(help="Such as 0.9: add a regression's lower and upper bounds.")] = None,
    likelihoods: Annotated[bool, Option("--likelihoods", help="Add log likelihoods and the evidence.")] = False,
    as_json: Json = False,
) -> None:
    """Predict each row of a file, as CSV."""
    options = decision(priors, costs, reject_cost)
    answer = client.predict(
        ref, file, probabilities=probabilities, interval=interval, likelihoods=likelihoods, **options
    )
    print_warnings(answer.warnings)
    print_json(answer) if as_json else _print_csv(answer.columns())


@connected
def neighbors(
    client: "vicinal.Client",
    ref: Ref,
    file: File,
    k: Annotated[int | None, Option("--k", "-k", help="How many. [default: the model's own]")] = None,
    radius: Annotated[float | None, Option(help="Only rows this near; then at most k, by default 1,000.")] = None,
    rows: Annotated[bool, Option("--rows", help="Add the stored rows' own columns.")] = False,
    as_json: Json = False,
) -> None:
    """List the stored rows nearest to each row of a file, as CSV."""
    found = client.neighbors(ref, file, k=k, radius=radius, rows=rows)
    print_warnings(found.warnings)
    if as_json:
        fields = ("ids", "distances", "targets", "rows", "truncated", "version", "warnings")
        print_json({name: getattr(found, name) for name in fields})
    else:
        _print_csv(found.columns())


def _print_csv(columns: dict[str, Any]) -> None:
    import csv

    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    def as_text(array: pa.Array) -> pa.Array:
        """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
        runs = pc.and_not(pc.match_substring_regex(array, _FORMULA), pc.match_substring_regex(array, _SIGNED_NUMBER))
        return pc.if_else(runs, pc.binary_join_element_wise("'", array, ""), array)

    arrays, quoting = [pa.array(values) for values in columns.values()], "none"
    for place, array in enumerate(arrays):
        if pa.types.is_string(array.type):
            arrays[place] = as_text(array)
            if pc.any(pc.match_substring_regex(array, '[",\r\n]')).as_py():
                quoting = "needed"
    csv.writer(sys.stdout, lineterminator="\n").writerow(as_text(pa.array(list(columns))).to_pylist())
    sys.stdout.flush()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting, batch_size=16384)
    pyarrow.csv.write_csv(pa.table(arrays, list(columns)), sys.stdout.buffer, options)
