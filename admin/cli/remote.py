"""The operator commands' way to the API: on a running worker, or served from this process over a data folder."""

import functools
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click
from pydantic import SecretStr

from ...client.connection import worker_client
from ..config.tokens import TokenConfig
from ..errors import SetupError
from ..web.access import Access
from ..web.access.credentials import LOCAL_ACTOR
from ..web.problems import Problem
from .api_client import Answer, Api
from .main import EXIT_REFUSED, EXIT_UNREACHABLE, EXIT_UNUSABLE
from .options import Connection, connection_options
from .terminal import plain, print_json

_ANSWER_MARGIN_S = 15


@contextmanager
def _connected(connection: Connection, timeout_s: float) -> Iterator[Api]:
    if connection.brokers is not None:
        raise click.UsageError("the tables are on the workers, so give --url instead of --brokers")
    with _endpoint(connection) as (url, token):
        try:
            http = worker_client(url, token, timeout_s + _ANSWER_MARGIN_S)
        except ValueError as error:
            raise SetupError(str(error)) from None
        with http:
            yield Api(http, timeout_s)


@contextmanager
def _endpoint(connection: Connection) -> Iterator[tuple[str, str | None]]:
    if connection.url is not None:
        yield connection.url, connection.token
        return
    from fastapi import FastAPI

    from ..web import api
    from ..web.server import HttpServer

    # Whoever can open the folder has every right over it already.
    token = secrets.token_hex(24)
    access = Access({LOCAL_ACTOR: TokenConfig(token=SecretStr(token), role="support")})
    with connection.open() as session:
        assert session.runtime is not None
        app, server = FastAPI(), HttpServer("127.0.0.1", 0, loopback_only=True)
        api.install(app, session.runtime, session.client, access)
        server.start(app)
        try:
            session.runtime.drain()
            yield server.url, token
            session.runtime.drain()
        finally:
            server.stop()
            server.wait()
            server.close()


def operator_command(show: Callable[[Answer], None]) -> Callable[[Callable[..., Answer | None]], Callable[..., None]]:
    """Pass the command an `api`, and print what it returns: with `show`, or as JSON."""

    def decorate(command: Callable[..., Answer | None]) -> Callable[..., None]:
        @click.option("--json", "as_json", is_flag=True, help="Print the API's answer, for programs.")
        @click.option(
            "--timeout",
            type=click.FloatRange(0, 300, min_open=True),
            default=30,
            show_default=True,
            metavar="SECONDS",
            help="How long to wait for an answer.",
        )
        @connection_options
        @functools.wraps(command)
        def run(connection: Connection, as_json: bool, timeout: float, **arguments: Any) -> None:
            _require_text(arguments)
            try:
                with _connected(connection, timeout) as api:
                    answer = command(api, **arguments)
            except Problem as problem:
                if as_json:
                    print_json(problem.body.model_dump(exclude_none=True))
                raise _failure(problem) from None
            if answer is not None:
                (print_json if as_json else show)(answer)

        for option in run.__click_params__:  # type: ignore[attr-defined]
            option.hidden = option.name in ("brokers", "prefix")
        return run

    return decorate


def _require_text(arguments: Answer) -> None:
    for name, value in arguments.items():
        for text in value if isinstance(value, tuple) else (value,):
            if isinstance(text, str) and text.encode(errors="replace").decode() != text:
                raise click.UsageError(f"{name}: is not UTF-8")


def _failure(problem: Problem) -> click.ClickException:
    message = plain(problem.body.message)
    if problem.status == 401:
        message = "the token is missing or wrong: set HOLDBACK_TOKEN, or give --token"
    elif problem.status == 504:
        message += f". For its answer, run this again with --command-id {plain(problem.body.command_id)}"
    elif problem.body.command_id is not None:
        message = f"refused ({plain(problem.body.reason)}): {message}"
    failure = click.ClickException(message)
    failure.exit_code = EXIT_UNUSABLE if problem.status == 401 else EXIT_REFUSED
    if problem.status >= 500:
        failure.exit_code = EXIT_UNREACHABLE
    return failure
