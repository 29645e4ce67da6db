"""Reads one request a line, and answers in OpenAI-style chunks, one a line. The line `stop` ends a generation."""

import json
import logging
import os
import queue
import sys
import threading
from typing import Any

from planner.checkpoints import Unusable
from planner.values import Json, excerpt


def main() -> None:
    # Libraries print. The real standard output is kept for events.
    events = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    requests: queue.Queue[tuple[Json, threading.Event]] = queue.Queue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    writing = threading.Lock()

    def emit(event: Json) -> None:
        with writing:
            events.write(json.dumps(event) + "\n")

    loaded: Any = None
    while True:
        request, stop = requests.get()
        generation = None
        try:
            from runs.engines.model.generation import Generation
            from runs.engines.model.loading import load

            if loaded is None or loaded.name != request["model"]:
                # Let go of the old model before the new one needs the memory.
                loaded = None
                loaded = load(request["model"], lambda text: emit({"progress": text}))
            generation = Generation(loaded, request, emit, stop)
            generation.run()
            emit({"done": True})
        except Unusable as fault:
            emit({"refused": str(fault)})
        except Exception as fault:
            logging.exception("The local model failed")
            said = f"{type(fault).__name__}: {excerpt(str(fault), 300)}"
            emit(
                {"error": said, "done": True} if generation else {"refused": f"The model could not be started. {said}"}
            )


def _listen(requests: "queue.Queue[tuple[Json, threading.Event]]") -> None:
    stop = threading.Event()
    for line in sys.stdin.buffer:
        if line == b"stop\n":
            stop.set()
        elif line.endswith(b"\n"):
            stop = threading.Event()
            requests.put((json.loads(line), stop))
    # The worker has gone, and nobody is left to read what we generate.
    os._exit(0)


if __name__ == "__main__":
    main()
