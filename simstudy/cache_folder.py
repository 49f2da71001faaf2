"""The one place outside an output folder where anything is written."""

import os
from pathlib import Path

from platformdirs import user_cache_path

CACHE_FOLDER = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("simstudy"))
