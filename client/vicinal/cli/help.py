"""This module lists options and commands under headings in `--help`, by their `rich_help_panel`.

Typer itself draws those panels only with Rich. That takes longer to import than all the rest of `--help`, and its
colours would be escaped on their way to the terminal. So these classes write the same groups as plain text.
"""

import copy
from typing import Any

from typer.core import TyperCommand, TyperGroup

# The heading of the options that are in no other group, such as --help.
_OTHER_OPTIONS = "Other options"
# The formatter indents each entry, and leaves a space between a command's name and its summary.
_MARGIN_COLUMNS = 6


class CommandWithSections(TyperCommand):
    """A command whose help has a section for each group of options."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_parameters(self, ctx, formatter)
        _write_note_on_variables(self, formatter)


class GroupWithSections(TyperGroup):
    """A group of commands whose help has a section for each group of options, and for each group of commands."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_parameters(self, ctx, formatter)
        summary_width = formatter.width - _MARGIN_COLUMNS - max(map(len, self.commands))
        sections: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            heading = _heading_of(command) or "Commands"
            sections.setdefault(heading, []).append((name, command.get_short_help_str(summary_width)))
        _write_sections(sections, formatter)
        _write_note_on_variables(self, formatter)


def _write_parameters(command: Any, context: Any, formatter: Any) -> None:
    """Write the arguments, then each group of options in the order of its first option, then all other options."""
    arguments = []
    sections: dict[str, list[tuple[str, str]]] = {}
    other_options = []
    for parameter in command.get_params(context):
        entry = _help_entry(parameter, context)
        heading = _heading_of(parameter)
        if entry is None:
            continue
        if parameter.param_type_name == "argument":
            arguments.append(entry)
        elif heading:
            sections.setdefault(heading, []).append(entry)
        else:
            other_options.append(entry)
    other_heading = _OTHER_OPTIONS if sections else "Options"
    _write_sections({"Arguments": arguments, **sections, other_heading: other_options}, formatter)


def _help_entry(parameter: Any, context: Any) -> tuple[str, str] | None:
    """Return a parameter's label and description, or None if it is hidden."""
    # One note stands for all the environment variables. Only a copy hides its own, since errors should still name it.
    parameter = copy.copy(parameter)
    parameter.show_envvar = False
    entry = parameter.get_help_record(context)
    if entry is None or parameter.param_type_name != "argument":
        return entry
    # Typer's label for an argument has its Python type, which tells a user nothing.
    _, description = entry
    return parameter.metavar or parameter.name, description


def _write_note_on_variables(command: Any, formatter: Any) -> None:
    """Say how environment variables set the command's options, with its first option as the example."""
    options = [parameter for parameter in command.params if parameter.envvar]
    if options:
        example = options[0]
        formatter.write_paragraph()
        formatter.write_text(
            f"Each option can also be set by an environment variable, such as {example.envvar} for {example.opts[0]}."
        )


def _heading_of(item: Any) -> str | None:
    # Where no panel is set, Typer may leave a placeholder object in place of None.
    panel = getattr(item, "rich_help_panel", None)
    return panel if isinstance(panel, str) else None


def _write_sections(sections: dict[str, list[tuple[str, str]]], formatter: Any) -> None:
    for heading, entries in sections.items():
        if entries:
            with formatter.section(heading):
                formatter.write_dl(entries)
