import numpy as np
import pytest
from onnxruntime import InferenceSession
from PIL import Image

from camu_lib.extractors.ocr.engine import OcrEngine
from camu_lib.extractors.ocr.network import FLOAT_CPU_BACKEND, INT8_CPU_BACKEND, Backend, create_network, load_model
from camu_lib.extractors.ocr.rapidocr_adapter import DETECTOR_FILE_NAME, get_bundled_model_path
from camu_lib.media.decode import Meme
from fixtures.paths import BENIGN_MEME, EXAMPLES_DIRECTORY

pytestmark = pytest.mark.slow
TORCH_BACKEND = Backend("cpu:0")  # any device but "cpu" selects the GPU's code


@pytest.mark.parametrize("backend", [FLOAT_CPU_BACKEND, TORCH_BACKEND])
def test_detector_output_equals_that_of_the_unchanged_model(backend):
    pixels, path = np.asarray(Image.open(BENIGN_MEME))[:256], get_bundled_model_path(DETECTOR_FILE_NAME)
    [[expected]] = InferenceSession(path).run(None, {"x": pixels.transpose(2, 0, 1)[None] / np.float32(127.5) - 1})
    assert expected.max() > 0.9
    np.testing.assert_allclose(create_network(load_model(path), backend).run_network([pixels])[0], expected, atol=1e-3)


@pytest.mark.parametrize("backend", [INT8_CPU_BACKEND, TORCH_BACKEND])
def test_each_backend_gives_the_same_text(backend):
    memes = [Meme(path.read_bytes()) for path in sorted(EXAMPLES_DIRECTORY.iterdir())[:3]]
    expected, actual = (
        [result.text for result in OcrEngine(backend=item)(memes)] for item in (FLOAT_CPU_BACKEND, backend)
    )
    assert actual == expected
