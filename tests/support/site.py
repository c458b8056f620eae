"""A web site on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Site(ThreadingHTTPServer):
    """`pages` has, by path, a page of HTML, or its status, its headers and its bytes."""

    def __init__(self, pages=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages = pages or {}
        self.asked = []
        self.host = f"localhost:{self.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that has seen enough hangs up."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.asked.append(self.path)
        page = self.server.pages.get(self.path, (404, {}, b""))
        if isinstance(page, str):
            page = (200, {"content-type": "text/html"}, page.encode())
        status, headers, data = page
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)
