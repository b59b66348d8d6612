"""Gets a data set into a folder: from Hugging Face, or from a zip or a folder that the user has."""

import logging
import shutil
from pathlib import Path

from huggingface_hub import snapshot_download

from langsplat_st.evaluation.manifests import Manifest
from langsplat_st.support.archives import unpack
from langsplat_st.support.errors import InputError, SetupError
from langsplat_st.support.safe_writes import scratch_folder

log = logging.getLogger(__name__)


def fetch(manifest: Manifest, folder: Path, source: Path | None = None) -> None:
    """Puts a data set in `folder`, from `source` or else by downloading it.

    The folder is filled only once the data is complete and checked. If it already has files, they are only checked.
    """
    if source and not source.exists():
        raise InputError(f"{source}: no such file or folder.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: this is a file, and a data set is a folder.")
    if folder.exists() and any(folder.iterdir()):
        if _root_within(manifest, folder) != folder:
            raise InputError(f"{folder}: this folder holds something other than {manifest.name}.")
        manifest.check(folder)
        if source and not source.samefile(folder):
            log.warning("%s already has %s, so %s was not used.", folder, manifest.name, source)
        return
    source = source or _download(manifest)
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(folder.parent) as scratch:
        unpacked, staged = Path(scratch, "unpacked"), Path(scratch, "staged")
        root = _root_within(manifest, source)
        if root is None:
            for archive in [source] if source.is_file() else sorted(source.glob("*.zip")):
                unpack(archive, unpacked)
            root = _root_within(manifest, unpacked)
        if root is None:
            example = manifest.labels(Path(), next(iter(manifest.scenes)))
            raise InputError(f"{source}: this is not {manifest.name}, which has folders such as {example}.")
        try:
            manifest.check(root)
        except InputError as error:
            raise InputError(str(error).replace(str(unpacked), str(source))) from error
        for scene in manifest.scenes:
            for place in (manifest.capture, manifest.labels):
                shutil.copytree(place(root, scene), place(staged, scene), copy_function=shutil.copyfile)
        for copied in (path for path in staged.rglob("*") if path.is_dir()):
            # A read-only source would otherwise leave a copy that cannot be removed.
            copied.chmod(copied.stat().st_mode | 0o200)
        if not folder.exists():
            staged.rename(folder)
            return
        # Move into the existing empty folder instead of replacing it: it may be a shell's working directory.
        for part in list(staged.iterdir()):
            shutil.move(part, folder)


def _root_within(manifest: Manifest, folder: Path) -> Path | None:
    """The data set's root, at most two levels below `folder`, or None.

    Archives often wrap everything in a folder or two. Those made on macOS repeat the tree in __MACOSX, which is
    skipped.
    """
    candidates = [folder, *sorted(folder.glob("*/")), *sorted(folder.glob("*/*/"))] if folder.is_dir() else []
    real = (root for root in candidates if "__MACOSX" not in root.parts)
    return next(
        (root for root in real if any(manifest.labels(root, scene).is_dir() for scene in manifest.scenes)),
        None,
    )


def _download(manifest: Manifest) -> Path:
    sources = manifest.sources
    where = f"from {sources.by_hand}" if sources.by_hand else "yourself"
    by_hand = f"Get it {where}, and give the zip or folder with `source`."
    if sources.hugging_face is None:
        raise SetupError(f"{manifest.name} is not on Hugging Face. {by_hand}")
    try:
        return Path(snapshot_download(sources.hugging_face, repo_type="dataset"))
    except Exception as error:  # huggingface_hub lets its transfer libraries' own errors through
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise SetupError(
            f"{sources.hugging_face} could not be downloaded from Hugging Face ({cause}). {by_hand}"
        ) from error
