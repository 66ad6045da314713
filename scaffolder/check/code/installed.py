"""Whether the app's interpreter may have a package that the repository does not."""

import os
import re
import sys
from pathlib import Path


def may_be_installed(python: Path, package: str) -> bool:
    """False only if the interpreter's libraries were found, and none of them could be this."""
    prefix = python.parent.parent
    folders = list(prefix.glob("lib/python*/site-packages"))
    if package in sys.stdlib_module_names or not folders:
        return True
    folders += [place for folder in folders for place in _added_to_path(folder)]
    # The name may be in a folder's, a module's, or that of an editable install's record.
    return any(
        package.lower() in re.split(r"[-.]", entry.lower())
        for folder in folders
        for entry in os.listdir(folder)
    )


def _added_to_path(folder: Path) -> list[Path]:
    texts = [file.read_text(errors="replace") for file in folder.glob("*.pth")]
    lines = [line for text in texts for line in text.splitlines() if line]
    return [folder / line for line in lines if os.path.isdir(folder / line)]
