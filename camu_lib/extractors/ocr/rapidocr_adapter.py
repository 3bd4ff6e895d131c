"""Locates and downloads RapidOCR's models. It relies on internal APIs, which any release may change."""

from importlib.util import find_spec
from pathlib import Path

DETECTOR_FILE_NAME, RECOGNIZER_FILE_NAME = "PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx"


def get_bundled_model_path(file_name: str) -> Path:
    """It does not import RapidOCR, which is slow."""
    spec = find_spec("rapidocr")
    assert spec
    return Path(str(spec.origin)).with_name("models") / file_name


def download_recognizer(language: str, directory: Path) -> Path:
    """Return the path of the PP-OCRv5 recognizer for `language`. An existing file with its SHA-256 is reused."""
    from rapidocr import EngineType, LangRec, ModelType, OCRVersion
    from rapidocr.inference_engine.base import FileInfo, InferSession
    from rapidocr.utils.download_file import DownloadFile, DownloadFileInput
    from rapidocr.utils.log import logger
    from rapidocr.utils.typings import TaskType

    model_entry = InferSession.get_model_url(
        FileInfo(EngineType.ONNXRUNTIME, OCRVersion.PPOCRV5, TaskType.REC, LangRec(language), ModelType.MOBILE)
    )
    url = model_entry["model_dir"]
    path = directory / Path(url).name
    DownloadFile.run(DownloadFileInput(url, sha256=model_entry["SHA256"], save_path=path, logger=logger))
    return path
