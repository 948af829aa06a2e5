"""Where downloaded and converted models are kept."""

import os
from pathlib import Path

import platformdirs


def models_folder() -> Path:
    """Return the folder for downloaded models: ANIMATOR_MODELS, or else the user's cache."""
    return Path(os.environ.get("ANIMATOR_MODELS") or platformdirs.user_cache_path("animator"))
