"""`vicinal jobs`."""

from typing import Annotated

import typer
from typer import Argument, Option

import vicinal
from vicinal.cli.connection import connected
from vicinal.cli.options import Json
from vicinal.cli.output import print_json, print_model, print_table

Id = Annotated[str, Argument(help="The job's id.")]

jobs = typer.Typer(rich_markup_mode=None)


@jobs.callback(invoke_without_command=True)
@connected
def list_jobs(
    client: "vicinal.Client",
    context: typer.Context,
    name: Annotated[str | None, Option(help="Only this model's.")] = None,
    state: Annotated[str | None, Option(help="queued, running, succeeded, failed or cancelled.")] = None,
    as_json: Json = False,
) -> None:
    """List the last week's jobs, or watch or cancel one."""
    if context.invoked_subcommand:
        # Options given before the subcommand hold for it too.
        given = {key: value for key, value in context.params.items() if value and key not in ("name", "state")}
        context.default_map = {context.invoked_subcommand: given}
        return
    found = list(client.list_jobs(name, state=state))
    if as_json:
        print_json(found)
        return
    print_table(
        ("id", "model", "state", "progress", "created", "outcome"),
        [
            (
                job.id,
                job.name,
                job.state,
                f"{job.progress:.0%}",
                job.created,
                job.error or (job.version and f"version {job.version}"),
            )
            for job in found
        ],
    )


@jobs.command()
@connected
def watch(client: "vicinal.Client", id: Id, as_json: Json = False) -> None:
    """Wait for a job, and describe its model."""
    print_model(client.get_job(id).wait(), as_json)


@jobs.command()
@connected
def cancel(client: "vicinal.Client", id: Id, as_json: Json = False) -> None:
    """Stop a job."""
    job = client.get_job(id).cancel()
    print_json(job) if as_json else print(f"Job {job.id}: {job.state}")
