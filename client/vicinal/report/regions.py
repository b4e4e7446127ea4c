"""What a model answers over two of its columns, with the others at their usual values."""

from typing import TYPE_CHECKING, Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.patches import Patch

from vicinal._records import Model
from vicinal.errors import InvalidArgument
from vicinal.report.plots import Picture, finished, new_axes, short
from vicinal.wire.values import read_value

if TYPE_CHECKING:
    from vicinal import Client

_STEPS, _MOST_CATEGORIES, _MOST_IN_LEGEND = 70, 12, 10


class Profile(NamedTuple):
    name: str
    low: Any
    usual: Any
    high: Any
    strength: float

    @classmethod
    def of(cls, message: Any) -> "Profile":
        return cls._make([message.name, *map(read_value, (message.low, message.usual, message.high)), message.strength])


def _axis(model: Model, profile: Profile) -> list[Any]:
    column = model.schema[profile.name]
    if column.type == "numeric" and profile.low != profile.high:
        return np.linspace(profile.low, profile.high, _STEPS if len(model.schema) < 1000 else 20).tolist()
    return [False, True] if column.type == "boolean" else column.categories[:_MOST_CATEGORIES]


def regions(client: "Client", model: Model, profiles: list[Profile], columns: list[str] | None) -> Picture | None:
    weights = model.details.get("importances", {})
    able = [profile for profile in profiles if len(_axis(model, profile)) > 1]
    able.sort(key=lambda profile: -weights.get(profile.name, profile.strength))
    chosen = sorted(able, key=lambda profile: len(model.schema[profile.name].categories) > _MOST_CATEGORIES)[:2]
    if columns is not None:
        chosen = [profile for name in columns for profile in able if profile.name.casefold() == name.casefold()]
        if len(set(chosen)) != 2:
            raise InvalidArgument(f"`columns` must name two of: {', '.join(profile.name for profile in able[:30])}.")
    if len(chosen) < 2 or model.task == "lookup":
        return None
    across, up = (_axis(model, profile) for profile in chosen)
    grid = {profile.name: [profile.usual] * (len(across) * len(up)) for profile in profiles}
    grid |= {chosen[0].name: across * len(up), chosen[1].name: [value for value in up for _ in across]}
    answers, axes = client.predict(model, grid).values, new_axes()
    are_numbers = [isinstance(each[0], float) for each in (across, up)]
    ticks = [each if is_number else range(len(each)) for each, is_number in zip((across, up), are_numbers, strict=True)]
    if model.task == "regression":
        mesh = axes.pcolormesh(*ticks, answers.reshape(len(up), -1), rasterized=True)
        axes.figure.colorbar(mesh, label=short(model.target))
    else:
        codes = {label: code for code, label in enumerate(dict.fromkeys(answers.tolist()))}
        palette = np.array(
            [matplotlib.colormaps["Set3" if len(codes) > 8 else "Set2"](code % 12) for code in codes.values()]
        )
        axes.pcolormesh(
            *ticks, palette[[codes[label] for label in answers.tolist()]].reshape(len(up), -1, 4), rasterized=True
        )
        labels = ["declined" if label is None else short(label) for label in codes][:_MOST_IN_LEGEND]
        axes.legend([Patch(color=colour) for colour in palette[: len(labels)]], labels, fontsize=8, framealpha=0.9)
    for axis, profile, values, is_number in zip(
        (axes.xaxis, axes.yaxis), chosen, (across, up), are_numbers, strict=True
    ):
        axis.set_label_text(short(profile.name, 40))
        if not is_number:
            axis.set_ticks(
                range(len(values)), [short(value, 14) for value in values], rotation=30 * (axis is axes.xaxis)
            )
    return finished(axes, "Decision regions", "The answer over two columns, with the others at their usual values.")
