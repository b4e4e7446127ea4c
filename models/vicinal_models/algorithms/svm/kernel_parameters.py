"""What the SVM and the Bayesian SVM share: the kernel function's parameters, and the features that it is applied to."""

import math
from typing import Annotated

from pydantic import Field

from vicinal_models.core.errors import require
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.moments import Moments
from vicinal_models.features.scaling import ScaleParameter
from vicinal_models.features.user_units import feature_scaler
from vicinal_models.solvers.kernel_functions import KERNEL_KINDS, LINEAR, RBF, Gamma, KernelFunction, KernelName

OptionalPositive = Annotated[float | None, Field(gt=0, le=1e100)]

_MAX_ROWS_FOR_GAMMA = 20_000


class KernelParameters(Parameters):
    kernel: KernelName = Field(
        "rbf", description="The kernel function measures the similarity of two rows. `poly` is short for `polynomial`."
    )
    gamma: Gamma = Field(
        None,
        description="A higher value makes the kernel function sharper. "
        "The default is 1 / (the number of features x the variance of their values).",
    )
    degree: int = Field(3, ge=1, le=20, description="The polynomial kernel is raised to this power.")
    coef0: float = Field(
        0.0, description="The polynomial and sigmoid kernels add this to `gamma` times the inner product."
    )
    scale: ScaleParameter = "auto"

    @property
    def is_linear(self) -> bool:
        return KERNEL_KINDS[self.kernel] == LINEAR

    def kernel_function(self) -> KernelFunction:
        """Return the kernel function of parameters whose `gamma` has been resolved, as a stored model's has."""
        require(self.gamma, "parameters")
        assert self.gamma is not None
        return KernelFunction(KERNEL_KINDS[self.kernel], self.gamma, float(self.coef0), self.degree)


def fit_design(params: KernelParameters, table: Table, target: Target) -> DesignMatrix:
    """Fit the design matrix. A shift changes neither an RBF nor a linear SVM, so theirs is centred, for precision."""
    return DesignMatrix.fit(table, target, params.scale, centred=KERNEL_KINDS[params.kernel] in (RBF, LINEAR))


def resolve_gamma(params: KernelParameters, design: DesignMatrix, table: Table) -> float:
    """Return the given `gamma`, or else scikit-learn's `"scale"`: 1 / (features * the variance of all their values)."""
    if params.gamma is not None:
        return params.gamma
    if params.is_linear:
        # The linear kernel function ignores it.
        return 1.0
    stride = math.ceil(len(table) / _MAX_ROWS_FOR_GAMMA)
    sample = design.out_of_fold_values(table.values)[::stride].copy()
    moments = Moments.of(design.matrix(sample))
    means = moments.means[0]
    if params.scale == "none":
        # The caller asked for the values as they are, so the centring must not change the result.
        means = means + feature_scaler(design).centres
    total_variance = moments.variances.sum() + design.width * means.var()
    return float(1 / (total_variance or 1))
