"""Writes this release's database, snapshot and model beside this file: `uv run python -m tests.released.make`."""

import gzip
import io
import json
import os
import subprocess
import tarfile
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

import boto3

from fixtures.moto_server import S3_VARIABLES, start_moto_server
from fixtures.paths import CAMU_EXECUTABLE, EXAMPLES_DIRECTORY
from tests.support.helpers import build_meme

OUTPUT_DIRECTORY = Path(__file__).parent
# The smallest model that has every component, on the real encoders.
SMALL_MODEL_VARIABLES = {
    "CAMU_MODEL": json.dumps({"tuned_layers": 1, "rank": 1, "scorer_widths": [8, 8], "fusion_width": 8}),
    "CAMU_TRAINING": json.dumps({"layers": 1, "epochs": 1, "require_gain": False}),
}


def run_camu(*arguments: object) -> None:
    subprocess.run([CAMU_EXECUTABLE, *map(str, arguments)], check=True)


def populate_home(home: Path, endpoint: str) -> None:
    bucket = boto3.resource("s3", endpoint_url=endpoint, region_name="us-east-1").create_bucket(Bucket="uploads")
    for path in EXAMPLES_DIRECTORY.iterdir():
        bucket.upload_file(str(path), path.name)
    bucket.put_object(Key="empty.jpg", Body=b"")
    bucket.put_object(Key="forgotten.png", Body=build_meme("forget me"))
    run_camu("scan", "s3://uploads")
    run_camu("forget", "s3://uploads/forgotten.png")
    rows = ["uri,label,split,decided_by", "s3://uploads/gravel-voters.jpg,benign,test,moderator-1"]
    for number in range(24):
        fruit, color = (("mango", "orange"), ("turnip", "purple"))[number % 2]
        bucket.put_object(Key=f"labelled/{number}.png", Body=build_meme(f"{fruit} number {number}", color))
        rows.append(f"s3://uploads/labelled/{number}.png,{number % 2},train,")
    (home / "decisions.csv").write_text("\n".join(rows))
    run_camu("labels", "import", home / "decisions.csv")
    run_camu("retrain", "--force")
    run_camu("models", "promote", next(home.glob("models/2*")).name)
    run_camu("rescore")


def main() -> None:
    release = tomllib.loads((OUTPUT_DIRECTORY.parent.parent / "pyproject.toml").read_text())["project"]["version"]
    with TemporaryDirectory(prefix="camu-") as directory, start_moto_server() as endpoint:
        home = Path(directory)
        os.environ.update(SMALL_MODEL_VARIABLES | S3_VARIABLES, CAMU_HOME=directory, CAMU_S3__ENDPOINT_URL=endpoint)
        populate_home(home, endpoint)
        with tarfile.open(fileobj=(models := io.BytesIO()), mode="w") as archive:
            archive.add(home / "models", "models")
        for name, content in {
            ".duckdb": (home / "private" / "camu.duckdb").read_bytes(),
            "-snapshot.duckdb": (home / "verdicts.duckdb").read_bytes(),
            "-models.tar": models.getvalue(),
        }.items():
            (OUTPUT_DIRECTORY / f"{release}{name}.gz").write_bytes(gzip.compress(content))


if __name__ == "__main__":
    main()
