import hashlib
import shutil

import pytest

from camu_lib.config.sections import ComputeSettings
from camu_lib.extractors.grounding import tagger
from camu_lib.extractors.grounding.tagger import CHECKPOINT_FILE, TAG_NAMES_FILE, Tagger, read_tag_list
from camu_lib.types import CamuError
from fixtures.paths import BENIGN_MEME


def test_checkpoint_cannot_execute_code(paper_weights, tmp_path):
    import torch

    marker_path = tmp_path / "executed"

    class CopyOnUnpickle:
        def __reduce__(self):
            return shutil.copy, (str(BENIGN_MEME), str(marker_path))

    directory = shutil.copytree(paper_weights["CAMU_READERS__TAGGER"], tmp_path / "ram")
    torch.save({"model": CopyOnUnpickle()}, directory / CHECKPOINT_FILE)
    with pytest.raises(Exception, match="Weights only load failed"):
        Tagger(str(directory), ComputeSettings(device="cpu")).load_model()
    assert not marker_path.exists()


def test_tag_list_is_cached_and_verified_by_sha256(tmp_path, uploads, monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(tagger, "TAG_LISTS_URL", uploads.as_uri())
    (uploads / TAG_NAMES_FILE).write_text("cat\ndog\n")
    with pytest.raises(CamuError, match="expected SHA-256"):
        read_tag_list(tmp_path, TAG_NAMES_FILE)
    monkeypatch.setitem(tagger.TAG_LIST_CHECKSUMS, TAG_NAMES_FILE, hashlib.sha256(b"cat\ndog\n").hexdigest())
    assert read_tag_list(tmp_path, TAG_NAMES_FILE) == ["cat", "dog"]
    (uploads / TAG_NAMES_FILE).unlink()
    assert read_tag_list(tmp_path, TAG_NAMES_FILE) == ["cat", "dog"]
    next((tmp_path / "assets").rglob(TAG_NAMES_FILE)).write_text("cat\n")
    with pytest.raises(CamuError, match="cannot download"):
        read_tag_list(tmp_path, TAG_NAMES_FILE)
