"""These tests run the `vicinal` command as a user does: in a process of its own, against a real server."""

import csv
import io
import json
import os
import pty
import subprocess
import sys

import pandas as pd
import pytest

from tests.support.data import PENGUINS
from tests.support.models import slow

COMMAND = [sys.executable, "-m", "vicinal"]


@pytest.fixture
def cli(server):
    """Return a function that runs a command, and gives its output or, with `fails`, its error message."""

    def run(*arguments, fails=False, **variables):
        env = os.environ | {"VICINAL_SERVER": server.address} | variables
        done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, env=env, timeout=300)
        assert done.returncode == int(fails) and "Traceback" not in done.stderr, done.stderr
        return done.stderr if fails else done.stdout

    return run


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_train_predict_and_neighbors(cli, remote, name):
    options = ["--param", "k=3", "--param", "weights=distance", "--features", "island, bill_length_mm,year"]
    shown = cli("train", name, PENGUINS, "--target", "species", *options, "--column-type", "year=2007<2008<2009")
    assert f"{name}:1" in shown and "accuracy=" in shown
    model = json.loads(cli("show", name, "--json"))
    assert model["params"]["k"] == 3
    assert [column["type"] for column in model["schema"].values()] == ["categorical", "numeric", "ordinal"]
    expected = remote.predict(name, PENGUINS, probabilities=True).to_pandas()
    printed = pd.read_csv(io.StringIO(cli("predict", name, PENGUINS, "--probabilities")))
    pd.testing.assert_frame_equal(printed, expected, check_dtype=False, rtol=1e-14)
    assert json.loads(cli("predict", name, PENGUINS, "--json"))["values"] == expected.prediction.tolist()
    found = parse_csv(cli("neighbors", name, PENGUINS, "-k", 2))
    assert (len(found), found[0]) == (688, {"query": "0", "rank": "1", "id": "0", "distance": "0", "target": "Adelie"})
    assert "manhattan" in cli("algorithms")


def test_csv_output_escapes_spreadsheet_formulas(cli, name, tmp_path):
    labels = ["=1+1", "@SUM(A1)", "-2+3", "-1", 'say "a, b"', "007"]
    pd.DataFrame({"x": range(6), "y": labels}).to_csv(tmp_path / "f.csv", index=False)
    cli("train", name, tmp_path / "f.csv", VICINAL_TARGET="y", VICINAL_PARAM="k=1")
    printed = [row["prediction"] for row in parse_csv(cli("predict", name, tmp_path / "f.csv"))]
    assert printed == ["'=1+1", "'@SUM(A1)", "'-2+3", *labels[3:]]


@pytest.mark.slow
def test_the_registry_commands_move_tag_export_and_delete_versions(cli, name, tmp_path):
    for _ in range(2):
        cli("train", name, PENGUINS, "--target=species", "--alias=live", "--tag=team=birds", "--validation=none")
    assert cli("alias", "rollback", name, "live") == f"{name}@live is at version 1 (it was at 2)\n"
    assert "expected at version 2" in cli("alias", "set", name, "live", "--expected=2", fails=True)
    assert "rollback" in cli("alias", "history", name)
    assert json.loads(cli("tag", name, "ok=yes", "--remove=team", "--json"))["tags"] == {"ok": "yes"}
    assert [model["ref"] for model in json.loads(cli("models", name, "--tag=team=birds", "--json"))] == [f"{name}:1"]
    cli("export", f"{name}@live", tmp_path / "m.vicinal")
    assert f"{name}:1" in cli("import", tmp_path / "m.vicinal", "--local", tmp_path, VICINAL_SERVER="")
    assert "points at" in cli("delete", f"{name}:1", fails=True)
    cli("alias", "remove", name, "live")
    assert cli("retention", name, "--keep-last=1") == "Deleted versions: 1\n"
    assert json.loads(cli("delete", name, "--all", "--json")) == {"deleted": [2]}


@pytest.mark.slow
def test_a_lookup_takes_new_rows_and_loses_removed_ones(cli, name, tmp_path):
    (tmp_path / "a.csv").write_text("code,city,lat,lon\n001,Paris,48.85,2.35\n002,Rome,41.9,12.5\n")
    (tmp_path / "b.csv").write_text("code,city,lat,lon\n3,=Lyon,45.76,4.84\n")
    cli("train", name, tmp_path / "a.csv", "--lookup", "--id-column=code", "--keep=city")
    assert json.loads(cli("add-rows", name, tmp_path / "b.csv", "--json"))["ids"] == ["3"]
    cli("remove-rows", name, "002")
    found = parse_csv(cli("neighbors", name, tmp_path / "b.csv", "--radius=900", "--rows"))
    assert [(row["id"], row["city"], round(float(row["distance"]))) for row in found] == [
        ("3", "'=Lyon", 0),
        ("001", "Paris", 391),
    ]


def test_param_takes_candidate_values_and_column_weights(cli, name):
    params = ["--param=k=1,9", "--param=weights=uniform,distance", "--param=column_weights.year=0"]
    model = json.loads(cli("train", name, PENGUINS, "--target=species", *params, "--select-features", "--json"))
    assert len(model["details"]["candidates"]) == 4 and model["params"]["column_weights"] == {"year": 0}
    assert "year" not in model["schema"]


@pytest.mark.slow
def test_a_detached_job_can_be_watched_listed_and_cancelled(cli, remote, server, name):
    job = cli("train", name, PENGUINS, "--target=species", "--detach").strip()
    assert f"{name}:1" in cli("jobs", "--server", server.address, "watch", job, VICINAL_SERVER="")
    other = remote.start_training(name, **slow(60))
    assert cli("jobs", "cancel", other.id).endswith("cancelled\n")
    assert [each["state"] for each in json.loads(cli("jobs", "--name", name, "--json"))] == ["cancelled", "succeeded"]


def test_an_error_is_one_line(cli, name):
    assert cli("train", name, PENGUINS, "--target", "specie", fails=True).endswith("Did you mean 'species'?\n")
    assert cli("predict", "no-such-model", PENGUINS, fails=True) == "Error: There is no model 'no-such-model'.\n"


@pytest.mark.slow
def test_long_work_shows_a_progress_bar_on_a_terminal(remote, server, name):
    job = remote.start_training(name, **slow(60))
    screen, terminal = pty.openpty()
    command = [*COMMAND, "jobs", "watch", job.id, "--server", server.address]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(terminal)
        shown = b""
        while b"%" not in shown:
            shown += os.read(screen, 4096)
        job.cancel()
        process.kill()
    os.close(screen)
    assert f"Training {name}".encode() in shown


@pytest.mark.slow
def test_priors_and_costs_change_the_decision(cli, name, tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n" + "".join(f"0,{label}\n" for label in ["<=50K"] * 9 + [">50K"]))
    train = ["train", name, tmp_path / "rows.csv", "--target", "y", "--algorithm", "naive_bayes"]
    assert ">50K:<=50K=20" in cli(*train, "--cost", ">50K:<=50K=20")

    def first(*options):
        return parse_csv(cli("predict", name, tmp_path / "rows.csv", *options))[0]

    assert (first()["prediction"], float(first()["risk"])) == (">50K", pytest.approx(0.9))
    assert first("--priors", "<=50K=99, >50K=1")["prediction"] == "<=50K"
    assert first("--cost", '{">50K": {"<=50K": 2}}')["prediction"] == "<=50K"
    assert first("--reject-cost", "0.5") == {"prediction": "", "rejected": "true", "risk": "0.5"}
    assert "log_likelihood_>50K" in first("--likelihoods")
    assert "TRUE:DECIDED=COST" in cli("predict", name, tmp_path / "rows.csv", "--cost", "5", fails=True)


@pytest.mark.slow
def test_rules_prints_a_tree_and_refuses_other_models(cli, name):
    cli("train", name, PENGUINS, "--target", "species", "--algorithm", "cart", "--param", "max_depth=1")
    assert cli("rules", name).splitlines()[1].startswith("if flipper_length_mm > 206.5 then species = 'Gentoo'")
    assert cli("rules", name, "--graphviz").startswith("digraph tree {\n")
    cli("train", name, PENGUINS, "--target", "species")
    assert "Only a single tree" in cli("rules", name, fails=True)


@pytest.mark.slow
def test_from_standard_input_to_a_report(server, name, tmp_path):
    def run(*arguments, given=None):
        command = [sys.executable, "-m", "vicinal", *map(str, arguments), "--server", server.address]
        return subprocess.run(command, input=given, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    header, *lines = PENGUINS.read_text().splitlines(keepends=True)
    (tmp_path / "new.csv").write_text("".join([header, *lines[1::2]]))
    for algorithm in ("cart", "logistic"):
        run("train", name, "-", "--target=first", f"--algorithm={algorithm}", given="".join([header, *lines[::2]]))
    assert json.loads(run("evaluate", name, "new.csv", "--json"))["metrics"]["accuracy"] > 0.95
    assert "NOT a measure of quality" in run("evaluate", name, PENGUINS)
    assert "McNemar" in run("compare", f"{name}:1", name, "new.csv")
    assert "path: " in run("explain", f"{name}:1", "-", given=header + lines[0])
    assert json.loads(run("predict", name, "-", "--carry=island", "--format=jsonl", given=header + lines[0])) == {
        "island": "Torgersen",
        "prediction": "Adelie",
    }
    run("report", name, "new.csv", "--columns", "sex,body_mass_g")
    assert "172 rows of the given file" in (tmp_path / f"{name}-2.html").read_text()


@pytest.mark.slow
def test_show_prints_the_formats_and_what_became_of_the_rows(cli, name, tmp_path):
    path = tmp_path / "f.csv"
    path.write_text("price;day;x;y\n1.200,50 €;13.04.2026;1;a\n7,25 €;01.02.2026;-999;b\n;;;\n")
    cli("train", name, path, "--target", "y", "--features", "price,day")
    lines = [" ".join(line.split()) for line in cli("show", name).splitlines()]
    assert "rows 3 read, 2 used, 1 left out (no target: 1)" in lines
    assert "format 1 price: decimal comma, '.' between thousands, in €" in lines
    assert "format 2 day: dates as %d.%m.%Y" in lines
    assert json.loads(cli("show", name, "--json"))["schema"]["day"]["format"]["date_order"] == "dmy"


@pytest.mark.slow
def test_retrain_keeps_the_settings_and_shows_the_baseline(cli, name):
    cli("train", name, PENGUINS, "--target", "sex", "--param", "k=3", "--cost", "male:female=2", "--alias", "live")
    shown = cli("retrain", f"{name}@live", PENGUINS, "--param", "weights=distance", "--alias", "live")
    assert f"{name}:2" in shown and "male:female=2" in shown and "roc_auc=0.9" in shown and "(baseline 0.5)" in shown
    assert json.loads(cli("show", f"{name}@live", "--json"))["spec"]["params"] == {"k": 3, "weights": "distance"}
    assert "(baseline 0.5)" in cli("models", name)
