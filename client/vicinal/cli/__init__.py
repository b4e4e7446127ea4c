"""The `vicinal` command. Heavy imports wait inside the commands, so that `--help` is quick."""

import os
import sys
from typing import Any

import typer

from vicinal import __version__
from vicinal._terminal import guard_standard_streams
from vicinal.cli import answers, demo, jobs, keys, quality, registry, serve, training
from vicinal.errors import VicinalError
from vicinal.support.imports import block_imports


def _show_version(asked: bool) -> None:
    if asked:
        print(f"vicinal {__version__}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True, help="Show the version."),
) -> None:
    """Train models from tables, keep their versions, and serve their answers."""


def _build() -> Any:
    app = typer.Typer(callback=_root, no_args_is_help=True, add_completion=False, rich_markup_mode=None)
    for command in (
        demo.demo,
        serve.serve,
        training.train,
        training.retrain,
        answers.predict,
        answers.neighbors,
        quality.explain,
        quality.evaluate,
        quality.compare,
        quality.report,
        training.add_rows,
        training.remove_rows,
        training.algorithms,
        registry.models,
        registry.show,
        registry.rules,
        registry.tag,
        registry.delete,
        registry.retention,
        registry.export,
        serve.health,
    ):
        app.command()(command)
    app.command("import")(registry.import_)
    app.command("compile")(serve.compile_)
    app.add_typer(keys.keys, name="keys")
    app.add_typer(registry.alias, name="alias")
    app.add_typer(jobs.jobs, name="jobs")
    root = typer.main.get_command(app)
    for command in root.commands.values():  # type: ignore[attr-defined]
        _read_environment(command)
    return root


def _read_environment(command: Any) -> None:
    """Every option is also a variable: --cache-mb is VICINAL_CACHE_MB."""
    for parameter in command.params:
        if parameter.param_type_name == "option":
            parameter.envvar = "VICINAL_" + parameter.opts[0].lstrip("-").replace("-", "_").upper()
    for inner in getattr(command, "commands", {}).values():
        _read_environment(inner)


def _drop_service_links() -> None:
    """Kubernetes sets NAME_PORT=tcp://... for each Service, as for one named vicinal or vicinal-metrics."""
    for name, value in list(os.environ.items()):
        if name.startswith("VICINAL_") and name.endswith("_PORT") and "://" in value:
            del os.environ[name]


def main() -> None:
    guard_standard_streams()
    _drop_service_links()
    block_imports("pandas")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        _build()(prog_name="vicinal")
    except VicinalError as error:
        sys.exit(f"Error: {error}")
