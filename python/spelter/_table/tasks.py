"""The two ends of a call of a task, which share a key-value set."""

import contextlib
import json
import threading
import traceback
from collections.abc import Callable
from typing import Any, Self

from spelter._native import SharedSet, TaskCall, TaskProducer, TaskRequest
from spelter._table.errors import DataError

# How long a producer may take to notice that it has been closed.
_PATIENCE = 0.1


class Call:
    """The consumer's end. Leaving a `with` block terminates it."""

    def __init__(self, native: TaskCall) -> None:
        self._call = native

    def execute(self) -> Self:
        """Asks the producer to start. The set can be read meanwhile."""
        self._call.execute()
        return self

    @property
    def status(self) -> str:
        """`agreed`, `executing`, `complete` or `terminated`. It raises as `wait` does."""
        return self._call.wait(0.0)

    def wait(self, timeout: float | None = None) -> str:
        """Its status once it is not executing, or after so many seconds.

        It raises `DataError` if the task failed or its producer has gone.
        """
        return self._call.wait(timeout)

    def terminate(self) -> None:
        """Ends the call. The set stays, with what has been written."""
        self._call.terminate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.terminate()


class Request:
    """The producer's end."""

    def __init__(self, native: TaskRequest, shared: Any, closed: threading.Event) -> None:
        self._request, self._closed, self.set = native, closed, shared

    @property
    def terminated(self) -> bool:
        """A standing task goes on until this is so."""
        if self._closed.is_set():
            self.terminate()
        return self._request.is_terminated()

    def notify_complete(self) -> None:
        """It is also called when the task returns."""
        self._request.notify_complete()

    def terminate(self) -> None:
        self._request.terminate()


class Producer:
    """Serves one task in the background. Leaving a `with` block closes it."""

    def __init__(
        self, native: TaskProducer, function: Callable[..., Any], wrap: Callable[[SharedSet], Any]
    ) -> None:
        self._producer, self._function, self._wrap = native, function, wrap
        self._closed = threading.Event()
        self._failure: Exception | None = None
        self._server = threading.Thread(target=self._serve, daemon=True)
        self._server.start()

    def _serve(self) -> None:
        workers: list[threading.Thread] = []
        try:
            while not self._closed.is_set():
                if request := self._producer.accept(_PATIENCE):
                    workers = [it for it in workers if it.is_alive()]
                    workers.append(threading.Thread(target=self._run, args=[request], daemon=True))
                    workers[-1].start()
        except Exception as error:
            self._failure = error
            self._closed.set()
        for worker in workers:
            worker.join()
        with contextlib.suppress(DataError):
            self._producer.withdraw()

    def _run(self, native: TaskRequest) -> None:
        request = Request(native, self._wrap(native.set()), self._closed)
        try:
            rows = self._function(request, **json.loads(native.arguments()))
            if rows is not None and not native.is_terminated():
                request.set.put(rows)
            request.notify_complete()
        except BaseException as error:
            native.fail("".join(traceback.format_exception_only(error)).strip())

    def wait(self) -> None:
        """Until it is closed. It raises what stopped it, such as the loss of its server."""
        self._server.join()
        if self._failure:
            raise self._failure

    def close(self) -> None:
        """Takes no more calls, terminates the standing ones, and waits for the others."""
        self._closed.set()
        self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
