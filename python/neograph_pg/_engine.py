"""Loads the engine, and refuses any release but the one that the store was compiled for."""

from pathlib import Path

import neograph_engine

ENGINE_VERSION = Path(__file__).with_name("engine-version").read_text().strip()

_installed = getattr(neograph_engine, "__version__", "an unknown release")
if _installed != ENGINE_VERSION:
    raise ImportError(
        f"neograph-pg was built for neograph-engine {ENGINE_VERSION}, and {_installed} is "
        f"installed. Run: pip install neograph-engine=={ENGINE_VERSION}"
    )
