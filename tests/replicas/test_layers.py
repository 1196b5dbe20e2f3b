from tests.support.postgres import postgres_database
from tinsmith.config import Config
from tinsmith.store.database import Database
from tinsmith.workspace import shared_layers
from tinsmith.workspace.folder import Folder
from tinsmith.workspace.shared_layers import SharedLayers, layer_key


async def test_an_idle_layer_leaves_the_replica_and_comes_back_when_it_is_needed(tmp_path, monkeypatch):
    with postgres_database() as url:
        database = Database(Config(tmp_path, {"TINSMITH_DATABASE_URL": url}).database_url)
        await database.open()
        layers, copy = SharedLayers(database, tmp_path), Folder(tmp_path / layer_key("shop", "chat"))
        copy.write("files/note.txt", b"mine")
        await layers.push("shop", ["chat"])

        await layers.sweep()
        assert copy.root.exists()
        monkeypatch.setattr(shared_layers, "IDLE_COPY_SECONDS", -1)
        await layers.sweep()
        assert not copy.root.exists()

        await layers.pull("shop", ["chat"])
        assert copy.read("files/note.txt") == b"mine"
        await database.close()
