"""What outside programs import. It needs only pyzmq, numpy and pydantic."""

from scotopic.client.connection import NoDaemonError, RefusedError
from scotopic.client.control import Client
from scotopic.client.subscriber import Subscriber
from scotopic.client.wire import Message

__all__ = ["Client", "Message", "NoDaemonError", "RefusedError", "Subscriber"]
