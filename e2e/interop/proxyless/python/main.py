"""Calls xds:///TARGET for each HTTP request to /TARGET. Argument: the port to listen on."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc

channels: dict[str, grpc.Channel] = {}
lock = threading.Lock()


def call(target: str, track: str) -> str:
    with lock:
        if target not in channels:
            channels[target] = grpc.insecure_channel(target)
    method = channels[target].unary_unary("/rollcall.test.Backend/Name", str.encode, bytes.decode)
    return method("", timeout=12, metadata=(("x-track", track),))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        try:
            name = call("xds://" + self.path, self.headers.get("x-track", ""))
        except grpc.RpcError as failure:
            self.send_error(502, explain=str(failure))
            return
        self.send_response(200)
        self.send_header("X-Backend", name)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """Thousands of calls would bury gRPC's own messages."""


class Server(ThreadingHTTPServer):
    request_queue_size = 128


Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
