"""The arguments and options that several commands have, and the decorator that gives a command a whole set of them."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Annotated, Any

from typer import Argument, Option

from vicinal.files.options import File

Command = Callable[..., None]

# Each of these makes an option that `--help` lists under that heading.
decision_option = partial(Option, rich_help_panel="Priors and costs")
output_option = partial(Option, rich_help_panel="Output")
_file_option = partial(Option, rich_help_panel="Reading the file")

RefArgument = Annotated[str, Argument(help="The model or version, such as churn, churn:3 or churn@production.")]
NameArgument = Annotated[str, Argument(help="The model's name.")]
JsonOption = Annotated[bool, output_option("--json", help="Print the result as JSON.")]
PriorsOption = Annotated[
    str | None,
    decision_option(
        metavar="LABEL=PRIOR,...",
        help="How common each class is where the model is used, such as bad=1,good=9. Give uniform for equal priors, "
        "or training for those of the training data.",
    ),
]
CostsOption = Annotated[
    list[str] | None,
    decision_option(
        "--cost",
        metavar="TRUE:DECIDED=COST",
        help="The cost of predicting DECIDED for a row whose class is TRUE, such as bad:good=5. Other errors cost 1. "
        "Repeat the option for more, or give JSON.",
    ),
]
RejectCostOption = Annotated[
    float | None,
    decision_option(
        metavar="COST",
        help="Leave a row unclassified (the reject option) if every class has a higher expected cost than this.",
    ),
]


def with_options_of(
    factory: Callable[..., Any], name: str, *, is_optional: bool = False
) -> Callable[[Command], Command]:
    """Return a decorator that gives a command the parameters of `factory` in place of its parameter `name`.

    The command then gets, as `name`, what `factory` makes of them. If that can be closed, it is closed afterwards.
    With `is_optional`, the factory's own argument `name` may be left out, and is then empty.
    """
    shared_parameters = dict(inspect.signature(factory).parameters)
    if is_optional:
        shared_parameters[name] = shared_parameters[name].replace(default="")

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**options: Any) -> None:
            factory_options = {key: options.pop(key) for key in shared_parameters}
            value = factory(**factory_options)
            try:
                command(**{name: value}, **options)
            finally:
                if hasattr(value, "close"):
                    value.close()

        # Typer finds a command's options in its signature.
        own_parameters = [parameter for key, parameter in inspect.signature(command).parameters.items() if key != name]
        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for parameter in (*own_parameters, *shared_parameters.values())
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _build_file(
    file: Annotated[
        str,
        Argument(
            help="The table: CSV or similar text, xlsx, Parquet, JSON Lines, ARFF or libsvm. Give - for standard input."
        ),
    ],
    header: Annotated[
        bool | None, _file_option(help="Say whether the first row has the columns' names. [default: detected]")
    ] = None,
    separator: Annotated[
        str | None,
        _file_option(
            metavar="CHARACTER", help="What separates the cells: one character, tab or spaces. [default: detected]"
        ),
    ] = None,
    encoding: Annotated[
        str | None, _file_option(metavar="NAME", help="The text's encoding, such as cp1252 or utf-16. [default: utf-8]")
    ] = None,
    decimal: Annotated[
        str | None, _file_option(metavar=".|,", help="The decimal mark, if the numbers do not show it.")
    ] = None,
    date_order: Annotated[
        str | None,
        _file_option(metavar="dmy|mdy|ymd", help="The order of day, month and year, if the dates do not show it."),
    ] = None,
    sheet: Annotated[
        str | None, _file_option(metavar="NAME", help="The sheet to read, in a spreadsheet that has several.")
    ] = None,
    missing: Annotated[
        list[str] | None,
        _file_option(
            metavar="VALUE", help="A value that stands for a missing value, such as -999. Repeat the option for more."
        ),
    ] = None,
    quoting: Annotated[
        bool | None, _file_option(help="Say whether quotation marks enclose cells, or are part of their text.")
    ] = None,
    first_index: Annotated[
        int | None, _file_option(metavar="0|1", help="The index of the first feature in a libsvm file.")
    ] = None,
) -> File | None:
    if not file:
        return None
    return File(
        file,
        header=header,
        separator=separator,
        encoding=encoding,
        decimal=decimal,
        date_order=date_order,
        sheet=sheet,
        missing=missing or (),
        quoting=quoting,
        first_index=first_index,
    )


with_file = with_options_of(_build_file, "file")
with_optional_file = with_options_of(_build_file, "file", is_optional=True)
