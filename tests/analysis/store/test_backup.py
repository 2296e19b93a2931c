import json
import shutil
from pathlib import Path

import pytest

from tests.support import object_stores
from tests.support.faults import corrupt, file_bytes, newest, turn
from tests.support.stores import NO_SETTINGS, contents, files_holding, query
from tests.support.traces import fill
from turnscope_analysis.pipeline import Maintainer, backup, maintain
from turnscope_ingest.storage import open_files
from turnscope_ingest.storage.inbox import Inbox

TURNS = "select count(*) from turns"


def backed_up(cli, store="store", destination="copy"):
    result = cli("backup", destination, "--store", store, "--format", "json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_a_backup_has_every_file_then_copies_only_news_and_drops_what_was_forgotten(cli):
    maintain(fill("store", turn(1, "ada"), turn(2)), NO_SETTINGS)
    Inbox(fill("store", turn(1, "ada"))).fingerprint_key()
    for name in ("notifications/route/a.opened", "decisions/1.json", "decisions/2.json"):
        open_files("store").write(name, b"ada-chat" if "2" in name else b"kept")
    before = file_bytes("store")
    assert backed_up(cli)["inbox_files"] == 1
    assert file_bytes("store") == before
    assert file_bytes("copy").items() >= before.items()
    assert backed_up(cli)["copied_files"] == 0

    assert query("copy", TURNS) == [(3,)]  # which maintains the copy
    Path("copy/README").write_text("Restore with care.")
    cli("forget", "--store", "store", "--session", "ada-chat")
    Path("store/decisions/2.json").unlink()
    backed_up(cli)
    assert files_holding("copy", "ada-") == []
    assert Path("copy/README").exists()
    assert contents("copy") == contents("store")


def test_a_backup_is_whole_though_the_store_is_maintained_meanwhile(cli, monkeypatch):
    maintain(fill("store", turn()), NO_SETTINGS)
    fill("store", turn())
    copy_file = backup._Backup._copy_table_file

    def overtaken(self, file):
        monkeypatch.setattr(backup._Backup, "_copy_table_file", copy_file)
        if Path("store/manifests/000000000001.json").exists():
            with Maintainer("store", NO_SETTINGS) as maintainer, maintainer.session():
                maintainer.drain()
                maintainer.compact(fully=True)
                maintainer.clean_up(grace_seconds=0)
        return copy_file(self, file)

    monkeypatch.setattr(backup, "_PARALLEL_COPIES", 1)
    monkeypatch.setattr(backup._Backup, "_copy_table_file", overtaken)
    backed_up(cli)
    assert contents("copy") == contents("store")
    assert "Nothing needs repair" in cli("repair", "--store", "copy").stdout


def test_a_backup_mends_its_own_files_and_restores_those_of_the_store(cli):
    before = contents(fill("store", turn()))
    backed_up(cli)
    corrupt(newest("copy", "tables/spans"))
    assert backed_up(cli)["copied_files"] == 1
    newest("store", "tables/spans").unlink()
    shutil.copytree("copy/tables", "store/tables", dirs_exist_ok=True)
    assert contents("store") == before


def test_a_store_that_lost_its_data_does_not_empty_the_backup(cli):
    maintain(fill("store", turn()), NO_SETTINGS)
    backed_up(cli)
    before = file_bytes("copy")
    shutil.rmtree("store")
    result = cli("backup", "copy", "--store", fill("store", turn()))
    assert (result.exit_code, "would delete the only copy" in result.stderr) == (1, True)
    assert file_bytes("copy") == before


@pytest.mark.parametrize(
    ("destination", "message"),
    [
        ("store/copy", "overlap"),
        (".", "overlap"),
        ("other", "is a store that `turnscope backup` did not make"),
        ("notes", "holds files"),
        ("notes/a.txt", "is a file"),
    ],
)
def test_a_destination_that_is_in_use_is_refused(cli, destination, message):
    for store in ("store", "other"):
        Inbox(store).create()
    open_files("notes").write("a.txt", b"mine")
    before = file_bytes(".")
    assert message in cli("backup", destination, "--store", "store").stderr
    assert file_bytes(".") == before


@pytest.mark.slow
def test_a_bucket_is_backed_up_to_and_from_and_repaired(cli, monkeypatch):
    with object_stores.fake_gcs() as environment:
        object_stores.use(monkeypatch, environment)
        bucket = f"gs://{object_stores.BUCKET}/copy"
        maintain(fill("store", turn(), turn(1, "ada")), NO_SETTINGS)
        backed_up(cli, "store", bucket)
        cli("forget", "--store", "store", "--session", "ada-chat")
        assert backed_up(cli, "store", bucket)["deleted_files"]
        files = open_files(bucket)
        files.delete([entry.name for entry in files.scan("manifests") + files.scan("tables/turns")])
        assert "Nothing was lost" in cli("repair", "--store", bucket).stdout
        backed_up(cli, bucket, "restored")
    assert contents("restored") == contents("store")
