"""Finds a model's files, on disk or on Hugging Face, and identifies the weights by their hash."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import GatedRepoError, HFValidationError, LocalEntryNotFoundError

from langsplat_st.support.arrays import file_digest
from langsplat_st.support.errors import InputError, SetupError
from langsplat_st.support.safe_writes import replacing
from langsplat_st.support.user_folders import cache_folder

log = logging.getLogger(__name__)

_SMALL_FILES = ["*.json", "*.txt", "*.model"]  # configurations and vocabularies


@dataclass(frozen=True)
class ModelId:
    """The identity of a model, as recorded in a scene."""

    name: str  # on Hugging Face, or an absolute path
    revision: str | None  # the commit on Hugging Face
    sha256: str | None  # of the weights; None if only the name is known and the weights were never read


def locate(name: str, weight_files: tuple[str, ...], revision: str | None = None) -> tuple[Path, ModelId]:
    """The path of a model's weights, and the model's identity. Downloads the weights if necessary.

    `weight_files` lists the file names to look for in a folder, in order of preference.
    """
    local = Path(name).expanduser()
    if local.exists():
        weights = local if local.is_file() else _first_present(local, weight_files)
        name, revision = str(local.resolve()), None
    else:
        weights = _from_hub(name, weight_files, revision)
        revision = weights.parent.name if weights else None
    if weights is None:
        raise InputError(f"{name}: this model has none of the files {', '.join(weight_files)}.")
    return weights, ModelId(name, revision, _digest(weights.resolve()))


def _digest(weights: Path) -> str:
    """The file's hash. Hashing takes a second or two, so it is remembered until the file changes."""
    status = weights.stat()
    version = repr((weights, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    note = cache_folder() / f"weights-{hashlib.sha256(version.encode()).hexdigest()[:24]}.sha256"
    with suppress(OSError):
        return note.read_text(encoding="ascii")
    digest = file_digest(weights)
    with suppress(InputError), replacing(note) as partial:  # the cache folder may be read-only
        partial.write_text(digest, encoding="ascii")
    return digest


def _first_present(folder: Path, names: tuple[str, ...]) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _from_hub(name: str, weight_files: tuple[str, ...], revision: str | None) -> Path | None:
    # The cache comes first, so that a model which is already here costs no request and works offline.
    for cached in (True, False):
        if not cached:
            log.info("Downloading %s from Hugging Face, once.", name)
        for file in weight_files:
            try:
                patterns = [*_SMALL_FILES, file]
                folder = snapshot_download(
                    name, revision=revision, allow_patterns=patterns, local_files_only=cached
                )
            except HFValidationError as error:
                raise InputError(
                    f"{name}: no such file or folder, nor is it a name on Hugging Face."
                ) from error
            except GatedRepoError as error:
                raise SetupError(
                    f"The model {name} is gated. Accept its terms at https://huggingface.co/{name}, and then log in "
                    "with `hf auth login`, or set HF_TOKEN."
                ) from error
            except Exception as error:  # huggingface_hub lets its transfer libraries' own errors through
                if cached and isinstance(error, LocalEntryNotFoundError):
                    continue
                cause = str(error.__cause__ or error).strip().partition("\n")[0]
                raise SetupError(
                    f"The model {name} could not be downloaded from Hugging Face ({cause}). Check its name "
                    "and your connection, or give the path of a local copy."
                ) from error
            if weights := _first_present(Path(folder), (file,)):
                return weights
    return None
