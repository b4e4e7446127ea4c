"""This module chooses the versions for one page of a listing, by keyset pagination on (name, version)."""

from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from vicinal_server.core.refs import Ref
from vicinal_server.registry.tables import SqlCondition, tags, version_key, versions

# A page ends early once its manifests would exceed this size, but it always holds at least one version.
_MAX_PAGE_BYTES = 2 * 2**20


class PageKeys(NamedTuple):
    """These are the (name, version) keys of one page, in order."""

    keys: list[tuple[str, int]]
    # The next page starts after this version. It is None on the last page.
    cursor: Ref | None


def select_page(
    connection: Connection, equal: Mapping[str, str], tagged: Mapping[str, str], after: Ref | None, size: int
) -> PageKeys:
    """Choose up to `size` versions, without reading their manifests. `versions.page` explains the arguments."""
    query = sa.select(versions.c.name, versions.c.version, sa.func.length(versions.c.manifest))
    query = query.where(*_conditions(equal, tagged, after)).order_by(versions.c.name, versions.c.version)
    # The extra row shows whether another page follows.
    candidates = connection.execute(query.limit(size + 1)).all()

    keys: list[tuple[str, int]] = []
    page_bytes = 0
    for name, version, manifest_bytes in candidates[:size]:
        page_bytes += manifest_bytes
        if keys and page_bytes > _MAX_PAGE_BYTES:
            break
        keys.append((name, version))
    has_more = len(candidates) > len(keys)
    return PageKeys(keys, Ref(*keys[-1]) if has_more else None)


def _conditions(equal: Mapping[str, str], tagged: Mapping[str, str], after: Ref | None) -> list[SqlCondition]:
    conditions = [versions.c[column] == value for column, value in equal.items() if value]
    for key, value in tagged.items():
        with_tag = sa.select(tags.c.name, tags.c.version).where(tags.c.key == key, tags.c.value == value)
        conditions.append(version_key(versions).in_(with_tag))
    if after is None:
        return conditions
    if equal.get("name") == after.name:
        conditions.append(versions.c.version > after.version)
    else:
        conditions.append(version_key(versions) > (after.name, after.version))
    return conditions
