"""The base class of every algorithm's parameters."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from vicinal_models.core.errors import InputError, quote, suggest


class Parameters(BaseModel):
    """An algorithm's parameters. The fields' types, defaults and descriptions also make its documentation."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Validate a caller's parameters, or raise an `InputError` that names the first bad one."""
        for name, value in given.items():
            if name not in cls.model_fields:
                raise InputError(f"There is no parameter {quote(name)}. {suggest(name, cls.model_fields)}")
            # Pydantic would take True for the number 1.
            if isinstance(value, bool) and not isinstance(cls.model_fields[name].default, bool):
                raise InputError(f"Parameter {quote(name)} cannot be {value}: it is not a switch.")
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise _first_problem(error, given) from None

    def with_scale_resolved(self) -> Self:
        """Replace `scale="auto"` by what it means for a design matrix: one shared scale for pixels, else standard."""
        if getattr(self, "scale", None) != "auto":
            return self
        is_image = bool(getattr(self, "image_shape", None))
        return self.model_copy(update={"scale": "shared" if is_image else "standard"})


def _first_problem(error: ValidationError, given: Mapping[str, Any]) -> InputError:
    """Word the error of the first bad parameter. One that takes several types has a rule for each."""
    problems = error.errors()
    name = str(problems[0]["loc"][0])
    rules = [problem["msg"].removeprefix("Input should ") for problem in problems if problem["loc"][0] == name]
    return InputError(f"Parameter {quote(name)} cannot be {quote(given[name])}: it should {', or '.join(rules)}.")
