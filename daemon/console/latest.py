"""The newest message of each topic, from one subscription that all pages share."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from scotopic.client import Client, Message, NoDaemonError

Messages = Mapping[str, Message]


class Latest:
    def __init__(self, client: Client) -> None:
        self.messages: Messages = {}
        """Replaced whole, so a reader never sees half of a result."""
        self.result_s = 0.0
        """When the newest result came, on the monotonic clock."""
        self.subscribed = threading.Event()
        self.on_change: set[Callable[[], object]] = set()
        """Called from the subscription's thread."""
        self._client = client
        self._session: str | None = None
        self._stop = threading.Event()

    def subscribe(self, topics: Sequence[str], session: str | None) -> None:
        """What is held from any session but `session` is dropped."""
        self.unsubscribe()
        self._stop = threading.Event()
        if session != self._session:
            self._session, self.messages = session, {}
        threading.Thread(target=self._listen, args=(topics, self._stop), daemon=True).start()

    def unsubscribe(self) -> None:
        self._stop.set()
        self.subscribed.clear()

    def announce(self) -> None:
        for listener in list(self.on_change):
            listener()

    def _listen(self, topics: Sequence[str], stop: threading.Event) -> None:
        while not stop.is_set():
            with suppress(NoDaemonError), self._client.subscribe(*topics) as subscriber:
                self.subscribed.set()
                arriving: dict[str, dict[str, Message]] = {}
                while not stop.is_set():
                    if (message := subscriber.receive(0.5)) and not stop.is_set():
                        self._take(message, arriving)

    def _take(self, message: Message, arriving: dict[str, dict[str, Message]]) -> None:
        if message.header["session"] != self._session:
            self._session, self.messages = message.header["session"], {}
            arriving.clear()
        if not message.topic.startswith("result/"):
            # It is drawn with the result that follows it.
            self.messages = {**self.messages, message.topic: message}
            return
        _, pipeline, output = message.topic.split("/", 2)
        arriving.setdefault(pipeline, {})[message.topic] = message
        if output == message.header["outputs"][-1]:
            self.messages = {**self.messages, **arriving.pop(pipeline)}
            self.result_s = time.monotonic()
            self.announce()
