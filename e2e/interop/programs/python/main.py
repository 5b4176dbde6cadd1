"""A service that uses py-eureka-client. Arguments: registry URL, name, port."""

import json
import signal
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import Request, urlopen

from py_eureka_client import eureka_client

registry, name, port = sys.argv[1], sys.argv[2], int(sys.argv[3])

client = eureka_client.init(
    eureka_server=registry,
    app_name=name,
    instance_host="127.0.0.1",
    instance_ip="127.0.0.1",
    instance_port=port,
    data_center_name="MyOwn",
    renewal_interval_in_secs=1,
    duration_in_secs=30,
)


def instances(service: str) -> list[dict[str, object]]:
    return [
        {"id": i.instanceId, "host": i.hostName, "port": i.port.port, "metadata": i.metadata}
        for i in client.applications.get_application(service).up_instances
    ]


def call(proxy_port: str, service: str) -> tuple[int, str]:
    request = Request(f"http://{service}/")
    request.set_proxy(f"127.0.0.1:{proxy_port}", "http")
    try:
        with urlopen(request) as reply:
            return reply.status, reply.read().decode()
    except OSError as error:
        return 502, str(error)


def answer(path: str) -> tuple[int, str]:
    match path.split("/")[1:]:
        case ["services", service]:
            return 200, json.dumps(instances(service))
        case ["via", proxy_port, service]:
            return call(proxy_port, service)
        case _:
            return 200, f"{name}:{port}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        status, body = answer(self.path)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the tests' polling out of the log."""


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
try:
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
finally:
    eureka_client.stop()
