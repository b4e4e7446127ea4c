"""The forms of one small design matrix."""

import numpy as np
import pytest

from vicinal_models.compute.tiles import to_rows
from vicinal_models.core.schema import Column
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.user_units import feature_names, inverse_transform

COLUMNS = [Column(name="x", kind="numeric"), Column(name="c", kind="categorical", categories=("p", "q"))]
TRAINING = np.array([[0, 0], [4, 1], [np.nan, np.nan]])


def test_every_form_imputes_scales_and_encodes_alike():
    fitted = DesignMatrix.one_hot(Table(COLUMNS, TRAINING), Target(np.zeros(3)), "standard")
    design = DesignMatrix.load({"view": fitted.to_state()}, COLUMNS)
    with_unseen = np.vstack([TRAINING, [6, -1]])
    expected = [[-1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 0, 0], [2, 0, 0, 0]]
    assert feature_names(design) == ["x", "c is missing", "c=p", "c=q"]
    assert design.matrix(with_unseen).tolist() == expected
    assert to_rows(design.parallel_tiles(with_unseen), 4).tolist() == expected
    assert design.sparse(with_unseen).to_csr().toarray().tolist() == expected


@pytest.mark.parametrize("scale", ["standard", "minmax", "shared", "none"])
def test_features_turn_back_into_the_user_s_values(scale):
    design = DesignMatrix.one_hot(Table(COLUMNS, TRAINING), Target(np.zeros(3)), scale)
    rows = inverse_transform(design, design.matrix(TRAINING))
    assert [row["x"] for row in rows] == pytest.approx([0, 4, 2])
    assert [row["c"] for row in rows] == ["p", "q", None]
