import pytest
import torch
from PIL import Image

from camu_lib.config.sections import ComputeSettings, ExtractorSettings
from camu_lib.extractors.grounding.grounder import Grounder, GrounderInput
from camu_lib.media.decode import Meme
from fixtures.image_variants import encode_image
from fixtures.paths import BENIGN_MEME, HATEFUL_MEME
from tests.support.tiny_paper_models import TAGS


@pytest.fixture(scope="module")
def grounder(paper_weights):
    compute = ComputeSettings(device="cpu", precision="float32")
    return Grounder(paper_weights["CAMU_READERS__DETECTOR"], 0.4, compute).load_model()


def test_long_query_is_split_between_tags(grounder):
    assert [grounder.tokenizer.decode(query.token_ids) for query in grounder.build_queries(TAGS[:4])] == [
        "[CLS] cat. coffee cup. [SEP]",
        "[CLS] st bernard. rocket. [SEP]",
    ]


def test_box_is_assigned_a_whole_tag(grounder):
    query = next(grounder.build_queries(TAGS[:4]))
    logits = torch.full((3, 20), -9.0)
    logits[0, [2, 12]] = torch.tensor([1.0, 2.0])  # a token of "cat", and one of "cup"
    logits[1, 4] = 9  # a full stop
    logits[2, 3] = 0
    detections = grounder.assign_tags(query, logits, torch.tensor([[-0.1, 0.25, 0.5, 1]] * 3))
    assert [(detection.name, detection.confidence, detection.box) for detection in detections] == [
        ("Coffee cup", 0.8808, (0, 0.25, 0.5, 1)),
        ("cat", 0.5, (0, 0.25, 0.5, 1)),
    ]


def test_detections_are_independent_of_batch(grounder):
    inputs = [
        GrounderInput(Meme(BENIGN_MEME.read_bytes()), TAGS),
        GrounderInput(Meme(HATEFUL_MEME.read_bytes()), TAGS[:1]),
        GrounderInput(Meme(encode_image(Image.new("RGB", (900, 1)))), TAGS[:2]),
        GrounderInput(Meme(encode_image(Image.new("RGB", (1, 1)))), []),
    ]
    batch_outputs = grounder(inputs)
    assert list(map(bool, batch_outputs)) == [True, True, True, False]
    for item, expected in zip(inputs, batch_outputs, strict=True):
        [actual] = grounder([item])
        assert [(detection.name, detection.box) for detection in actual] == [
            (detection.name, pytest.approx(detection.box, abs=1e-3)) for detection in expected
        ]


def test_tagger_with_closed_set_detector_is_rejected(paper_profile, camu, monkeypatch):
    monkeypatch.setenv("CAMU_READERS__DETECTOR", ExtractorSettings().detector)
    assert "must be GroundingDINO" in camu("check", BENIGN_MEME, "--text", "a", "--depth", "full", status=1).err
