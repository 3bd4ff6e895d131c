"""Converts the crop of one line to text, with a recognizer in RapidOCR's ONNX format."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnx
from huggingface_hub import cached_assets_path
from numpy.typing import NDArray

from camu_lib.config.sections import OCR_SCRIPTS
from camu_lib.execution.pretrained_weights import translate_download_errors
from camu_lib.extractors.ocr.geometry import Pixels
from camu_lib.extractors.ocr.network import FLOAT_CPU_BACKEND, Backend, create_network, load_model
from camu_lib.extractors.ocr.rapidocr_adapter import RECOGNIZER_FILE_NAME, download_recognizer, get_bundled_model_path

MIN_INPUT_WIDTH, MAX_INPUT_WIDTH = 16, 9600  # pixels
CTC_BLANK_INDEX, STEP_WIDTH = 0, 8  # pixels of the input for each step of the output
# Characters per line height. An unsupported script is recognized as spaces, with high confidence.
MIN_CHARACTER_DENSITY = 0.55
RIGHT_TO_LEFT_PATTERN = re.compile("[\u0590-\u06ff]")


class InputShape(NamedTuple):
    height: int
    unit_width: int  # of a square crop
    # Meme fonts are tightly spaced, so a space is seldom the most probable class and words are merged.
    # Between two characters, even this probability nearly always indicates a real space.
    min_space_probability: float


# The reduced shape takes a quarter less time. With fewer steps, which the width determines, it would drop letters.
NOMINAL_SHAPE, REDUCED_SHAPE = InputShape(48, 48, 0.01), InputShape(32, 48, 0.003)
MAX_REDUCED_CROP_HEIGHT = 40  # pixels; in a larger crop, the reduced shape loses the spaces of tight fonts
# Spaced letters are detected as short or sparse lines, and the reduced shape misreads them.
MIN_REDUCED_ASPECT_RATIO, MIN_REDUCED_DENSITY = 4, 1.2
HIGH_CONFIDENCE = 0.9  # a line below it is read again in other ways


class RecognizedLine(NamedTuple):
    text: str
    confidence: float  # the mean over its characters, excluding spaces
    character_count: int  # excluding spaces
    aspect_ratio: float  # of its crop

    def is_legible(self, min_confidence: float) -> bool:
        return self.confidence >= min_confidence and self.character_count >= MIN_CHARACTER_DENSITY * self.aspect_ratio

    def compute_quality(self) -> float:
        """Ranks the results for one crop. A recognizer for another script has low confidence, or omits characters."""
        return self.character_count * self.confidence**4


class LineRecognizer:
    def __init__(self, path: Path, backend: Backend = FLOAT_CPU_BACKEND) -> None:
        model = load_model(path)
        characters = next(entry.value for entry in model.metadata_props if entry.key == "character")
        self._alphabet = ["", *characters.splitlines(), " "]
        self._is_bundled = path == get_bundled_model_path(RECOGNIZER_FILE_NAME)
        if self._is_bundled:
            _accept_any_height(model.graph)
        _summarize_output(model.graph)
        self.network = create_network(model, backend)

    def recognize_line(self, crop: Pixels) -> RecognizedLine:
        return self._run_network([crop], [NOMINAL_SHAPE])[0]

    def recognize_lines(self, crops: Sequence[Pixels]) -> list[RecognizedLine]:
        """Small text is read at the reduced shape, and again at the nominal one if the result is doubtful."""
        is_reduced = [self._is_bundled and _is_small_line(crop) for crop in crops]
        lines = self._run_network(crops, [REDUCED_SHAPE if item else NOMINAL_SHAPE for item in is_reduced])
        return [
            self.recognize_line(crop) if item and not _is_dense_and_legible(line) else line
            for crop, line, item in zip(crops, lines, is_reduced, strict=True)
        ]

    def _run_network(self, crops: Sequence[Pixels], shapes: Sequence[InputShape]) -> list[RecognizedLine]:
        inputs = list(map(_resize_crop, crops, shapes, strict=True))
        return [
            self._decode_steps(steps[: -(-pixels.shape[1] // STEP_WIDTH)], crop.shape[1] / crop.shape[0], shape)
            for crop, shape, pixels, steps in zip(crops, shapes, inputs, self.network.run_network(inputs), strict=True)
        ]

    def _decode_steps(self, steps: NDArray[np.float32], aspect_ratio: float, shape: InputShape) -> RecognizedLine:
        """Apply greedy CTC decoding, biased towards spaces."""
        probabilities, indices, space_probabilities = steps[:, 0], steps[:, 1].astype(int), steps[:, 2]
        space_index = len(self._alphabet) - 1
        if not (is_character := (indices != CTC_BLANK_INDEX) & (indices != space_index)).any():
            return RecognizedLine("", 0, 0, aspect_ratio)
        confidence = float(probabilities[is_character].mean())
        indices[(indices == CTC_BLANK_INDEX) & (space_probabilities > shape.min_space_probability)] = space_index
        is_run_start = (indices != CTC_BLANK_INDEX) & (np.diff(indices, prepend=CTC_BLANK_INDEX) != 0)
        words = "".join(self._alphabet[index] for index in indices[is_run_start]).split()
        return RecognizedLine(convert_to_logical_order(" ".join(words)), confidence, sum(map(len, words)), aspect_ratio)


def _is_small_line(crop: Pixels) -> bool:
    height, width = crop.shape[:2]
    return bool(height <= MAX_REDUCED_CROP_HEIGHT and width >= MIN_REDUCED_ASPECT_RATIO * height)


def _is_dense_and_legible(line: RecognizedLine) -> bool:
    return line.confidence >= HIGH_CONFIDENCE and line.character_count >= MIN_REDUCED_DENSITY * line.aspect_ratio


def _resize_crop(crop: Pixels, shape: InputShape) -> Pixels:
    height, width = crop.shape[:2]
    size = min(max(MIN_INPUT_WIDTH, round(shape.unit_width * width / height)), MAX_INPUT_WIDTH), shape.height
    return np.asarray(cv2.resize(crop, size))


def _accept_any_height(graph: onnx.GraphProto) -> None:
    """The network averages exactly three rows of features. Make it average all that there are."""
    graph.input[0].type.tensor_type.shape.dim[2].dim_param = "height"
    del graph.value_info[:]
    [(index, pooling)] = ((index, node) for index, node in enumerate(graph.node) if node.op_type == "AveragePool")
    for attribute in pooling.attribute:
        if attribute.name in ("kernel_shape", "strides"):
            attribute.ints[0] = 1
    row_mean = onnx.helper.make_node("ReduceMean", [pooling.input[0]], ["row_mean"], axes=[2])
    pooling.input[0] = "row_mean"
    graph.node.insert(index, row_mean)


def _summarize_output(graph: onnx.GraphProto) -> None:
    """Reduce each step's thousands of probabilities to the highest, its index, and that of a space, which is last."""
    constants = {"ctc_count": 1, "ctc_start": -1, "ctc_end": 2**31, "ctc_axis": 2}
    graph.initializer.extend(onnx.numpy_helper.from_array(np.array([value]), name) for name, value in constants.items())
    name, make_node = graph.output.pop().name, onnx.helper.make_node
    graph.node.extend(
        [
            make_node("TopK", [name, "ctc_count"], ["ctc_highest", "ctc_index"], axis=2),
            make_node("Cast", ["ctc_index"], ["ctc_float_index"], to=onnx.TensorProto.FLOAT),
            make_node("Slice", [name, "ctc_start", "ctc_end", "ctc_axis"], ["ctc_space"]),
            make_node("Concat", ["ctc_highest", "ctc_float_index", "ctc_space"], ["ctc_steps"], axis=2),
        ]
    )
    graph.output.append(onnx.helper.make_tensor_value_info("ctc_steps", onnx.TensorProto.FLOAT, None))


def convert_to_logical_order(text: str) -> str:
    """`text` is in visual order. In a right-to-left line, only Latin words and numbers run from left to right."""
    if not RIGHT_TO_LEFT_PATTERN.search(text):
        return text
    return re.sub(r"[A-Za-z\d](?:[A-Za-z\d .,:]*[A-Za-z\d])?", lambda match: match[0][::-1], text[::-1])


def locate_recognizer(script: str) -> Path:
    """`script` is a key of OCR_SCRIPTS, whose recognizer is downloaded once, or the path of an ONNX file."""
    if script not in OCR_SCRIPTS:
        return Path(script).expanduser()
    with translate_download_errors(f"the recognizer for {script}"):
        return download_recognizer(OCR_SCRIPTS[script], cached_assets_path("camu", "ocr"))
