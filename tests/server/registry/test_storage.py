"""These tests check the database's contents after deletions, after corruption, and from other releases."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import vicinal
from tests.server.registry import golden
from tests.support.calls import dispatch
from tests.support.models import LINE
from tests.support.servers import Server, wait_for
from tests.support.sql import count, flip_a_bit, sql
from vicinal.support.settings import Settings
from vicinal.v1 import model_service_pb2 as api
from vicinal_models.algorithms.catalogue import ALGORITHMS
from vicinal_models.storage.record import FORMAT
from vicinal_server.registry import segments, uploads
from vicinal_server.registry.database import Database
from vicinal_server.service.service import Service

LARGE = np.random.default_rng(0).normal(size=(400_000, 4))


def test_the_released_registries_and_files_are_unchanged():
    for line in (golden.HERE / "released.sha256").read_text().splitlines():
        digest, name = line.split()
        assert hashlib.sha256((golden.HERE / name).read_bytes()).hexdigest() == digest, name


@pytest.mark.parametrize("storage_format", range(1, FORMAT + 1))
def test_the_committed_registries_and_files_give_their_recorded_answers(tmp_path, storage_format):
    folder = golden.HERE / f"format_{storage_format}"
    shutil.copy(folder / "vicinal.db", tmp_path)
    recorded = json.loads((folder / "answers.json").read_text())
    with vicinal.Client.local(tmp_path) as client:
        models = list(client.list_models())
        if storage_format == FORMAT:
            assert {model.algorithm for model in models} == set(ALGORITHMS)
        assert {model.ref for model in models} == set(recorded)
        for model in models:
            golden.assert_same(golden.answers(client, model), recorded[model.ref])
        imported = client.import_model(folder / "penguins.vicinal", "imported")
        golden.assert_same(golden.answers(client, imported), recorded["penguins:1"])
        assert client.get_model("penguins:1").tags == {"a": "b"}
        assert client.rollback("penguins", "live").version == 1


def test_versions_of_format_1_read_files_as_their_release_did(local, name, tmp_path):
    """Release 0.1.0 trained these models on files in local formats, and gave the recorded answers."""
    folder = golden.HERE / "format_1_files"
    path = tmp_path / "queries"
    for file_stem, queries in json.loads((folder / "answers.json").read_text()).items():
        model = local.import_model(folder / f"{file_stem}.vicinal", name)
        for query in queries:
            path.write_text(query["file"])
            found = local.neighbors(model, path, k=2)
            assert found.ids.tolist() == query["ids"], query["file"]
            assert np.allclose(found.distances, query["distances"], rtol=1e-12), query["file"]


def test_an_update_of_a_version_of_format_1_keeps_its_rules_for_reading_text(local, name):
    local.import_model(golden.HERE / "format_1_files" / "text.vicinal", name)
    model = local.add_rows(name, {"place": "NORTH", "code": "x", "y": "A"})
    assert model.schema["place"].categories == ["NA", "North", "South", "north", "NORTH"]
    assert model.schema["place"].format is None
    assert model.classes[:2] == ["A", "a"]
    assert model.rows_read == 1


@pytest.mark.slow
def test_versions_share_segments_and_deleted_data_leaves_the_database(db):
    with Server(db) as server, server.client() as client:
        for k in (1, 2):
            client.train("big", LARGE, LARGE[:, 0], params={"k": k}, validation=None)
        assert count(db, "segments") * 2 == count(db, "version_segments")
        assert sql(db, "SELECT max(length(data)) FROM vicinal_segments")[0][0] <= 8 * 2**20
        client.delete_model("big:1")
        assert client.neighbors("big:2", LARGE[7:8]).ids[0, 0] == 7
        secret = {"x": ["Xyzzy-category", "b"], "y": ["Xyzzy-label", "c"], "key": ["Xyzzy-id", "d"]}
        client.train("secret", secret, "y", id_column="key", alias="live")
        for name in ("big", "secret"):
            client.delete_model(name, all=True, force=True)
        wait_for(lambda: count(db, "upload_chunks") == 0)
        assert count(db, "segments") == count(db, "versions") == 0
    if db.startswith("sqlite"):
        content = Path(db.removeprefix("sqlite:///")).read_bytes()
        assert b"Xyzzy" not in content
        assert len(content) < 2**20


@pytest.mark.parametrize(("table", "column"), [("segments", "data"), ("versions", "manifest")])
def test_a_flipped_bit_is_a_clear_error_and_harms_no_other_model(shared_server, db, name, tmp_path, table, column):
    server = shared_server(db.partition(":")[0])
    with server.client() as client:
        for model_name in (name, f"{name}-twin"):
            client.train(model_name, LINE, "y")
        flip_a_bit(server.db, table, column, name)
        for use in (
            lambda: client.predict(name, [[1]]),
            lambda: client.set_alias(name, "live"),
            lambda: client.export_model(name, tmp_path / "model"),
        ):
            with pytest.raises(vicinal.DataLoss, match=f"{name}:1 is damaged.*checksum"):
                use()
        assert not (tmp_path / "model").exists()
        assert client.predict(f"{name}-twin", [[1]]).values[0] == "low"
        assert [model.version for model in client.list_models(name)] == [1]
        assert client.predict(client.train(name, LINE, "y"), [[1]]).values[0] == "low"
        assert client.delete_model(f"{name}:1") == [1]


def test_a_newer_database_is_refused_untouched(db):
    Service(Settings(db)).close()
    sql(db, "UPDATE vicinal_schema SET version_num = '9999'")
    with pytest.raises(vicinal.FailedPrecondition, match="newer than this Vicinal"):
        Service(Settings(db))
    assert sql(db, "SELECT version_num FROM vicinal_schema") == [("9999",)]


def test_cleanup_deletes_leftovers_and_keeps_work_in_progress(db):
    service = Service(Settings(db, job_workers=0))
    database = Database(db)
    part = api.UploadRequest(table={"columns": ["x"]})
    abandoned = dispatch(service, "Upload", [part]).upload_id
    queued = dispatch(service, "Upload", [part]).upload_id
    job = dispatch(service, "StartTraining", api.TrainRequest(name="waiting", upload_id=queued, target="y"))
    sql(db, "UPDATE vicinal_uploads SET touched = touched - :age", age=uploads.EXPIRY_SECONDS + 1)
    sql(db, "UPDATE vicinal_jobs SET state = 'running', lease_until = 1e18")
    for name in ("waiting", "dead"):
        segments.stage(database, name, {"digest": bytes(2**21)})

    def slow_sender():
        yield part
        service.tidy()
        yield part

    live = dispatch(service, "Upload", slow_sender()).upload_id
    remaining = {upload for (upload,) in sql(db, "SELECT id FROM vicinal_uploads")}
    assert remaining == {queued, live}
    assert abandoned not in remaining
    assert len(list(uploads.read_parts(database, live))) == 2
    assert sql(db, "SELECT name FROM vicinal_segments") == [("waiting",)]
    dispatch(service, "CancelJob", api.JobRequest(id=job.id))
    service.tidy()
    assert count(db, "segments") == 0
    assert count(db, "uploads") == 1
    service.close()
    database.close()
