"""Where a local route's checkpoint is, and how much fetching it would download."""

import io
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from planner.values import excerpt, loads

# Weights, tokenizer and template. No pickles, no code, and no copies in other formats.
FILES = {
    "allow_patterns": ["*.json", "model*.safetensors", "*.txt", "*.jinja", "*.model"],
    "ignore_patterns": ["*/*"],
}


class Unusable(Exception):
    """The model cannot run this request. The message says why and what to do."""


@cache
def local_engine_installed() -> bool:
    return bool(find_spec("torch") and find_spec("transformers"))


def on_disk(name: str) -> Path | None:
    """The checkpoint's folder, if all its weights are here. It asks no server."""
    from huggingface_hub import try_to_load_from_cache

    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    try:
        config = try_to_load_from_cache(name, "config.json")
    except ValueError:
        return None
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    index = folder / "model.safetensors.index.json"
    weights = set(loads(index.read_bytes())["weight_map"].values()) if index.exists() else {"model.safetensors"}
    has_vocabulary = any((folder / file).exists() for file in ("tokenizer.json", "tokenizer.model", "vocab.json"))
    return (
        folder
        if has_vocabulary and all((folder / file).exists() for file in {*weights, "tokenizer_config.json"})
        else None
    )


@cache
def download_size(name: str) -> int:
    from huggingface_hub import snapshot_download

    try:
        files = snapshot_download(name, dry_run=True, etag_timeout=10, tqdm_class=_bar(lambda _: None), **FILES)
    except Exception as fault:
        said = excerpt(str(fault), 200)
        raise Unusable(
            f"{name} is neither a folder nor a model that can be fetched. Check the route. ({said})"
        ) from fault
    return sum(file.file_size or 0 for file in files if file.will_download)


def fetch(name: str, progress: Callable[[str], None]) -> tuple[Path, str]:
    """The checkpoint's folder and revision, downloading it first if need be."""
    from huggingface_hub import snapshot_download

    folder = on_disk(name)
    if folder is None:
        total = download_size(name) / 1e6

        def report(done: float) -> None:
            progress(f"Downloading {name}: {min(done / 1e6, total):,.0f} of {total:,.0f} MB")

        report(0)
        folder = Path(snapshot_download(name, tqdm_class=_bar(report), **FILES))
    return folder, folder.name if folder.parent.name == "snapshots" else "a local folder"


def _bar(report: Callable[[float], None]) -> Any:
    """The hub reports progress only by way of a tqdm class."""
    from tqdm import tqdm

    furthest = 0

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})

        def display(self, *_: Any, **__: Any) -> None:
            nonlocal furthest
            if self.unit == "B" and self.n > furthest:
                furthest = self.n
                report(furthest)

    return Bar
