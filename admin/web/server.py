"""uvicorn in a thread, on a socket that is bound first so that a taken port is found before anything starts."""

import errno
import ipaddress
import socket
import threading

import uvicorn
from fastapi import FastAPI

from ..errors import SetupError

_GRACE_S = 2


class HttpServer:
    def __init__(self, host: str, port: int, *, loopback_only: bool) -> None:
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            family, _, _, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
            ip = ipaddress.ip_address(address[0])
            if loopback_only and not ip.is_loopback:
                raise SetupError(
                    f"with no tokens configured, a worker listens on loopback only, not on {host}: "
                    "add a [tokens.NAME] table to the configuration file"
                )
            self._socket = socket.create_server(address, family=family, backlog=1024)
        except UnicodeError:
            raise SetupError(f"cannot listen on {host}: it is not a host name") from None
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise SetupError(
                    f"port {port} on {host} is in use: stop what has it, or choose another --port"
                ) from None
            raise SetupError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
        # Accepted sockets inherit it. Without it, each small answer waits 40 ms for an acknowledgement.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        name = socket.gethostname() if ip.is_unspecified else f"[{host}]" if ":" in host else host
        self.url = f"http://{name}:{self._socket.getsockname()[1]}"
        self._server: uvicorn.Server | None = None
        self._thread: threading.Thread | None = None

    def start(self, app: FastAPI) -> None:
        # No access log: a sign-in link has its token in the query.
        config = uvicorn.Config(
            app, log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=_GRACE_S, ws="none"
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), name="http", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        if self._server is not None:
            self._server.should_exit = True

    def wait(self) -> None:
        """For the requests that were under way at `stop`."""
        if self._thread is not None:
            self._thread.join(_GRACE_S + 1)

    def close(self) -> None:
        self._socket.close()
