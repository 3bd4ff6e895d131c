"""The benchmark that reproduces the paper's results table, with tiny random weights."""

import json
import subprocess
import sys

from PIL import Image

from fixtures.paths import REPOSITORY_ROOT

ROWS_PER_SPLIT = 12


def save_hateful_memes_files(directory):
    """Use the layout of the Hateful Memes data set. Red images are hateful and blue ones are benign."""
    (directory / "img").mkdir()
    for split_index, file_name in enumerate(("train.jsonl", "dev_seen.jsonl", "test_seen.jsonl")):
        with (directory / file_name).open("w") as file:
            for index in range(split_index * ROWS_PER_SPLIT, (split_index + 1) * ROWS_PER_SPLIT):
                label, image_path = index % 2, f"img/{index}.png"
                Image.new("RGB", (32, 32), (250 * label, index, 250 * (1 - label))).save(directory / image_path)
                print(json.dumps({"img": image_path, "text": f"text {index // 2}", "label": label}), file=file)


def test_paper_benchmark_prints_selected_row(paper_profile, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMU_TRAINING__EPOCHS", "1")
    monkeypatch.setenv("CAMU_READERS__CAPTION_TOKENS", "2")
    save_hateful_memes_files(tmp_path)
    command = [sys.executable, "-m", "benchmarks.paper", tmp_path, "2"]
    result = subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    header, values = (line.strip("| ").split(" | ") for line in result.stdout.splitlines())
    row = dict(zip(header, values, strict=True))
    assert row["Model"] == "All three losses"
    assert 0 <= float(row["AUROC"].split()[0]) <= 1
