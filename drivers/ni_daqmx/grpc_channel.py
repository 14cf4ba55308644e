"""A channel to NI's gRPC Device Server on which every call has a deadline, since `nidaqmx` sets none."""

from typing import Any

import grpc

CALL_TIMEOUT_S = 5.0


class _Deadline(grpc.UnaryUnaryClientInterceptor):
    def intercept_unary_unary(self, continuation: Any, client_call_details: Any, request: Any) -> Any:
        # A read carries its own time limit, and the server may use all of it.
        timeout_s = CALL_TIMEOUT_S + getattr(request, "timeout", 0.0)
        return continuation(client_call_details._replace(timeout=timeout_s), request)


def open_channel(address: str) -> grpc.Channel:
    # An instrument is reached directly, whatever web proxy the environment names. A pool of its own keeps a
    # new channel from inheriting the last one's wait to reconnect.
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    return grpc.intercept_channel(grpc.insecure_channel(address, options), _Deadline())
