"""The choices that users make. The command line imports this before it knows that torch is needed."""

from typing import Literal

DetectorName = Literal["built-in", "py-feat"]
