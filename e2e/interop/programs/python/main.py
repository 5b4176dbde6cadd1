"""A service that uses py-eureka-client. Arguments: registry URL, name, port."""

import json
import signal
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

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


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        _, found, service = self.path.partition("/services/")
        body = json.dumps(instances(service)) if found else f"{name}:{port}"
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the tests' polling out of the log."""


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
try:
    HTTPServer(("127.0.0.1", port), Handler).serve_forever()
finally:
    eureka_client.stop()
