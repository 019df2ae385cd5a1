"""Telling the errors that the machine causes from those for which a build is to blame."""

import errno
import re
from pathlib import Path

from ..errors import Error, MachineError
from ..postgres.workspace import Workspace

_MACHINES_FAULT = re.compile(
    r"could not fork|could not (map|create) .*shared memory|Disk quota"
    # A server's process that runs out of its own descriptors has leaked them.
    r"|Too many open files in system|\A(?![\s\S]*(ERROR|FATAL):)[\s\S]*Too many open files"
)


def of_the_machine(error: Error | OSError, workspace: Workspace) -> str | None:
    """What to tell the user, if the machine is at fault and `error` does not say so already."""
    if isinstance(error, MachineError):
        return None
    if isinstance(error, OSError) and error.errno == errno.ENOSPC and error.filename:
        folder = Path(error.filename2 or error.filename).parent
        if not folder.is_relative_to(workspace.root):
            return f"the disk of {folder} is full\n{error}"
    if workspace.is_full() or "No space left" in str(error):
        place = workspace.root.parent
        return f"the disk of {place} is full: free it or set --pa-work-dir\n{error}"
    ours = isinstance(error, OSError) or _MACHINES_FAULT.search(str(error))
    return str(error) if ours else None
