"""The code interpreter, which runs inside a sandbox.

The sandbox has none of these files. The server passes this one as a program, with a call to
`install` that holds the text of them all. An IPython kernel gets them in the same way.
"""

import importlib.machinery
import sys
import types
from typing import Any, Dict, Optional

PACKAGE = "_cordon"
SOURCES: Dict[str, str] = {}  # by file name


class Importer:
    def find_spec(self, name: str, *_: Any) -> Optional[importlib.machinery.ModuleSpec]:
        package, _dot, module = name.partition(".")
        if package != PACKAGE or f"{module}.py" not in SOURCES:
            return None
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader, origin=f"{module}.py")

    def create_module(self, _: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.origin
        exec(compile(SOURCES[name], f"<{PACKAGE}/{name}>", "exec"), vars(module))


def install(sources: Dict[str, str], first_module: str) -> Any:
    """Makes the sources a package, and imports one of its modules."""
    SOURCES.update(sources)
    package = sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    vars(package).update(__path__=[], SOURCES=SOURCES)
    importer: Any = Importer()
    sys.meta_path.append(importer)
    return importlib.import_module(f"{PACKAGE}.{first_module}")
