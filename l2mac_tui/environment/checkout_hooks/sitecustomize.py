"""A project's own Python loads this when it starts in a checkout, so it must suit any version of Python 3.

With no sandbox, an editable install would import the store's code. This leads such imports into the checkout.
"""

# ruff: noqa: PTH110

import os
import sys
from importlib.util import spec_from_file_location
from typing import Any

_STORE = os.environ.get("L2MAC_STORE", "")
_CHECKOUT = os.environ.get("L2MAC_CHECKOUT", "")


def _in_checkout(path: str) -> str:
    """Return the checkout's path for a file of the project's own code, and any other path as it is."""
    is_own_code = (path + os.sep).startswith(_STORE + os.sep) and "-packages" not in path
    is_interpreter = path.startswith(sys.base_prefix + os.sep) and sys.base_prefix.startswith(_STORE + os.sep)
    if is_own_code and not is_interpreter:
        return _CHECKOUT + path[len(_STORE) :]
    return path


class _CheckoutFinder:
    """Redirects the installs that find a package through a finder of their own, and not through sys.path."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = self._ask_later_finders(name, path, target)
        if spec is None or not spec.origin:
            return spec
        origin = _in_checkout(spec.origin)
        if origin == spec.origin:
            return spec
        if not os.path.exists(origin):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec_from_file_location(name, origin)

    def _ask_later_finders(self, name: str, path: Any, target: Any) -> Any:
        position = sys.meta_path.index(self)
        for finder in sys.meta_path[position + 1 :]:
            if hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec:
                    return spec
        return None


if _STORE:
    sys.path[:] = [_in_checkout(folder) for folder in sys.path]
    sys.meta_path.insert(0, _CheckoutFinder())
if os.environ.get("L2MAC_ONLY"):
    __import__("l2mac_only")
