"""The folder that holds the database and the secret key, readable only by its owner."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs


def prepare(chosen: str) -> Path:
    folder = Path(chosen).expanduser().resolve() if chosen else platformdirs.user_data_path("lineup")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def secret_key(folder: Path) -> str:
    path = folder / "secret-key"
    if not path.exists():
        # Linked into place whole, so that two first starts agree and a crash leaves no half key.
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()
