"""`vicinal predict` and `vicinal neighbors`, which print CSV."""

import sys
from typing import Annotated, Any

from typer import Option

from vicinal.cli.options import File, Json, Local, Ref, Server, connect
from vicinal.cli.output import print_json, print_warnings

_FORMULA = r"^([=@\t\r]|[+-].)"
_SIGNED_NUMBER = r"^[+-][0-9]*\.?[0-9]+$"


def predict(
    ref: Ref,
    file: File,
    probabilities: Annotated[bool, Option("--probabilities", help="Add each class's probability.")] = False,
    server: Server = None,
    local: Local = None,
    as_json: Json = False,
) -> None:
    """Predict each row of a file, as CSV."""
    with connect(server, local) as client:
        answer = client.predict(ref, file, probabilities=probabilities)
    print_warnings(answer.warnings)
    print_json(answer) if as_json else _print_csv(answer.columns())


def neighbors(
    ref: Ref,
    file: File,
    k: Annotated[int | None, Option("--k", "-k", help="How many. [default: the model's own]")] = None,
    server: Server = None,
    local: Local = None,
    as_json: Json = False,
) -> None:
    """List the stored rows nearest to each row of a file, as CSV."""
    with connect(server, local) as client:
        found = client.neighbors(ref, file, k=k)
    print_warnings(found.warnings)
    if as_json:
        print_json({name: getattr(found, name) for name in ("ids", "distances", "targets", "version", "warnings")})
    else:
        _print_csv(found.columns())


def _print_csv(columns: dict[str, Any]) -> None:
    import csv

    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    arrays, quoting = [], "none"
    for values in columns.values():
        array = pa.array(values)
        if pa.types.is_string(array.type):
            # A leading apostrophe keeps a spreadsheet from running the text as a formula.
            runs = pc.and_not(
                pc.match_substring_regex(array, _FORMULA), pc.match_substring_regex(array, _SIGNED_NUMBER)
            )
            array = pc.if_else(runs, pc.binary_join_element_wise("'", array, ""), array)
            if pc.any(pc.match_substring_regex(array, '[",\r\n]')).as_py():
                quoting = "needed"
        arrays.append(array)
    csv.writer(sys.stdout, lineterminator="\n").writerow(columns)
    sys.stdout.flush()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting, batch_size=16384)
    pyarrow.csv.write_csv(pa.table(arrays, list(columns)), sys.stdout.buffer, options)
