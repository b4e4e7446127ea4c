"""The package's public names are fixed, so that none appears or goes by accident."""

import vicinal


def test_the_namespace_is_flat_and_every_name_resolves():
    errors = {kind.__name__ for kind in vicinal.VicinalError.__subclasses__()} | {"VicinalError", "Overloaded"}
    records = {"Algorithm", "AliasMove", "Column", "DataWarning", "Key", "Model", "Parameter"}
    answers = {"Comparison", "Evaluation", "Explanation", "Neighbors", "Prediction"}
    assert set(vicinal.__all__) == errors | records | answers | {"AsyncClient", "AsyncJob", "Client", "File", "Job"}
    assert all(getattr(vicinal, name).__name__ == name for name in vicinal.__all__)
