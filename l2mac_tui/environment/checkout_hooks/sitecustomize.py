"""Loaded as a project's own Python starts in a checkout, so it must suit any version of Python 3.

With no sandbox, an editable install would import the store's code. This leads such imports into the checkout.
"""

# ruff: noqa: PTH110

import os
import sys
from importlib.util import spec_from_file_location
from typing import Any

_STORE = os.environ.get("L2MAC_STORE", "")
_CHECKOUT = os.environ.get("L2MAC_CHECKOUT", "")


def _moved(path: str) -> str:
    is_own_code = (path + os.sep).startswith(_STORE + os.sep) and "-packages" not in path
    is_interpreter = path.startswith(sys.base_prefix + os.sep) and sys.base_prefix.startswith(_STORE + os.sep)
    return _CHECKOUT + path[len(_STORE) :] if is_own_code and not is_interpreter else path


class _IntoCheckout:
    """For installs that find a package through a finder of their own."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        later: Any = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None or not spec.origin or _moved(spec.origin) == spec.origin:
            return spec
        if not os.path.exists(_moved(spec.origin)):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec_from_file_location(name, _moved(spec.origin))


if _STORE:
    sys.path[:] = map(_moved, sys.path)
    sys.meta_path.insert(0, _IntoCheckout())
if os.environ.get("L2MAC_ONLY"):
    __import__("l2mac_only")
