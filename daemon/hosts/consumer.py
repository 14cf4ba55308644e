"""What workers and the recorder share: reading a session's raw stream, and counting what arrived."""

from collections import Counter

from scotopic.config.frames import Meta
from scotopic.daemon.hosts.host import Host, Json, Launch
from scotopic.daemon.links.feed import Delivery, FeedReader


class ConsumerHost(Host):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self.reader: FeedReader | None = None
        self.session: str | None = None
        self._delivered: Counter[str] = Counter()
        self._next_frame: dict[str, int] = {}

    def consume(self, delivery: Delivery) -> None:
        raise NotImplementedError

    def join(self, session: str, feed: str, *, wants_raw: bool = True) -> None:
        self.part()
        self.session, self._delivered, self._next_frame = session, Counter(), {}
        self.reader = FeedReader(feed, self.launch.token, self.launch.key, wants_bulk=wants_raw)
        self.watch(self.reader.socket, self.reader.pull)
        self.active = True

    def part(self) -> None:
        if self.reader:
            self.unwatch(self.reader.socket)
        self.reader, self.active = None, False

    def count(self, topic: str, header: Meta) -> None:
        self._delivered[topic] += header["shape"][0]
        self._next_frame[topic] = header["first_frame"] + header["shape"][0]

    def do_cut_short(self) -> None:
        if self.reader:
            self.reader.cut_short()

    def status(self) -> Json:
        return {
            "session": self.session,
            "delivered": dict(self._delivered),
            "next_frame": dict(self._next_frame),
        }

    def has_work(self) -> bool:
        return bool(self.reader and self.reader.backlog)

    def tick(self) -> None:
        if (reader := self.reader) and reader.backlog:
            delivery = reader.backlog.popleft()
            self.consume(delivery)
            reader.finish(delivery)
        if self.reader:
            self.reader.report_progress()
