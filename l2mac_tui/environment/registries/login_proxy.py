"""This proxy adds the user's logins to downloads outside the sandbox, so that no package's script can read them.

It decrypts TLS only for the registries that a login is for. Its certificate authority lasts as long as one process.
"""

import http.client
import logging
import re
import socket
import ssl
import threading
import warnings
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import trustme
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from l2mac_tui.config.hosts import LOOPBACK, canonical
from l2mac_tui.environment.network.forwarding import copy_both_ways
from l2mac_tui.environment.network.outside import Outside
from l2mac_tui.environment.registries.logins import Logins, Origin
from l2mac_tui.environment.registries.route import Route
from l2mac_tui.environment.resources import Mount, Resources

_POLL_SECONDS = 0.02  # how soon the server notices that it is to close
_RELAY_BYTES = 1 << 20
_BUNDLE = Path("/run/l2mac/authorities.pem")
_JAVA_BUNDLE = Path("/run/l2mac/authorities.p12")
_JAVA_PASSWORD = "changeit"  # it guards only public certificates
_PROXY_VARIABLES = (
    "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "npm_config_proxy", "npm_config_https_proxy",
    "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY",
)  # fmt: skip
_NO_PROXY_VARIABLES = ("NO_PROXY", "no_proxy", "npm_config_noproxy")
_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "npm_config_cafile",
    "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO",
)  # fmt: skip
# These are about one connection, so a proxy does not pass them on.
_HOP_HEADERS = {
    "connection", "proxy-connection", "proxy-authorization", "keep-alive", "transfer-encoding", "te", "host",
}  # fmt: skip
_LOGIN_HEADER_ENDINGS = ("authorization", "token", "key")
log = logging.getLogger(__name__)


class LoginProxy(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, listener: socket.socket, logins: Logins, route: Route, outside: Outside) -> None:
        """`listener` is a socket in the sandbox's network."""
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.server_port = listener.getsockname()[1]
        self.logins = logins
        self.outside = outside
        self._route = route
        self._authority = trustme.CA(organization_name="l2mac-tui", organization_unit_name="login proxy")
        self._server_contexts: dict[str, ssl.SSLContext] = {}  # by host
        self._verifying_context = ssl.create_default_context()
        if route.authorities:
            self._verifying_context.load_verify_locations(cadata=route.authorities)
        threading.Thread(target=self.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Log the error. The default would write it to the screen."""
        log.debug("a connection through the login proxy broke", exc_info=True)

    def resources(self, *, for_java: bool) -> Resources:
        """Return what makes each package manager use this proxy and trust its certificates."""
        bundle = self._authority.cert_pem.bytes() + self._route.authorities.encode()
        variables = dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{self.server_port}")
        variables |= dict.fromkeys(_NO_PROXY_VARIABLES, self._hosts_inside())
        variables |= dict.fromkeys(_BUNDLE_VARIABLES, str(_BUNDLE))
        mounts = [Mount(_BUNDLE, content=bundle)]
        if for_java:
            variables["JAVA_TOOL_OPTIONS"] = _java_options(self.server_port)
            mounts.append(Mount(_JAVA_BUNDLE, content=_java_trust_store(bundle)))
        return Resources(variables=variables, mounts=tuple(mounts))

    def _hosts_inside(self) -> str:
        """Return the hosts that need no proxy. This machine is one, unless it has a registry that needs a login."""
        if any(canonical(origin.host) == LOOPBACK for origin in self.logins.origins):
            return ""
        return "localhost,127.0.0.1,::1"

    def server_context(self, host: str) -> ssl.SSLContext:
        """Return a TLS context with which this proxy answers in the name of `host`."""
        if host not in self._server_contexts:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            # Through a proxy, Node looks for the name "localhost" if the registry has only an IP address.
            certificate = self._authority.issue_cert(host, "localhost")
            certificate.configure_cert(context)
            self._server_contexts[host] = context
        return self._server_contexts[host]

    def connection_to(self, origin: Origin) -> http.client.HTTPConnection:
        if origin.scheme == "https":
            return self.outside.connection_to(origin, self._client_context(origin))
        return self.outside.connection_to(origin)

    def _client_context(self, origin: Origin) -> ssl.SSLContext:
        """Return a TLS context that checks the registry's certificate, unless the user's settings say not to."""
        names = (origin.host, f"{origin.host}:{origin.port}")
        if self._route.unverified.isdisjoint(names):
            return self._verifying_context
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return context


def _java_options(port: int) -> str:
    properties = {
        "http.proxyHost": "127.0.0.1",
        "http.proxyPort": port,
        "https.proxyHost": "127.0.0.1",
        "https.proxyPort": port,
        "http.nonProxyHosts": "",
        "aether.connector.http.useSystemProperties": "true",
        "javax.net.ssl.trustStore": _JAVA_BUNDLE,
        "javax.net.ssl.trustStorePassword": _JAVA_PASSWORD,
    }
    return " ".join(f"-D{name}={value}" for name, value in properties.items())


def _java_trust_store(bundle: bytes) -> bytes:
    certificates = []
    for text in re.findall(rb"-----BEGIN.+?-----END CERTIFICATE-----", bundle, re.DOTALL):
        # Some old authorities in every system's list break today's rules, and a warning would be written on the screen.
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            certificates.append(x509.load_pem_x509_certificate(text))
    named = [pkcs12.PKCS12Certificate(certificate, b"%d" % number) for number, certificate in enumerate(certificates)]
    encryption = serialization.BestAvailableEncryption(_JAVA_PASSWORD.encode())
    return pkcs12.serialize_java_truststore(named, encryption)


class _Handler(BaseHTTPRequestHandler):
    """Serves one connection from the sandbox."""

    server: LoginProxy
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self) -> None:
        super().setup()
        self._tls_origin: Origin | None = None  # the registry in whose name this connection now speaks TLS
        self._connections: dict[Origin, http.client.HTTPConnection] = {}

    def finish(self) -> None:
        for connection in self._connections.values():
            connection.close()
        super().finish()
        self.connection.close()

    def log_message(self, format: str, *args: Any) -> None:
        """Do nothing. The default would write to the screen."""

    def do_CONNECT(self) -> None:
        origin = Origin.of(f"https://{self.path}")
        if self.server.logins.are_for(origin):
            self._decrypt(origin)
        else:
            self._tunnel(origin)

    def _send_ok(self) -> None:
        self.send_response_only(HTTPStatus.OK)
        self.end_headers()

    def _send_unreachable(self, origin: Origin, error: Exception) -> None:
        # Package managers print this line, and little else.
        reason = f"l2mac-tui cannot reach {origin.host}: {error}"
        self.send_error(HTTPStatus.BAD_GATEWAY, reason.encode("ascii", "replace").decode())

    def _decrypt(self, origin: Origin) -> None:
        """Answer in the registry's name, so that logins can be added to the requests that follow."""
        self._send_ok()
        context = self.server.server_context(origin.host)
        self.request = context.wrap_socket(self.connection, server_side=True)
        super().setup()  # makes rfile and wfile use the new socket
        self._tls_origin = origin
        self.close_connection = False

    def _tunnel(self, origin: Origin) -> None:
        """Pass the encrypted bytes on as they are."""
        self.close_connection = True
        try:
            tunnel = self.server.outside.tunnel(origin.host, origin.port)
        except OSError as error:
            self._send_unreachable(origin, error)
            return
        with tunnel:
            self._send_ok()
            copy_both_ways(self.connection, tunnel)

    def _forward(self) -> None:
        origin = self._tls_origin or Origin.of(self.path)
        if "transfer-encoding" in self.headers:
            self.send_error(HTTPStatus.LENGTH_REQUIRED)
            return
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length) or None
        try:
            response = self._send_request(origin, body)
        except (OSError, http.client.HTTPException) as error:
            self._send_unreachable(origin, error)
            return
        with response:
            self._relay(response)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _forward

    def _send_request(self, origin: Origin, body: bytes | None) -> http.client.HTTPResponse:
        target, headers = self._target_and_headers(origin)
        earlier = self._connections.get(origin)
        if earlier:
            try:
                earlier.request(self.command, target, body, headers)
                return earlier.getresponse()
            except (OSError, http.client.HTTPException):  # the server may have closed it meanwhile
                earlier.close()
        connection = self.server.connection_to(origin)
        self._connections[origin] = connection
        connection.request(self.command, target, body, headers)
        return connection.getresponse()

    def _target_and_headers(self, origin: Origin) -> tuple[str, dict[str, str]]:
        """Return what to ask the next server for, and with which headers."""
        address = self.path
        start = address.partition("?")[0][: len("https://")]
        if "://" not in start:
            address = f"//host{address}"  # or a path that starts with // would be read as a host
        parts = urlsplit(address)
        target = parts.path or "/"
        if parts.query:
            target += f"?{parts.query}"

        headers = {name: value for name, value in self.headers.items() if name.lower() not in _HOP_HEADERS}
        # A script may download with the user's logins, but not publish or delete.
        is_git_fetch = self.command == "POST" and parts.path.endswith("/git-upload-pack")
        if self.command in ("GET", "HEAD") or is_git_fetch:
            headers = self._with_logins(headers, origin)

        if origin.scheme == "http":
            upstream = self.server.outside.upstream_for(origin)
            if upstream:
                target = f"http://{origin.host}:{origin.port}{target}"
                headers |= upstream.login_headers
        return target, headers

    def _with_logins(self, headers: Mapping[str, str], origin: Origin) -> dict[str, str]:
        """Put the real logins only in the headers that are meant for them. A server may repeat others in its reply."""
        unmasked = dict(headers)
        for name, value in headers.items():
            if name.lower().endswith(_LOGIN_HEADER_ENDINGS):
                unmasked[name] = self.server.logins.unmask(value, origin)
        return unmasked

    def _relay(self, response: http.client.HTTPResponse) -> None:
        self.send_response_only(response.status, response.reason)
        for name, value in response.getheaders():
            if name.lower() not in _HOP_HEADERS:
                self.send_header(name, value)
        is_chunked = response.length is None
        if is_chunked:
            self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

        while data := response.read1(_RELAY_BYTES):
            if is_chunked:
                data = b"%x\r\n%s\r\n" % (len(data), data)
            self.wfile.write(data)
        if is_chunked:
            self.wfile.write(b"0\r\n\r\n")
        elif response.length:  # the response broke off, which the client must see
            self.close_connection = True
