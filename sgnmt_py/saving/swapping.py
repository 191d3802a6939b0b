"""Two ways to put new files into a folder. Neither ever leaves old files of an output beside new ones."""

import ctypes
import os
import shutil
from pathlib import Path

from sgnmt_py.saving.workspace import Workspace

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


def exchange_folder(folder: Path, twin: Path, workspace: Workspace, draft: Path, obsolete: set[str]) -> bool:
    """In one step: a twin of the folder is built of hard links, and the two change places.

    False if that cannot be done, as with the user's subfolders, mount points, network disks and other systems.
    """
    shutil.rmtree(twin, ignore_errors=True)  # of a run that was killed here
    try:
        if folder.samefile(os.curdir):  # the user's shell would be left in a folder that is gone
            return False
        present = set(os.listdir(folder))
        new = set(os.listdir(draft))
        kept = present - new - obsolete - {workspace.folder.name}
        _make_like(folder, twin)
        _link(folder, kept, twin)
        subfolders = {entry.name for entry in os.scandir(draft) if entry.is_dir()}
        if not all(_is_superseded(folder / name, draft / name) for name in subfolders):
            return False
        _link(draft, new - subfolders, twin)
        for name in subfolders:
            _make_like((folder if name in present else draft) / name, twin / name)
            _link(draft / name, set(os.listdir(draft / name)), twin / name)
        (twin / workspace.folder.name).mkdir()
        _link(workspace.folder, {workspace.lock_path.name}, twin / workspace.folder.name)
        return _is_unchanged(folder, present, kept, twin) and _exchange(folder, twin)
    except OSError:
        return False
    finally:
        shutil.rmtree(twin, ignore_errors=True)


def replace_files(folder: Path, draft: Path, new: set[str], obsolete: set[str]) -> None:
    """One by one. The first file goes first and comes last, so that a half-done swap cannot pass for a short output."""
    for name in sorted(perhaps_in(folder, new | obsolete)):
        (folder / name).unlink(missing_ok=True)
    for subfolder in {name.rpartition(os.sep)[0] for name in new}:
        (folder / subfolder).mkdir(parents=True, exist_ok=True)
    for name in sorted(new, reverse=True):
        os.replace(f"{draft}{os.sep}{name}", f"{folder}{os.sep}{name}")  # joining Paths takes as long as the move


def perhaps_in(folder: Path, names: set[str]) -> set[str]:
    """Without the names that the folder surely lacks. One listing is far cheaper than asking for each."""
    present = set(os.listdir(folder))
    return {name for name in names if name.partition(os.sep)[0] in present}


def _is_superseded(old: Path, new: Path) -> bool:
    """Whether nothing is lost if the new subfolder takes the old one's place."""
    return not os.path.lexists(old) or (not old.is_symlink() and set(os.listdir(old)) <= set(os.listdir(new)))


def _make_like(folder: Path, twin: Path) -> None:
    status = folder.stat()
    twin.mkdir()
    os.chown(twin, status.st_uid, status.st_gid)
    shutil.copystat(folder, twin)


def _link(source: Path, names: set[str], target: Path) -> None:
    for name in names:
        os.link(os.path.join(source, name), os.path.join(target, name), follow_symlinks=False)


def _is_unchanged(folder: Path, present: set[str], kept: set[str], twin: Path) -> bool:
    """What another program put there while the twin was built would be lost."""
    same_files = all(os.path.samestat((folder / name).lstat(), (twin / name).lstat()) for name in kept)
    return same_files and set(os.listdir(folder)) == present


def _exchange(one: Path, other: Path) -> bool:
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    return rename is not None and rename(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE) == 0
