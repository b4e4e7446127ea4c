"""This module finds the differences between two versions that would break the callers of an alias."""

from vicinal_models.core.errors import quote, quote_all
from vicinal_models.storage.record import Record

# This many columns are listed for each kind of change.
_MAX_LISTED = 5
# These fields of a column's format decide which value a text stands for.
_FORMAT_FIELDS = ("decimal", "date_order", "unit")


def breaking_changes(old: Record, new: Record) -> list[str]:
    """Describe each breaking change from `old` to `new`, as a clause for an error message."""
    return [
        *_output_changes(old, new),
        *_column_list_changes(old, new),
        *_column_type_changes(old, new)[:_MAX_LISTED],
        *_format_changes(old, new)[:_MAX_LISTED],
        *_policy_changes(old, new),
    ]


def _output_changes(old: Record, new: Record) -> list[str]:
    if old.task != new.task:
        return [f"the task changes from {old.task} to {new.task}"]
    if old.classes and type(old.classes[0]) is not type(new.classes[0]):
        return [f"labels change their type, from {quote(old.classes[0])} to {quote(new.classes[0])}"]
    return []


def _column_list_changes(old: Record, new: Record) -> list[str]:
    old_names = _column_types(old).keys()
    new_names = _column_types(new).keys()
    added = [column.name for column in new.columns if column.name.casefold() not in old_names]
    if added:
        return [f"it newly requires {quote_all(added)}"]
    # With fewer columns, rows without names are refused for their width, and so cannot be misread.
    if len(old_names) == len(new_names) and list(old_names) != list(new_names):
        return [f"its columns come in another order, {quote_all(new_names)}, so unnamed ones would be misread"]
    return []


def _column_type_changes(old: Record, new: Record) -> list[str]:
    old_types = _column_types(old)
    return [
        f"column {quote(name)} changes from {old_types[name]} to {new_type}"
        for name, new_type in _column_types(new).items()
        if name in old_types and old_types[name] != new_type
    ]


def _column_types(record: Record) -> dict[str, str]:
    """Return each column's type by its name. Callers may write a name in any case."""
    return {column.name.casefold(): column.kind for column in record.columns}


def _format_changes(old: Record, new: Record) -> list[str]:
    """Describe the columns in which the same text would be read as another value."""
    old_formats = {column.name.casefold(): column.format for column in old.columns}
    changes = []
    for column in new.columns:
        old_format = old_formats.get(column.name.casefold())
        if old_format is None or column.format is None:
            continue
        for field in _FORMAT_FIELDS:
            before = getattr(old_format, field)
            after = getattr(column.format, field)
            if before and after and before != after:
                changes.append(f"the `{field}` of column {quote(column.name)} changes from {before!r} to {after!r}")
    return changes


def _policy_changes(old: Record, new: Record) -> list[str]:
    """Describe the parts of the stored decision policy that the new version lacks."""
    dropped = [f"`{field}`" for field, value in old.policy if value is not None and getattr(new.policy, field) is None]
    if dropped and old.task == new.task:
        return [f"it decides without the stored {' and '.join(dropped)}, which `retrain` keeps"]
    return []
