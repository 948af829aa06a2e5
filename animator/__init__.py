"""Make a portrait act like the face in a video."""

from pathlib import Path

import lazy_loader

# In a checkout, `cli` and `models` lie beside this folder. Installing moves them inside it.
if not Path(__file__).with_name("cli").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

# The names are listed in __init__.pyi. torch takes a second to import, which `animate --help` must not pay.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
