"""The trained models in CAMU_HOME and the champion history. They are files, so that `check` needs no database."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp

from camu_lib.store.manifest import MANIFEST_FILE_NAME, WEIGHTS_FILE_NAME, Manifest, read_manifest
from camu_lib.types import CamuError
from camu_lib.utils.files import STARTER_DIRECTORY, ensure_directory, write_atomically

STARTER_NAME = "starter"  # stored instead of its version, which changes between releases


def read_champion_history(home: Path) -> list[Path]:
    """Return the directories of the starter and of each model that was promoted and not rolled back."""
    history_path = home / "models" / "champions"
    names = history_path.read_text(errors="replace").split() if history_path.exists() else []
    return [
        STARTER_DIRECTORY,
        *(STARTER_DIRECTORY if name == STARTER_NAME else home / "models" / name for name in names),
    ]


def serialize_champion_history(directories: Sequence[Path]) -> str:
    return "".join(f"{STARTER_NAME if path == STARTER_DIRECTORY else path.name}\n" for path in directories[1:])


def write_champion_history(home: Path, serialized_history: str) -> None:
    write_atomically(ensure_directory(home, "models") / "champions", serialized_history.encode())


def get_champion(home: Path) -> Path:
    """Return the directory of the model that scans use."""
    return read_champion_history(home)[-1]


def get_model_version(model_directory: Path) -> str:
    return read_manifest(model_directory).version if model_directory == STARTER_DIRECTORY else model_directory.name


def list_models(home: Path) -> dict[str, Path]:
    directories = [STARTER_DIRECTORY, *sorted(path.parent for path in home.glob(f"models/[!.]*/{MANIFEST_FILE_NAME}"))]
    return {get_model_version(path): path for path in directories}


def find_model(home: Path, version: str) -> Path:
    model_directory = STARTER_DIRECTORY if version == STARTER_NAME else list_models(home).get(version)
    if model_directory is None:
        raise CamuError(f"there is no model {version!r}; `camu models list` shows the available versions")
    return model_directory


def save_model(home: Path, manifest: Manifest, weights: bytes) -> Path:
    models_directory = ensure_directory(home, "models")
    partial_directory = Path(mkdtemp(prefix=".", dir=models_directory))
    write_atomically(partial_directory / WEIGHTS_FILE_NAME, weights)
    write_atomically(partial_directory / MANIFEST_FILE_NAME, manifest.model_dump_json(indent=2).encode() + b"\n")
    return partial_directory.rename(models_directory / manifest.version)
