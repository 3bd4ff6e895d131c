"""The unoptimized pipeline that CAMU's speed is measured against: `python -m benchmarks.baseline FILE...`.

It has the same models, prompt and token limit, and runs every stage on one meme at a time, in float32, on all cores. It
prints its start-up time and its seconds per meme as JSON.
"""

import json
import sys
import time
from pathlib import Path

START_TIME = time.perf_counter()


def measure_baseline(paths: list[str]) -> dict[str, float]:
    import torch
    from PIL import Image
    from rapidocr import RapidOCR
    from transformers import AutoImageProcessor, AutoModelForImageTextToText, AutoModelForObjectDetection, AutoProcessor

    from camu_lib.classifier.encoders.image_encoder import ImageEncoder, ImageInput
    from camu_lib.classifier.inference import Classifier
    from camu_lib.classifier.stage import ClassifierInput
    from camu_lib.config.sections import ComputeSettings, ExtractorSettings
    from camu_lib.execution.pretrained_weights import resolve_weights
    from camu_lib.extractors.captioning.prompts import blur_text_boxes, build_scene_prompt
    from camu_lib.extractors.grounding.detector import build_detections
    from camu_lib.media.decode import Meme
    from camu_lib.store.manifest import read_manifest, read_weights
    from camu_lib.types import Caption, Evidence, OcrResult
    from camu_lib.utils.files import STARTER_DIRECTORY

    settings, ocr_engine = ExtractorSettings(), RapidOCR(params={"Global.log_level": "error"})
    detector_path, captioner_path = resolve_weights(settings.detector), resolve_weights(settings.captioner[0])
    detector = AutoModelForObjectDetection.from_pretrained(detector_path, dtype=torch.float32)
    image_processor = AutoImageProcessor.from_pretrained(detector_path, size={"height": 480, "width": 480})
    captioner = AutoModelForImageTextToText.from_pretrained(captioner_path, dtype=torch.float32)
    processor = AutoProcessor.from_pretrained(captioner_path, do_image_splitting=False, size={"longest_edge": 512})
    stop_token_ids = [processor.tokenizer.eos_token_id, processor.tokenizer.convert_tokens_to_ids(".")]
    manifest, compute = read_manifest(STARTER_DIRECTORY), ComputeSettings(device="cpu", precision="float32")
    classifier = Classifier(manifest, compute, read_weights(STARTER_DIRECTORY))
    encode_images = ImageEncoder.from_architecture(manifest.architecture, compute).load_model()

    @torch.no_grad()
    def score_meme(path: str) -> float:
        image = Image.open(path).convert("RGB")
        lines = ocr_engine(image)
        corners = [box / image.size for box in lines.boxes] if lines.txts else []
        ocr = OcrResult("\n".join(lines.txts or ()), tuple((*box.min(0), *box.max(0)) for box in corners))
        outputs = detector(**image_processor(images=image, return_tensors="pt"))
        [objects] = image_processor.post_process_object_detection(outputs, threshold=settings.detection_threshold)
        names = [detector.config.id2label[label] for label in objects["labels"].tolist()]
        prompt = build_scene_prompt(build_detections("detr", names, objects["scores"], objects["boxes"]), ocr.boxes)
        content = [{"type": "image"}, {"type": "text", "text": f"{prompt.context}\n{prompt.instruction}".strip()}]
        chat = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        blurred_image = blur_text_boxes(image, ocr.boxes)
        inputs = processor(text=f"{chat} {prompt.response_prefix}", images=[blurred_image], return_tensors="pt")
        tokens = captioner.generate(
            **inputs, max_new_tokens=settings.caption_tokens, do_sample=False, eos_token_id=stop_token_ids
        )
        caption = processor.decode(tokens[0, inputs.input_ids.shape[1] :], skip_special_tokens=True)
        [image_states] = encode_images([ImageInput(Meme(Path(path).read_bytes()))])
        [output] = classifier([ClassifierInput(Evidence(ocr, captions=(Caption("vlm", caption),)), image_states)])
        return output.score

    warmup_path, *timed_paths = paths
    score_meme(warmup_path)  # the first call of each model is slow, and counts as start-up
    ready_time = time.perf_counter()
    for path in timed_paths:
        score_meme(path)
    return {
        "start_up": ready_time - START_TIME,
        "seconds_a_meme": (time.perf_counter() - ready_time) / len(timed_paths),
    }


if __name__ == "__main__":
    print(json.dumps(measure_baseline(sys.argv[1:])))
