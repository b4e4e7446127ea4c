"""What each call needs, by what it reveals or changes."""

import re
from collections.abc import Collection, Sequence
from fnmatch import translate
from typing import Any

from vicinal.errors import PermissionDenied, Unauthenticated
from vicinal.wire.names import name_of
from vicinal_models.core.errors import quote

PERMISSIONS = ("predict", "rows", "train", "promote", "admin")
ANY_KEY = ""

_CALLS = {
    ANY_KEY: "ListModels GetModel History ListAlgorithms ServerMetadata ModelMetadata ModelReady ServerReflectionInfo",
    "predict": "Predict PredictStream ModelInfer",
    "rows": "Neighbors Explain ExportModel Evaluate GetValidation",
    "train": "Train StartTraining Upload ImportModel AddRows RemoveRows SetTags GetJob WatchJob ListJobs CancelJob",
    "promote": "SetAlias Rollback RemoveAlias",
    "admin": "DeleteModel SetRetention CreateKey ListKeys RevokeKey",
}
NEEDS = {method: permission for permission, methods in _CALLS.items() for method in methods.split()}

_KEY_CALLS = ("CreateKey", "ListKeys", "RevokeKey")


class Caller:
    """The holder of one key. With no `models`, it covers them all."""

    def __init__(self, label: str, permissions: Collection[str], models: Sequence[str] = ()) -> None:
        self.label, self.is_scoped = label, bool(models)
        self.permissions = {ANY_KEY, *(PERMISSIONS if "admin" in permissions else permissions)}
        self.covers = re.compile("|".join(map(translate, models))).match
        # Set while its streams are open, which ends them.
        self.revoked = False

    def check_method(self, method: str) -> None:
        if self.revoked:
            raise Unauthenticated("The key has been revoked.")
        self._require(NEEDS.get(method, "admin"), method)
        if self.is_scoped and method in _KEY_CALLS:
            raise PermissionDenied("Only a key for all models can manage keys.")

    def check_request(self, method: str, request: Any) -> None:
        if method in ("Train", "StartTraining") and request.alias:
            self._require("promote", "Training with `alias`")
        if method in ("AddRows", "RemoveRows") and "@" in request.ref:
            self._require("promote", "Updating through an alias")
        if method == "ImportModel" and self.is_scoped and not request.name:
            raise PermissionDenied("This key is for some models only, so it must give the import's `name`.")
        for ref in refs_in(request):
            self.check_model(ref)

    def check_model(self, ref: str) -> None:
        if self.is_scoped and not self.covers(name := name_of(ref)):
            raise PermissionDenied(f"This key is not for the model {quote(name)}.")

    def _require(self, permission: str, action: str) -> None:
        if permission not in self.permissions:
            raise PermissionDenied(f"{action} needs the permission {quote(permission)}, which this key lacks.")


def refs_in(request: Any) -> list[str]:
    return [ref for field in ("ref", "name", "model_name", "against") if (ref := getattr(request, field, ""))]
