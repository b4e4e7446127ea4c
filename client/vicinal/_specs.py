"""A spec is the settings that a version was trained with, as a dict of the arguments of `train`."""

from collections.abc import Mapping
from typing import Any

from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.decisions import read_by_class, read_costs
from vicinal.wire.values import optional, read_map


def to_spec(message: api.TrainRequest, labels_by_text: Mapping[str, Any]) -> dict[str, Any]:
    """Return the spec in a request. Labels travel as text, and `labels_by_text` gives each its own type again."""
    types = {column.name: list(column.categories) or column.type for column in message.column_types}
    return {
        "target": optional(message, "target"),
        "algorithm": message.algorithm,
        "params": read_map(message.params),
        "task": message.task or None,
        "features": list(message.features) or None,
        "select_features": message.select_features,
        "column_types": types or None,
        "decimal": optional(message, "decimal"),
        "date_order": optional(message, "date_order"),
        "missing": list(message.missing),
        "id_column": optional(message, "id_column"),
        "keep": list(message.keep) or None,
        "weights": optional(message, "weight_column"),
        "class_weights": read_by_class(message.class_weights, labels_by_text),
        "priors": read_by_class(message.decision.priors, labels_by_text),
        "costs": read_costs(message.decision.costs, labels_by_text),
        "reject_cost": optional(message.decision, "reject_cost"),
        "calibrate": optional(message, "calibrate"),
        "validation": _read_validation(message),
        "group_column": optional(message, "group_column"),
        "time_column": optional(message, "time_column"),
        "seed": message.seed,
    }


def _read_validation(message: api.TrainRequest) -> Any:
    kind = message.WhichOneof("validation")
    if kind in ("held_out_fraction", "folds"):
        return getattr(message, kind)
    return None if message.skip_validation else "auto"


def are_class_weights(weights: Any) -> bool:
    """Tell whether a `weights` argument is by class ("balanced" or a dict), and not by row."""
    return isinstance(weights, Mapping) or (isinstance(weights, str) and weights == "balanced")


def apply_changes(spec: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the spec with these changes, and without the settings that only suited what the changes replace."""
    settings = {**spec, **changes}

    is_same_algorithm = settings["algorithm"] == spec["algorithm"]
    if is_same_algorithm:
        params = {**spec["params"], **(changes.get("params") or {})}
        settings["params"] = {name: value for name, value in params.items() if value is not None}
    else:
        settings["params"] = changes.get("params")

    target = settings["target"]
    is_other_target_column = isinstance(target, str | None) and target != spec["target"]
    if is_other_target_column and "task" not in changes:
        settings["task"] = None

    if are_class_weights(changes.get("weights")):
        settings["class_weights"] = changes.get("class_weights")
    return settings
