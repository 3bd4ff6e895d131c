import pytest

from camu_lib.store import registry, registry_records
from camu_lib.store.manifest import read_manifest, read_weights
from camu_lib.utils.files import STARTER_DIRECTORY


def test_publication_completes_interrupted_promotion(camu, home, monkeypatch):
    manifest = read_manifest(STARTER_DIRECTORY).model_copy(update={"version": "20270101-other"})
    model_directory = registry.save_model(home, manifest, read_weights(STARTER_DIRECTORY))
    with monkeypatch.context() as patch:
        patch.setattr(registry_records, "write_champion_history", lambda *_: 1 / 0)  # a crash after the commit
        with pytest.raises(ZeroDivisionError):
            camu("models", "promote", manifest.version)
    assert registry.get_champion(home) == STARTER_DIRECTORY
    camu("publish")
    assert registry.get_champion(home) == model_directory
