"""The parts around the API server that `jegal submit` meets: a node's logs, and the network."""

import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    with server:
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextmanager
def node(api):
    """A node named `node`, whose kubelet the API server asks for logs. Yields them, by pod."""
    logs = {}

    class Kubelet(BaseHTTPRequestHandler):
        def do_GET(self):
            lines = logs.get(self.path.split("/")[3], [])
            # Two lines share each time, as they can in a real log.
            stamped = (f"2030-01-01T00:00:00.{n // 2:09}Z {text}\n" for n, text in enumerate(lines))
            self.send_response(200)
            self.end_headers()
            self.wfile.write("".join(stamped).encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Kubelet)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(api.certificate, api.certificate.with_suffix(".key"))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with serving(server) as port:
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }
        api.request("POST", "/api/v1/nodes", {"metadata": {"name": "node"}, "status": status})
        yield logs
        api.request("DELETE", "/api/v1/nodes/node")


class Relay(socketserver.ThreadingTCPServer):
    """A way to the API server that can be cut."""

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.is_cut, self._open = target, False, []

    def finish_request(self, near, _):
        if self.is_cut:
            return
        with socket.create_connection(("127.0.0.1", self.target)) as far:
            self._open += [near, far]
            threading.Thread(target=_pump, args=[far, near], daemon=True).start()
            _pump(near, far)

    def cut(self):
        self.is_cut = True
        for end in self._open:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def _pump(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_RDWR)
