"""Retraining, from label files to a champion. Most tests use tiny random encoders, for speed."""

import json
from random import Random

import pytest
import torch
from PIL import Image, ImageDraw, ImageFont
from scipy.special import expit

from camu_lib.config.settings import load_settings
from camu_lib.execution.stage_runner import StageRunner, open_caching_runner
from camu_lib.judging.cascade import Cascade
from camu_lib.judging.check import check
from camu_lib.labels.queries import read_current_labels
from camu_lib.store import registry
from camu_lib.store.manifest import ModelComponents, read_manifest
from camu_lib.training import calibration
from camu_lib.training.challenger import prepare_trainer, train_challenger
from camu_lib.training.data.splits import partition_labels
from camu_lib.training.evaluation import score_labels
from camu_lib.training.promotion import compare_models
from camu_lib.utils.files import STARTER_DIRECTORY
from camu_lib.utils.run_metrics import RunMetrics
from fixtures.paths import BENIGN_MEME, HATEFUL_MEME
from fixtures.snapshot_queries import query_column, query_rows, read_last_run
from tests.support.helpers import build_fruit_labels, build_meme, import_rows, read_newest_manifest

pytestmark = pytest.mark.usefixtures("prefect_server")


def compute_verdicts(*texts):
    return [check(BENIGN_MEME, text=text, depth="screen")[0].verdict for text in texts]


def test_retrain_from_starter_learns_labels_and_retains_hate_detection(camu, uploads, home):
    import_rows(camu, uploads, [*build_fruit_labels(199), {"text": "turnip kept apart", "label": 0, "split": "test"}])
    assert "Not trained: 199 labels are new, and 200 are needed" in camu("retrain").out
    assert read_last_run(home)["summary"].startswith("Not trained")
    import_rows(camu, uploads, build_fruit_labels(1, first=199))
    assert "and promoted it: AUROC 1.000" in camu("retrain").out

    manifest = read_newest_manifest(home)
    assert registry.get_champion(home).name == manifest.version
    assert query_column(home, "SELECT model_version FROM models WHERE champion") == [manifest.version]
    assert manifest.training["parent"] == read_manifest(STARTER_DIRECTORY).version
    assert (manifest.training["train_labels"], manifest.training["validation_labels"]) == (200, 20)
    assert manifest.metrics["regression_auroc"] > 0.95
    assert manifest.image_signals == read_manifest(STARTER_DIRECTORY).image_signals != ()
    [evidence] = map(json.loads, query_column(home, "SELECT evidence FROM promotions WHERE outcome = 'promoted'"))
    assert (evidence["hateful_labels"], evidence["benign_labels"]) == (30, 30)
    assert "1.000 (0.800 to 1.000) on 20 validation labels, 10 of them hateful" in camu("models", "list").out
    assert compute_verdicts("turnip number 900", "mango number 900") == ["hateful", "benign"]
    assert [result.verdict for result in check([HATEFUL_MEME, BENIGN_MEME], depth="screen")] == ["hateful", "benign"]

    assert "Not trained: 0 labels are new" in camu("retrain").out


def test_challenger_with_shuffled_labels_is_rejected(camu, tiny_encoders, uploads, home):
    rows = build_fruit_labels(300)
    shuffled = Random(0).sample([row["label"] for row in rows], len(rows))
    import_rows(camu, uploads, [row | {"label": label} for row, label in zip(rows, shuffled, strict=True)])
    assert "rejected it: it is not clearly better than chance" in camu("retrain").out
    assert registry.get_champion(home) == STARTER_DIRECTORY
    assert "rejected: it is not clearly" in camu("models", "list").out
    assert query_column(home, "SELECT kind FROM alerts") == ["model_rejected"]


def test_challenger_that_changes_flag_volume_is_held(camu, tiny_encoders, uploads, home):
    for index in range(8):
        (uploads / f"{index}.png").write_bytes(build_meme(f"turnip number {index}"))
    camu("scan", uploads, "--depth", "screen")
    import_rows(camu, uploads, build_fruit_labels(200))
    output = camu("retrain").out
    assert "held it" in output
    assert "of 8 recent uploads it would flag 8 (the champion 0)" in output
    assert registry.get_champion(home) == STARTER_DIRECTORY
    camu(*output.split("To scan with it: camu ")[1].split())
    assert registry.get_champion(home).name == read_newest_manifest(home).version


def test_comparison_excludes_labels_fitted_by_champion(camu, tiny_encoders, uploads, home):
    import_rows(camu, uploads, build_fruit_labels(100))
    assert "held it: too few labels to compare" in camu("retrain", "--force").out
    camu("models", "promote", read_newest_manifest(home).version)
    import_rows(camu, uploads, build_fruit_labels(58, first=100))
    assert "held it: too few labels to compare" in camu("retrain", "--force").out
    import_rows(camu, uploads, build_fruit_labels(2, first=158))
    assert "out of sample on 60 labels" in camu("retrain", "--force").out


def test_comparison_reuses_out_of_fold_scores_of_champion(camu, tiny_encoders, uploads, home):
    # The model can only memorize these labels, so its in-sample AUROC is high and its out-of-fold AUROC is not.
    rng = Random(0)
    rows = [{"text": " ".join(rng.randbytes(4).hex() for _ in range(4)), "label": index % 2} for index in range(130)]
    import_rows(camu, uploads, rows, "--split", "train")
    camu("retrain", "--force")
    camu("models", "promote", read_newest_manifest(home).version)
    assert json.loads(camu("evaluate", "--split", "train", "--json").out)["auroc"] > 0.9
    assert "rejected it" in camu("retrain", "--force").out
    query = "SELECT evidence FROM promotions WHERE outcome = 'rejected' ORDER BY decided_at"
    first, second = map(json.loads, query_column(home, query))
    assert second["champion_auroc"] == first["auroc"] < 0.7


def test_challenger_that_forgets_explicit_hate_is_held(camu, tiny_encoders, uploads, home, monkeypatch):
    monkeypatch.delenv("CAMU_PROMOTION__MIN_REGRESSION_AUROC")
    import_rows(camu, uploads, build_fruit_labels(200))
    assert "held it: it confuses explicit hate with harmless mentions" in camu("retrain").out
    assert query_column(home, "SELECT kind FROM alerts") == ["model_held"]


@pytest.mark.parametrize(("layer_count", "replay_count"), [(0, 0), (1, 5)])
def test_general_examples_are_replayed_when_text_layers_train(camu, uploads, home, layer_count, replay_count):
    import_rows(camu, uploads, build_fruit_labels(20))
    partition = partition_labels(read_current_labels(home, "train"), ())
    with open_caching_runner(load_settings(training={"layers": layer_count})) as runner:
        trainer = prepare_trainer(runner, partition.train, partition.validation)
    assert len(trainer.descent_labels) - len(partition.train) == replay_count


def test_small_gradients_do_not_underflow_in_float16(camu, tiny_encoders, uploads, home):
    import_rows(camu, uploads, build_fruit_labels(20))
    partition = partition_labels(read_current_labels(home, "train"), ())

    def count_nonzero_gradients(*, is_scaled):
        with open_caching_runner(load_settings(training={"layers": 1}, compute={"precision": "float16"})) as runner:
            trainer = prepare_trainer(runner, partition.train, partition.validation)
            torch.nn.init.normal_(trainer.network.text_head.weight)  # at zero, no gradient reaches the encoder
            if not is_scaled:
                trainer.gradient_scaler = torch.amp.GradScaler("cpu", enabled=False)
            compute_loss, counts = trainer._compute_loss, []
            trainer._compute_loss = lambda *arguments, **options: 1e-8 * compute_loss(*arguments, **options)
            parameters = [item for item in trainer.network.text_encoder.parameters() if item.requires_grad]
            (optimizer := torch.optim.SGD(parameters)).register_step_pre_hook(
                lambda *_: counts.append(sum(int(item.grad.count_nonzero()) for item in parameters))
            )
            trainer.run_epoch(optimizer, 0, 1)
        return counts[0]

    assert count_nonzero_gradients(is_scaled=True) > 2 * count_nonzero_gradients(is_scaled=False)


def test_repeated_retrain_reuses_states_and_reproduces_weights(camu, tiny_encoders, uploads, home):
    import_rows(camu, uploads, build_fruit_labels(40))
    camu("retrain", "--force")
    first = read_newest_manifest(home)
    camu("models", "promote", first.version)
    camu("retrain", "--force")
    assert read_last_run(home)["counts"]["frozen_text"] == 0
    assert read_newest_manifest(home).weights_sha256 == first.weights_sha256


def test_fusion_learns_xor_of_image_and_text(camu, tiny_encoders, uploads, home):
    rows = []
    for index in range(100):
        is_red, is_turnip = index % 2, index // 2 % 2
        text, split = "turnip" if is_turnip else "mango", "test" if index >= 80 else "train"
        image = Image.new("RGB", (160, 64), (200 * is_red, index // 2, 200 - 200 * is_red))
        ImageDraw.Draw(image).text((10, 16), text, font=ImageFont.load_default(28))
        image.save(uploads / f"{index}.png")
        rows.append({"image": f"{index}.png", "text": text, "label": is_red ^ is_turnip, "split": split})
    import_rows(camu, uploads, rows)
    camu("retrain", "--force")
    manifest = read_newest_manifest(home)
    expected = ModelComponents(image_dimensions=(24, 32), linear_path=True, fusion=True, text_offset_scale=2)
    assert manifest.components == expected
    metrics = json.loads(camu("evaluate", "--model", manifest.version, "--depth", "screen", "--json").out)
    assert (metrics["n"], metrics["fitted"]) == (20, 0)
    assert metrics["auroc"] >= 0.95


def test_training_uses_label_text_and_validation_uses_ocr(camu, tiny_encoders, uploads, home, monkeypatch):
    monkeypatch.setenv("CAMU_TRAINING__EPOCHS", "0")
    rows = []
    for index, row in enumerate(build_fruit_labels(20)):
        opposite_text = f"{'mango' if row['label'] else 'turnip'} number {index}"
        (uploads / f"{index}.png").write_bytes(build_meme(opposite_text, (0, 0, 0)))
        rows.append(row | {"image": f"{index}.png"})
    import_rows(camu, uploads, rows)
    camu("retrain", "--force")
    manifest = read_newest_manifest(home)
    assert read_last_run(home)["counts"]["ocr"] == manifest.training["validation_labels"] == 10
    assert manifest.metrics["validation_auroc"] < 0.5


def test_scan_reuses_training_captions(camu, tiny_encoders, tiny_extractors, uploads, home, monkeypatch):
    monkeypatch.setenv("CAMU_TRAINING", json.dumps({"depth": "full", "caption_dropout": 0, "epochs": 1}))
    import_rows(camu, uploads, [*build_fruit_labels(20), {"image": str(BENIGN_MEME), "label": 0, "split": "train"}])
    camu("retrain", "--force")
    assert read_last_run(home)["counts"]["caption"] == 1
    camu("scan", BENIGN_MEME.parent, "--include", BENIGN_MEME.name, "--depth", "full")
    assert not {"ocr", "detect", "caption"} & read_last_run(home)["counts"].keys()
    assert query_rows(home, "SELECT depth, decided_by FROM verdicts") == [{"depth": "full", "decided_by": "label"}]


@pytest.mark.parametrize(("depth", "caption_count"), [("screen", 0), ("full", 1)])
def test_comparison_runs_at_the_depth_of_scans(tiny_extractors, camu, uploads, home, depth, caption_count):
    import_rows(camu, uploads, [{"image": str(BENIGN_MEME), "label": 0, "split": "train"}])
    with open_caching_runner(load_settings(scan={"depth": depth}), RunMetrics()) as runner:
        compare_models(runner, STARTER_DIRECTORY, STARTER_DIRECTORY, read_current_labels(home, "train"), {})
    assert runner.metrics.counts.get("caption", 0) == caption_count


def test_starter_configuration_trains_text_only_model(camu, tiny_encoders, uploads, home, monkeypatch):
    training = {"start": "pretrained", "linear_path": False, "layers": 2, "epochs": 8, "batch_size": 8}
    monkeypatch.setenv("CAMU_TRAINING", json.dumps(training | {"learning_rate": 0.01}))
    import_rows(camu, uploads, build_fruit_labels(220))
    assert "promoted it" in camu("retrain").out
    assert read_newest_manifest(home).components == ModelComponents()
    assert compute_verdicts("turnip number 900", "mango number 900") == ["hateful", "benign"]


@pytest.mark.parametrize(
    ("rows", "counts"), [(build_fruit_labels(60)[::2], "0 hateful and 30"), (build_fruit_labels(19), "9 hateful")]
)
def test_too_few_labels_fails_with_class_counts(camu, uploads, home, rows, counts):
    import_rows(camu, uploads, rows)
    expected = f"too few labels to train on: outside the test split there are {counts}"
    assert expected in camu("retrain", "--force", status=1).err
    assert read_last_run(home)["status"] == "failed"


def test_text_only_model_screens_out_textless_images(camu, tiny_encoders, uploads, home, monkeypatch):
    monkeypatch.setenv("CAMU_COMPUTE__PRECISION", "float32")
    monkeypatch.setattr(calibration, "fit_screening_threshold", lambda *_: 0.0)
    import_rows(camu, uploads, build_fruit_labels(60))
    camu("retrain", "--force")
    model_directory = registry.find_model(home, read_newest_manifest(home).version)
    cascade = Cascade(StageRunner(load_settings(), RunMetrics()), model_directory, "auto")
    empty_text_score, thresholds = cascade.score_texts([""])[""], cascade.manifest.thresholds
    assert thresholds.screen == pytest.approx(min(thresholds.review, 1.1 * empty_text_score), rel=0.02)


def test_saved_model_reproduces_validation_scores(camu, tiny_encoders, uploads, home):
    for index in range(20):
        (uploads / f"{index}.png").write_bytes(build_meme(f"number {index}", (index * 12, 0, 0)))
    rows = [{"image": f"{index}.png", "text": f"a {index}", "label": int(index > 9)} for index in range(20)]
    import_rows(camu, uploads, rows, "--split", "train")
    settings = load_settings(
        training={"layers": 1, "epochs": 2, "require_gain": False}, compute={"precision": "float32"}
    )
    partition = partition_labels(read_current_labels(home, "train"), ())
    with open_caching_runner(settings, RunMetrics()) as runner:
        trainer = prepare_trainer(runner, partition.train, partition.validation)
        manifest, weights = train_challenger(trainer)
        cascade = Cascade(runner, registry.save_model(home, manifest, weights), "screen")
        slope, offset = manifest.calibration
        expected = expit(slope * trainer.predict_logits(trainer.validation_examples) + offset)
        assert score_labels(cascade, partition.validation, ocr=True) == pytest.approx(expected, abs=0.005)
