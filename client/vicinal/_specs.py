"""A version's settings, as the arguments of `train`."""

from collections.abc import Mapping
from typing import Any

from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.decisions import read_by_class, read_costs
from vicinal.wire.values import optional, read_map


def to_spec(message: api.TrainRequest, labels: Mapping[str, Any]) -> dict[str, Any]:
    """`labels` has each class by its text."""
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
        "class_weights": read_by_class(message.class_weights, labels),
        "priors": read_by_class(message.decision.priors, labels),
        "costs": read_costs(message.decision.costs, labels),
        "reject_cost": optional(message.decision, "reject_cost"),
        "calibrate": optional(message, "calibrate"),
        "validation": _validation(message),
        "group_column": optional(message, "group_column"),
        "time_column": optional(message, "time_column"),
        "seed": message.seed,
    }


def _validation(message: api.TrainRequest) -> Any:
    kind = message.WhichOneof("validation")
    if kind in ("held_out_fraction", "folds"):
        return getattr(message, kind)
    return None if message.skip_validation else "auto"


def changed(spec: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The spec with these changes, and without what only suited the settings that they replace."""
    settings = {**spec, **changes}
    if changes.get("algorithm", spec["algorithm"]) == spec["algorithm"]:
        params = {**spec["params"], **(changes.get("params") or {})}
        settings["params"] = {name: value for name, value in params.items() if value is not None}
    else:
        settings["params"] = changes.get("params")
    target = changes.get("target", spec["target"])
    is_other_column = isinstance(target, str | None) and target != spec["target"]
    if is_other_column and "task" not in changes:
        settings["task"] = None
    weights = changes.get("weights")
    if isinstance(weights, Mapping) or (isinstance(weights, str) and weights == "balanced"):
        settings["class_weights"] = changes.get("class_weights")
    return settings
