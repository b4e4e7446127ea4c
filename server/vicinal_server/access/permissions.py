"""The permissions that a key can carry, and the caller who holds a key.

Which permission each call needs stands in the table of methods, in `service/methods.py`.
"""

import fnmatch
import re
from collections.abc import Collection, Sequence

from vicinal.errors import PermissionDenied, Unauthenticated
from vicinal.wire.names import model_name_of
from vicinal_models.core.errors import quote

PREDICT = "predict"
# For the calls that can reveal training rows.
ROWS = "rows"
TRAIN = "train"
PROMOTE = "promote"
# It includes all the others.
ADMIN = "admin"
PERMISSIONS = (PREDICT, ROWS, TRAIN, PROMOTE, ADMIN)

# A call may need these in place of a permission. Every `Caller` meets both.
ANY_KEY = "any key"
NO_KEY = "no key"


class Caller:
    """The holder of one key.

    A key is *scoped* if it has `models`, which are names or patterns such as `team-*`. Otherwise it covers every model.
    """

    def __init__(self, label: str, permissions: Collection[str], models: Sequence[str] = ()) -> None:
        self.label = label
        granted = PERMISSIONS if ADMIN in permissions else permissions
        self.permissions = {NO_KEY, ANY_KEY, *granted}
        self.is_scoped = bool(models)
        self._scope = re.compile("|".join(map(fnmatch.translate, models)))
        # This can become true while the caller has streams open, which ends them.
        self.is_revoked = False

    def require(self, permission: str, action: str) -> None:
        """Raise unless the key is valid and has the permission. `action` names what needs it, for the error."""
        if self.is_revoked:
            raise Unauthenticated("The key has been revoked.")
        if permission not in self.permissions:
            raise PermissionDenied(f"{action} needs the permission {quote(permission)}, which this key lacks.")

    def covers(self, name: str) -> bool:
        """Tell whether the key is for the model with this name."""
        return self._scope.match(name) is not None

    def require_model(self, ref: str) -> None:
        """Raise unless the key is for the model that a reference names."""
        name = model_name_of(ref)
        if not self.covers(name):
            raise PermissionDenied(f"This key is not for the model {quote(name)}.")


# The caller of `Client.local`. Whoever can open the database needs no key.
OWNER = Caller("", [ADMIN])
