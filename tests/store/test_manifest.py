import json

import pytest

from camu_lib.store import registry
from camu_lib.store.manifest import MANIFEST_FILE_NAME, read_manifest, read_weights
from camu_lib.types import CamuError
from camu_lib.utils.files import STARTER_DIRECTORY


def read_manifest_json(model_directory):
    return json.loads((model_directory / MANIFEST_FILE_NAME).read_bytes())


def test_starter_manifest_round_trips(home):
    manifest = read_manifest(STARTER_DIRECTORY)
    model_directory = registry.save_model(home, manifest, read_weights(STARTER_DIRECTORY))
    assert read_manifest_json(model_directory) == read_manifest_json(STARTER_DIRECTORY)
    assert read_manifest(model_directory) == manifest


def test_stored_key_loads_into_its_aliased_field(tmp_path):
    values = read_manifest_json(STARTER_DIRECTORY)
    values["parts"]["picture_sizes"] = [768, 512]
    (tmp_path / MANIFEST_FILE_NAME).write_text(json.dumps(values))
    assert read_manifest(tmp_path).components.image_dimensions == (768, 512)


@pytest.mark.parametrize(
    ("section", "removed_key", "added_key"),
    [
        (None, None, "unknown"),
        (None, "parts", "part"),
        ("parts", None, "unknown"),
        ("parts", "picture_sizes", "picture_size"),
        ("architecture", "rank", "rnak"),
        ("thresholds", None, "unknown"),
    ],
)
def test_unknown_or_misspelt_key_is_an_error(tmp_path, section, removed_key, added_key):
    values = read_manifest_json(STARTER_DIRECTORY)
    mapping = values[section] if section else values
    mapping[added_key] = mapping.pop(removed_key) if removed_key else 1
    (tmp_path / MANIFEST_FILE_NAME).write_text(json.dumps(values))
    with pytest.raises(CamuError, match=rf"cannot read .*manifest\.json: .*\b{added_key}: "):
        read_manifest(tmp_path)
