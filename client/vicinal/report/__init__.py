"""A version as one HTML page, which needs no network and runs no script."""

from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2

from vicinal._describing import as_text, facts_of, leaderboard_of
from vicinal._evaluations import Evaluation
from vicinal._records import Model
from vicinal.report import plots
from vicinal.report.regions import Profile, regions

if TYPE_CHECKING:
    from vicinal import Client

_MOST_LISTED = 200


def render(
    client: "Client",
    model: Model,
    quality: Evaluation,
    profiles: list[Profile],
    columns: list[str] | None,
    on_file: bool,
) -> str:
    details = model.details
    with plots.styled():
        pictures = [
            plots.confusion(quality),
            plots.residuals(quality),
            plots.calibration(quality),
            plots.curve(details),
            plots.importances(details),
            regions(client, model, profiles, columns),
        ]
        structure = plots.tree(details.get("outline")) or plots.graph(details.get("edges"))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, finalize=_shown)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.render(
        model=model,
        facts=facts_of(model),
        quality=quality,
        # The scores that are shown bring their own warning about the baseline.
        warnings=quality.warnings + [each for each in model.warnings if each.code != "no_better_than_baseline"],
        on_file=on_file,
        pictures=[picture for picture in pictures if picture],
        structure=structure,
        leaderboard=leaderboard_of(model),
        profiles=profiles[:_MOST_LISTED],
        moves=client.history(model.name)[-_MOST_LISTED:],
        most=_MOST_LISTED,
    )


def _shown(value: Any) -> Any:
    return value if hasattr(value, "__html__") else as_text(value)
