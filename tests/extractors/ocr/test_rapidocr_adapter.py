"""The contract with RapidOCR's private API. If it fails after an upgrade, only rapidocr_adapter.py needs to change."""

import hashlib
import re
from importlib import import_module
from pathlib import Path

import pytest

from camu_lib.config.sections import OCR_SCRIPTS
from camu_lib.config.settings import load_settings
from camu_lib.types import CamuError
from fixtures.paths import REPOSITORY_ROOT

ADAPTER_MODULE = "camu_lib.extractors.ocr.rapidocr_adapter"


@pytest.fixture
def adapter_module():
    """Imported here, so that an internal module that has moved fails these tests, not their collection."""
    return import_module(ADAPTER_MODULE)


@pytest.mark.parametrize("script", OCR_SCRIPTS)
def test_script_downloads_its_recognizer(adapter_module, script, monkeypatch):
    from camu_lib.extractors.ocr.recognizer import locate_recognizer

    def fail_download(request):
        assert re.fullmatch("[0-9a-f]{64}", request.sha256)
        raise OSError(request.file_url)

    monkeypatch.setattr("rapidocr.utils.download_file.DownloadFile.run", fail_download)
    monkeypatch.setenv("CAMU_READERS__SCRIPTS", script.title())
    with pytest.raises(CamuError, match=f"download the recognizer for {script}: .*/{OCR_SCRIPTS[script]}_PP-OCR"):
        locate_recognizer(*load_settings().readers.scripts)


def test_download_reuses_file_with_expected_sha256(adapter_module, tmp_path, monkeypatch):
    (path := tmp_path / "thai.onnx").write_bytes(b"weights")
    model_entry = {"model_dir": path.as_uri(), "SHA256": hashlib.sha256(b"weights").hexdigest()}
    monkeypatch.setattr("rapidocr.inference_engine.base.InferSession.get_model_url", lambda _: model_entry)
    assert adapter_module.download_recognizer(OCR_SCRIPTS["thai"], tmp_path) == path


def test_only_adapter_imports_rapidocr(adapter_module):
    importers = [
        path
        for path in (REPOSITORY_ROOT / "camu_lib").rglob("*.py")
        if re.search(r"^\s*(from|import) rapidocr\b", path.read_text(), re.MULTILINE)
    ]
    assert [path.resolve() for path in importers] == [Path(adapter_module.__file__).resolve()]
