"""This package renders a version as one HTML page, which needs no network and runs no script.

`page.html` is the page's template. `plots`, `decision_regions` and `diagrams` draw its charts with Matplotlib, and
`charts` embeds each of them as SVG.
"""

from importlib.resources import files
from typing import Any

import jinja2

from vicinal._evaluations import Evaluation
from vicinal._model import Model, leaderboard_table, summarize
from vicinal._records import AliasMove
from vicinal._text import format_value
from vicinal.report import diagrams, plots
from vicinal.report.charts import report_style
from vicinal.report.decision_regions import PredictGrid, plot_decision_regions
from vicinal.report.profiles import FeatureSummary

# The most columns, classes or alias moves that the page lists.
_MAX_LISTED = 200


def render_report(
    model: Model,
    evaluation: Evaluation,
    *,
    is_on_given_rows: bool,
    profiles: list[FeatureSummary],
    region_columns: list[str] | None,
    predict: PredictGrid,
    alias_moves: list[AliasMove],
) -> str:
    """Return the page for a version.

    `is_on_given_rows` says that the evaluation is on the caller's rows, and not on those that the training held out.
    `profiles`, `region_columns` and `predict` are for the decision regions.
    """
    details = model.details
    with report_style():
        charts = [
            plots.plot_confusion(evaluation),
            plots.plot_residuals(evaluation),
            plots.plot_calibration(evaluation),
            plots.plot_training_curve(details),
            plots.plot_importances(details),
            plot_decision_regions(model, profiles, region_columns, predict),
        ]
        diagram = diagrams.plot_tree(details.get("outline")) or diagrams.plot_network(details.get("edges"))
    # The scores that are shown bring their own warning about the baseline.
    training_warnings = [warning for warning in model.warnings if warning.code != "no_better_than_baseline"]
    return _load_template().render(
        model=model,
        facts=summarize(model),
        evaluation=evaluation,
        warnings=evaluation.warnings + training_warnings,
        is_on_given_rows=is_on_given_rows,
        charts=[chart for chart in charts if chart is not None],
        diagram=diagram,
        leaderboard=leaderboard_table(model),
        profiles=profiles[:_MAX_LISTED],
        alias_moves=alias_moves[-_MAX_LISTED:],
        max_listed=_MAX_LISTED,
    )


def _load_template() -> jinja2.Template:
    """Load the page's template. Labels, names and tags are the user's own text, so all that it prints is escaped."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, finalize=_format_unless_html)
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(source)


def _format_unless_html(value: Any) -> Any:
    """Format a value that the template prints. What a macro has rendered is HTML already, and stays as it is."""
    return value if hasattr(value, "__html__") else format_value(value)
