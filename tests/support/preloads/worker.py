"""The imports that every worker begins with, and those of the tests' small apps."""

import encodings.idna  # noqa: F401
import pathlib
import sys
import urllib.request  # noqa: F401
from importlib import import_module
from importlib.util import find_spec

PACKAGE = "_scaffold_worker"

package = sys.modules[PACKAGE] = type(sys)(PACKAGE)
package.__path__ = [str(pathlib.Path(find_spec("scaffolder").origin).resolve().with_name("worker"))]
import_module(f"{PACKAGE}.startup")
# The worker's script makes the package again, and looks for this module in that.
del sys.modules[f"{PACKAGE}.startup"]
