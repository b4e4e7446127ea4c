"""The `vicinal` command. Heavy imports wait inside the commands, so that `--help` is quick."""

import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from vicinal import __version__
from vicinal._terminal import escape_standard_streams
from vicinal.cli import aliases, demo, evaluation, jobs, keys, prediction, registry, serve, training
from vicinal.cli.help import CommandWithSections, GroupWithSections
from vicinal.errors import VicinalError
from vicinal.support.imports import block_imports

# The commands by name, under the headings that `vicinal --help` gives them. A `Typer` has commands of its own.
_COMMANDS: dict[str, dict[str, Callable[..., Any]]] = {
    "Getting started": {
        "demo": demo.demo,
        "algorithms": training.algorithms,
    },
    "Training": {
        "train": training.train,
        "retrain": training.retrain,
        "add-rows": training.add_rows,
        "remove-rows": training.remove_rows,
        "jobs": jobs.app,
    },
    "Predicting": {
        "predict": prediction.predict,
        "neighbors": prediction.neighbors,
        "explain": prediction.explain,
    },
    "Evaluating": {
        "evaluate": evaluation.evaluate,
        "compare": evaluation.compare,
        "report": evaluation.report,
    },
    "Managing versions": {
        "models": registry.models,
        "show": registry.show,
        "rules": registry.rules,
        "tag": registry.tag,
        "delete": registry.delete,
        "retention": registry.retention,
        "export": registry.export,
        "import": registry.import_,
        "alias": aliases.app,
    },
    "Running a server": {
        "serve": serve.serve,
        "health": serve.health,
        "compile": serve.compile_,
        "keys": keys.app,
    },
}


def main() -> None:
    """Run the command line. An error of Vicinal's own is printed as one line, with no traceback."""
    escape_standard_streams()
    _drop_service_links()
    block_imports("pandas")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        build_command()(prog_name="vicinal")
    except VicinalError as error:
        sys.exit(f"Error: {error}")


def build_command() -> Any:
    """Build the root command, which has all the others."""
    app = typer.Typer(
        callback=_root, cls=GroupWithSections, no_args_is_help=True, add_completion=False, rich_markup_mode=None
    )
    for heading, commands in _COMMANDS.items():
        for name, command in commands.items():
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, cls=GroupWithSections, rich_help_panel=heading)
            else:
                app.command(name, cls=CommandWithSections, rich_help_panel=heading)(command)
    root: Any = typer.main.get_command(app)
    for command in root.commands.values():
        _add_environment_variables(command)
    return root


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"vicinal {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Train models from tables, keep their versions, and serve their predictions.

    To see it at work, run `vicinal demo`. Most commands need a server, which `vicinal serve` starts, or else a folder
    to keep the models in, given as --local FOLDER. `vicinal COMMAND --help` lists a command's options.
    """


def _add_environment_variables(command: Any) -> None:
    """Let each option of a command and its subcommands be set by a variable: --cache-mb by VICINAL_CACHE_MB."""
    for parameter in command.params:
        if parameter.param_type_name == "option":
            parameter.envvar = "VICINAL_" + parameter.opts[0].lstrip("-").replace("-", "_").upper()
    for subcommand in getattr(command, "commands", {}).values():
        _add_environment_variables(subcommand)


def _drop_service_links() -> None:
    """Remove the variables that Kubernetes sets for a Service, which would be taken for options.

    It sets NAME_PORT=tcp://... for each Service, such as one that is named vicinal or vicinal-metrics.
    """
    for name, value in list(os.environ.items()):
        if name.startswith("VICINAL_") and name.endswith("_PORT") and "://" in value:
            del os.environ[name]
