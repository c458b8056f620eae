"""A proxy outside the sandbox, which adds the user's logins to downloads. So no script of a package can read them.

It opens TLS only for the registries that a login is for, with an authority that lasts as long as one process.
"""

import base64
import http.client
import logging
import re
import select
import socket
import ssl
import threading
import warnings
from collections.abc import Mapping
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import trustme
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from l2mac_tui.environment.registries.logins import Logins, Origin
from l2mac_tui.environment.registries.route import Route
from l2mac_tui.environment.resources import Mount, Resources

_SECONDS = 300
_BUNDLE = Path("/run/l2mac/authorities.pem")
_JAVA_BUNDLE = Path("/run/l2mac/authorities.p12")
_JAVA_PASSWORD = "changeit"  # it guards only public certificates
_PROXY_VARIABLES = (
    "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "npm_config_proxy", "npm_config_https_proxy",
    "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY",
)  # fmt: skip
_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "npm_config_cafile",
    "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO",
)  # fmt: skip
_OF_ONE_HOP = {"connection", "proxy-connection", "proxy-authorization", "keep-alive", "transfer-encoding", "te", "host"}
log = logging.getLogger(__name__)


class LoginProxy(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 256  # package managers open dozens of connections at once

    def __init__(self, logins: Logins, route: Route) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.logins = logins
        self._route = route
        self._authority = trustme.CA(organization_name="l2mac-tui", organization_unit_name="login proxy")
        self._as_host: dict[str, ssl.SSLContext] = {}
        self._verifying = ssl.create_default_context()
        if route.authorities:
            self._verifying.load_verify_locations(cadata=route.authorities)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """The default would write to the screen."""
        log.debug("a connection through the login proxy broke", exc_info=True)

    def resources(self, *, for_java: bool) -> Resources:
        """Return what makes each package manager use this proxy, and believe it."""
        bundle = self._authority.cert_pem.bytes() + self._route.authorities.encode()
        variables = dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{self.server_port}")
        variables |= dict.fromkeys(("NO_PROXY", "no_proxy", "npm_config_noproxy"), "")
        variables |= dict.fromkeys(_BUNDLE_VARIABLES, str(_BUNDLE))
        mounts = [Mount(_BUNDLE, content=bundle)]
        if for_java:
            options = [
                f"-D{kind}.proxyHost=127.0.0.1 -D{kind}.proxyPort={self.server_port}" for kind in ("http", "https")
            ]
            options += ["-Dhttp.nonProxyHosts=", "-Daether.connector.http.useSystemProperties=true"]
            options += [
                f"-Djavax.net.ssl.trustStore={_JAVA_BUNDLE} -Djavax.net.ssl.trustStorePassword={_JAVA_PASSWORD}"
            ]
            variables["JAVA_TOOL_OPTIONS"] = " ".join(options)
            mounts.append(Mount(_JAVA_BUNDLE, content=_java_trust_store(bundle)))
        return Resources(variables=variables, mounts=tuple(mounts))

    def context_as(self, host: str) -> ssl.SSLContext:
        if host not in self._as_host:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            # Through a proxy, Node looks for the second name where the registry has only an IP address.
            self._authority.issue_cert(host, "localhost").configure_cert(context)
            self._as_host[host] = context
        return self._as_host[host]

    def upstream_for(self, origin: Origin) -> tuple[Origin, dict[str, str]] | None:
        """Return the user's own proxy, with the header that logs in to it."""
        address = self._route.proxies.get(origin.scheme)
        if not address or proxy_bypass_environment(f"{origin.host}:{origin.port}", self._route.proxies):
            return None
        parts = urlsplit(address if "://" in address else f"http://{address}")
        login = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
        return Origin.of(parts.geturl()), {"Proxy-Authorization": f"Basic {login}"} if parts.username else {}

    def connection_to(self, origin: Origin, *, with_tls: bool) -> http.client.HTTPConnection:
        upstream = self.upstream_for(origin)
        _, host, port = upstream[0] if upstream else origin
        if with_tls:
            is_unverified = not self._route.unverified.isdisjoint((origin.host, f"{origin.host}:{origin.port}"))
            context = _unverifying() if is_unverified else self._verifying
            connection: http.client.HTTPConnection = http.client.HTTPSConnection(
                host, port, timeout=_SECONDS, context=context
            )
        else:
            connection = http.client.HTTPConnection(host, port, timeout=_SECONDS)
        if upstream and origin.scheme == "https":
            connection.set_tunnel(origin.host, origin.port, upstream[1])
        return connection


def _unverifying() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def _java_trust_store(bundle: bytes) -> bytes:
    certificates = []
    for text in re.findall(rb"-----BEGIN.+?-----END CERTIFICATE-----", bundle, re.DOTALL):
        # Some old authorities in every system's list break today's rules, and a warning would be written on the screen.
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            certificates.append(x509.load_pem_x509_certificate(text))
    named = [pkcs12.PKCS12Certificate(each, b"%d" % number) for number, each in enumerate(certificates)]
    return pkcs12.serialize_java_truststore(named, serialization.BestAvailableEncryption(_JAVA_PASSWORD.encode()))


class _Handler(BaseHTTPRequestHandler):
    """One connection from the sandbox."""

    server: LoginProxy
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self) -> None:
        super().setup()
        self._opened: Origin | None = None  # the registry whose TLS this connection now speaks
        self._connections: dict[Origin, http.client.HTTPConnection] = {}

    def finish(self) -> None:
        for connection in self._connections.values():
            connection.close()
        super().finish()
        self.connection.close()

    def log_message(self, format: str, *args: Any) -> None:
        """The default would write to the screen."""

    def do_CONNECT(self) -> None:
        origin = Origin.of(f"https://{self.path}")
        if not self.server.logins.are_for(origin):
            self._tunnel(origin)
            return
        self._agree()
        self.request = self.server.context_as(origin.host).wrap_socket(self.connection, server_side=True)
        super().setup()
        self._opened = origin
        self.close_connection = False

    def _agree(self) -> None:
        self.send_response_only(200)
        self.end_headers()

    def _tunnel(self, origin: Origin) -> None:
        self.close_connection = True
        with closing(self.server.connection_to(origin, with_tls=False)) as connection:
            try:
                connection.connect()
            except OSError as error:
                self._fail(origin, error)
                return
            self._agree()
            with suppress(OSError):
                _pass_between(self.connection, connection.sock)

    def _fail(self, origin: Origin, error: Exception) -> None:
        # Package managers print this line, and little else.
        self.send_error(502, f"l2mac-tui cannot reach {origin.host}: {error}".encode("ascii", "replace").decode())

    def _forward(self) -> None:
        origin = self._opened or Origin.of(self.path)
        if "transfer-encoding" in self.headers:
            self.send_error(411)
            return
        body = self.rfile.read(int(self.headers.get("content-length", 0))) or None
        try:
            response = self._ask(origin, body)
        except (OSError, http.client.HTTPException) as error:
            self._fail(origin, error)
            return
        with response:
            self._relay(response)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _forward

    def _ask(self, origin: Origin, body: bytes | None) -> http.client.HTTPResponse:
        parts = urlsplit(self.path if "://" in self.path.partition("?")[0][:8] else f"//host{self.path}")
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        headers = {name: value for name, value in self.headers.items() if name.lower() not in _OF_ONE_HOP}
        # A script may download with the user's logins, but not publish or delete.
        if self.command in ("GET", "HEAD") or (self.command == "POST" and parts.path.endswith("/git-upload-pack")):
            headers = self._with_logins(headers, origin)
        if origin.scheme == "http" and (upstream := self.server.upstream_for(origin)):
            target = f"http://{origin.host}:{origin.port}{target}"
            headers |= upstream[1]
        if earlier := self._connections.get(origin):
            with suppress(OSError, http.client.HTTPException):  # the server may have closed it meanwhile
                earlier.request(self.command, target, body, headers)
                return earlier.getresponse()
            earlier.close()
        connection = self._connections[origin] = self.server.connection_to(origin, with_tls=origin.scheme == "https")
        connection.request(self.command, target, body, headers)
        return connection.getresponse()

    def _with_logins(self, headers: Mapping[str, str], origin: Origin) -> dict[str, str]:
        """Only in the headers that carry logins, since a server may repeat others in its reply."""
        return {
            name: self.server.logins.unmask(value, origin)
            if name.lower().endswith(("authorization", "token", "key"))
            else value
            for name, value in headers.items()
        }

    def _relay(self, response: http.client.HTTPResponse) -> None:
        self.send_response_only(response.status, response.reason)
        for name, value in response.getheaders():
            if name.lower() not in _OF_ONE_HOP:
                self.send_header(name, value)
        is_in_chunks = response.length is None
        if is_in_chunks:
            self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while data := response.read1(1 << 20):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data) if is_in_chunks else data)
        if is_in_chunks:
            self.wfile.write(b"0\r\n\r\n")
        elif response.length:  # it broke off, which the client must see
            self.close_connection = True


def _pass_between(one: socket.socket, other: socket.socket) -> None:
    while ready := select.select([one, other], [], [], _SECONDS)[0]:
        for source in ready:
            if not (data := source.recv(1 << 16)):
                return
            (other if source is one else one).sendall(data)
