"""Listing folders as a user sees them: without hidden files, and whatever the case of a name."""

import os
from pathlib import Path, PurePath
from typing import TypeVar

from pyramids.io.images.reader import IMAGE_SUFFIXES

Pure = TypeVar("Pure", bound=PurePath)


def find_files(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """The matching files at any depth, sorted. Hidden files and folders are passed over."""
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if _is_visible(name) and not _leads_back(Path(parent, name))]
        found += [Path(parent, name) for name in files if _is_visible(name) and name.lower().endswith(suffixes)]
    return sorted(found)


def without_suffix(path: Pure) -> Pure:
    """``a`` for ``a.png``, and for ``a.nii.gz``."""
    return (path.with_suffix("") if path.name.lower().endswith(".nii.gz") else path).with_suffix("")


def subfolders(folder: Path) -> list[Path]:
    """The visible ones, sorted."""
    return sorted(each for each in folder.iterdir() if each.is_dir() and _is_visible(each.name))


def child(folder: Path, *names: str) -> Path | None:
    """The first of these lower-case names that the folder holds."""
    children = {each.name.lower(): each for each in folder.iterdir()}
    return next((children[name] for name in names if name in children), None)


def _leads_back(folder: Path) -> bool:
    """Whether this is a link to a folder above it, which would give the same files again and again."""
    return folder.is_symlink() and any(folder.samefile(above) for above in folder.absolute().parents)


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX", "@eaDir"))
