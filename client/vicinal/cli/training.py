"""The commands that make new versions, and `vicinal algorithms`."""

from functools import partial
from typing import Annotated

from typer import Argument, Option

import vicinal
from vicinal.cli.connection import Client, with_client
from vicinal.cli.options import (
    CostsOption,
    JsonOption,
    NameArgument,
    PriorsOption,
    RefArgument,
    RejectCostOption,
    decision_option,
    output_option,
    with_file,
)
from vicinal.cli.output import print_json, print_model, print_result
from vicinal.cli.parsing import (
    parse_by_class,
    parse_column_types,
    parse_decision,
    parse_names,
    parse_pairs,
    parse_params,
    parse_value,
)
from vicinal.errors import InvalidArgument

_target_option = partial(Option, rich_help_panel="Target")
_algorithm_option = partial(Option, rich_help_panel="Algorithm")
_column_option = partial(Option, rich_help_panel="Columns")
_weight_option = partial(Option, rich_help_panel="Weights")
_validation_option = partial(Option, rich_help_panel="Validation")
_registering_option = partial(Option, rich_help_panel="Registering")
_row_option = partial(Option, rich_help_panel="Rows")

GroupColumnOption = Annotated[
    str | None,
    _validation_option(
        metavar="COLUMN", help="Keep the rows that share a value of this column on the same side of every split."
    ),
]
TimeColumnOption = Annotated[
    str | None,
    _validation_option(
        metavar="COLUMN", help="Train on earlier rows and validate on later ones, in the order of this column."
    ),
]
NewAliasOption = Annotated[str | None, _registering_option(metavar="ALIAS", help="Move this alias to the new version.")]
TagsOption = Annotated[
    list[str] | None,
    _registering_option("--tag", metavar="KEY=VALUE", help="Give the new version a tag. Repeat the option for more."),
]


@with_client
@with_file
def train(
    client: Client,
    name: NameArgument,
    file: vicinal.File,
    target: Annotated[
        str | None,
        _target_option(metavar="COLUMN", help="The column to predict: its name, first, last, or its index from 0."),
    ] = None,
    lookup: Annotated[
        bool, _target_option("--lookup", help="Train with no target, for a model that only finds neighbours.")
    ] = False,
    task: Annotated[
        str | None,
        _target_option(
            metavar="TASK", help="The task: classification or regression. [default: by the target's values]"
        ),
    ] = None,
    algorithm: Annotated[
        str,
        _algorithm_option(metavar="NAME", help="The algorithm, or auto to pick one. `vicinal algorithms` lists them."),
    ] = "knn",
    param: Annotated[
        list[str] | None,
        _algorithm_option(
            metavar="NAME=VALUE",
            help="Set a parameter, such as k=5, or k=1,3,5 to try each value. Repeat the option for more.",
        ),
    ] = None,
    seed: Annotated[int, _algorithm_option(metavar="N", help="The seed for all random choices.")] = 0,
    features: Annotated[
        list[str] | None,
        _column_option(
            metavar="A,B,C",
            help="The columns to learn from. Quote a name that has a comma, as in CSV. "
            "[default: all but the target, ids and empty columns]",
        ),
    ] = None,
    select_features: Annotated[
        bool, _column_option("--select-features", help="Use only the features that help in cross-validation.")
    ] = False,
    keep: Annotated[
        list[str] | None,
        _column_option(
            metavar="A,B,C", help="Store these columns to return with neighbours, but do not learn from them."
        ),
    ] = None,
    column_type: Annotated[
        list[str] | None,
        _column_option(
            metavar="COLUMN=TYPE",
            help="Set a column's type: numeric, boolean, categorical, timestamp, or an order such as low<medium<high.",
        ),
    ] = None,
    id_column: Annotated[str | None, _column_option(metavar="COLUMN", help="The column that identifies rows.")] = None,
    weights: Annotated[
        str | None, _weight_option(metavar="COLUMN", help="The column that has each row's weight.")
    ] = None,
    class_weights: Annotated[
        str | None,
        _weight_option(
            metavar="LABEL=WEIGHT,...",
            help="The weight of each class. Give balanced to make all classes count equally.",
        ),
    ] = None,
    priors: PriorsOption = None,
    costs: CostsOption = None,
    reject_cost: RejectCostOption = None,
    calibrate: Annotated[
        bool | None,
        decision_option(
            help="Calibrate the probabilities on held-out rows. [default: if the algorithm gives only scores]"
        ),
    ] = None,
    validation: Annotated[
        str,
        _validation_option(
            metavar="METHOD",
            help="How to measure quality: auto, none, a fraction to hold out, or a number of cross-validation folds.",
        ),
    ] = "auto",
    group_column: GroupColumnOption = None,
    time_column: TimeColumnOption = None,
    alias: NewAliasOption = None,
    tags: TagsOption = None,
    detach: Annotated[bool, output_option("--detach", help="Print the job's id, and do not wait for it.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Train a new version of a model from a file.

    For example: vicinal train birds penguins.csv --target species
    """
    has_both = lookup and target is not None
    # Other algorithms may cluster, which needs neither.
    lacks_both = not lookup and target is None and algorithm == "knn"
    if has_both or lacks_both:
        raise InvalidArgument("Give either --target COLUMN or, for a model that only finds neighbours, --lookup.")
    if detach and client._is_local:
        raise InvalidArgument("--detach needs a server: with --local, nothing would be left to run the job.")
    options = {
        "algorithm": algorithm,
        "column_types": parse_column_types(column_type),
        "params": parse_params(param),
        "task": task,
        "features": parse_names(features),
        "select_features": select_features,
        "keep": parse_names(keep),
        "id_column": id_column,
        "validation": None if validation.lower() == "none" else parse_value(validation),
        "weights": weights,
        "class_weights": parse_by_class(class_weights, "--class-weights"),
        **parse_decision(priors, costs, reject_cost),
        "calibrate": calibrate,
        "group_column": group_column,
        "time_column": time_column,
        "seed": seed,
        "alias": alias,
        "tags": parse_pairs(tags, "--tag"),
    }
    if detach:
        job = client.start_training(name, file, target, **options)
        print_result(job, job.id, as_json)
    else:
        print_model(client.train(name, file, target, **options), as_json)


@with_client
@with_file
def retrain(
    client: Client,
    ref: RefArgument,
    file: vicinal.File,
    algorithm: Annotated[
        str | None, _algorithm_option(metavar="NAME", help="Use another algorithm, with its default parameters.")
    ] = None,
    param: Annotated[
        list[str] | None,
        _algorithm_option(metavar="NAME=VALUE", help="Change one parameter. Repeat the option for more."),
    ] = None,
    seed: Annotated[int | None, _algorithm_option(metavar="N", help="Use another seed for all random choices.")] = None,
    priors: PriorsOption = None,
    costs: CostsOption = None,
    reject_cost: RejectCostOption = None,
    group_column: GroupColumnOption = None,
    time_column: TimeColumnOption = None,
    alias: NewAliasOption = None,
    tags: TagsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a new version with the settings of an earlier one.

    It learns from the file, and each option that is given takes the place of that setting.
    """
    options = {
        "algorithm": algorithm,
        "params": parse_params(param),
        **parse_decision(priors, costs, reject_cost),
        "group_column": group_column,
        "time_column": time_column,
        "seed": seed,
        "alias": alias,
        "tags": parse_pairs(tags, "--tag"),
    }
    changes = {name: value for name, value in options.items() if value is not None}
    print_model(client.retrain(ref, file, **changes), as_json)


@with_client
@with_file
def add_rows(
    client: Client,
    ref: RefArgument,
    file: vicinal.File,
    target: Annotated[
        str | None,
        _row_option(metavar="COLUMN", help="The column that has the rows' targets. [default: the model's own target]"),
    ] = None,
    replace: Annotated[
        bool, _row_option("--replace", help="Let a row whose id is already stored take the stored row's place.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Make a new version with a file's rows added."""
    print_model(client.add_rows(ref, file, target, replace=replace), as_json)


@with_client
def remove_rows(
    client: Client,
    ref: RefArgument,
    ids: Annotated[list[str], Argument(help="The ids of the rows to remove.")],
    as_json: JsonOption = False,
) -> None:
    """Make a new version without some rows."""
    print_model(client.remove_rows(ref, ids), as_json)


@with_client
def algorithms(client: Client, as_json: JsonOption = False) -> None:
    """List the algorithms and their parameters."""
    catalogue = client.list_algorithms()
    if as_json:
        print_json(catalogue)
        return
    for algorithm in catalogue:
        print(f"{algorithm.name} ({', '.join(algorithm.tasks)}): {algorithm.summary}\n")
        if algorithm.unavailable:
            print(f"  Unavailable: {algorithm.unavailable}\n")
        for parameter in algorithm.params.values():
            default = "" if parameter.default is None else f" = {parameter.default}"
            print(f"  {parameter.name}{default}  ({parameter.accepts})\n      {parameter.description}")
        print()
