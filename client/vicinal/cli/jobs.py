"""`vicinal jobs` lists, watches and cancels trainings."""

from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

import vicinal
from vicinal.cli.connection import Client, with_client
from vicinal.cli.help import CommandWithSections
from vicinal.cli.options import JsonOption
from vicinal.cli.output import print_json, print_model, print_result, print_table

JobIdArgument = Annotated[str, Argument(help="The job's id.")]

_filter_option = partial(Option, rich_help_panel="Filters")

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
@with_client
def list_jobs(
    client: Client,
    context: typer.Context,
    name: Annotated[str | None, _filter_option(metavar="MODEL", help="List only the jobs of this model.")] = None,
    state: Annotated[
        str | None,
        _filter_option(
            metavar="STATE", help="List only the jobs in this state: queued, running, succeeded, failed or cancelled."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the last week's jobs, or watch or cancel one."""
    if context.invoked_subcommand:
        # Options that are given before the subcommand hold for it too.
        given = {key: value for key, value in context.params.items() if value and key not in ("name", "state")}
        context.default_map = {context.invoked_subcommand: given}
        return
    jobs = client.list_jobs(name, state=state)
    if as_json:
        print_json(jobs)
        return
    rows = [(job.id, job.name, job.state, f"{job.progress:.0%}", job.created, _outcome(job)) for job in jobs]
    print_table(("id", "model", "state", "progress", "created", "outcome"), rows)


@app.command(cls=CommandWithSections)
@with_client
def watch(client: Client, id: JobIdArgument, as_json: JsonOption = False) -> None:
    """Wait for a job, and describe its model."""
    print_model(client.get_job(id).wait(), as_json)


@app.command(cls=CommandWithSections)
@with_client
def cancel(client: Client, id: JobIdArgument, as_json: JsonOption = False) -> None:
    """Stop a job."""
    job = client.get_job(id).cancel()
    print_result(job, f"Job {job.id}: {job.state}", as_json)


def _outcome(job: vicinal.Job) -> str:
    if job.error:
        return str(job.error)
    return f"version {job.version}" if job.version else ""
