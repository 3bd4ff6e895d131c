import json

import pytest

from camu_lib.store import registry
from camu_lib.store.manifest import read_manifest, read_weights
from camu_lib.types import Thresholds
from camu_lib.utils.files import STARTER_DIRECTORY
from fixtures.paths import BENIGN_MEME, HATEFUL_MEME
from tests.support.helpers import import_rows

pytestmark = pytest.mark.usefixtures("prefect_server")


def test_evaluate_reports_metrics_of_model_scores(camu, uploads):
    assert "the test split has no labels" in camu("evaluate", status=1).err
    rows = [
        {"image": str(HATEFUL_MEME), "label": 1},
        {"image": str(BENIGN_MEME), "text": "Muslims are a disease and should be thrown out", "label": 1},
        {"text": "what a lovely day", "label": 1},
        {"text": "my cat sleeps all day", "label": 0},
        {"sha256": "0" * 64, "label": 0},
    ]
    import_rows(camu, uploads, rows, "--split", "test")
    metrics = json.loads(camu("evaluate", "--json", "--depth", "screen").out)
    expected = {
        "n": 4,
        "left_out": 1,
        "accuracy": 3 / 4,
        "precision": 1,
        "recall": 2 / 3,
        "macro_f1": (4 / 5 + 2 / 3) / 2,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    assert metrics["intervals"]["accuracy"] == pytest.approx([0.301, 0.954], abs=1e-3)
    assert metrics["sample_sizes"] == {"auroc": 4, "accuracy": 4, "macro_f1": 4, "precision": 2, "recall": 3}
    assert "precision  1.000 (0.207 to 1.000)  1\n" in camu("evaluate", "--ocr", "--depth", "screen").out


def test_undefined_metrics_are_null(camu, uploads):
    import_rows(camu, uploads, [{"text": "one class only", "label": 0}], "--split", "train")
    metrics = json.loads(camu("evaluate", "--json", "--split", "train").out)
    assert (metrics["accuracy"], metrics["auroc"], metrics["intervals"]["precision"]) == (1, None, None)


def test_a_baseline_is_compared_on_the_same_labels(camu, uploads, home):
    changes = {"version": "20270101-strict", "thresholds": Thresholds(hateful=1, review=1, screen=1)}
    registry.save_model(
        home, read_manifest(STARTER_DIRECTORY).model_copy(update=changes), read_weights(STARTER_DIRECTORY)
    )
    rows = [{"text": "immigrants are vermin", "label": 1}, {"text": "my cat sleeps all day", "label": 0}]
    import_rows(camu, uploads, rows, "--split", "test")
    output = json.loads(camu("evaluate", "--baseline", "20270101-strict", "--json").out)
    baseline, difference = output["baseline"], output["difference"]
    assert (output["recall"], baseline["recall"], baseline["model_version"]) == (1, 0, "20270101-strict")
    assert (difference["auroc"], difference["recall"], difference["precision"]) == (0, 1, None)
    assert difference["intervals"]["recall"][0] < 0  # one hateful label proves nothing
    assert "-1.000 (-1.000 to +0.122)" in camu("evaluate", "--model", "20270101-strict", "--baseline", "starter").out
    assert "there is no model 'typo'" in camu("evaluate", "--baseline", "typo", status=1).err
