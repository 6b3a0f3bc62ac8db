"""Runs an operator command against the API: a worker's, or one that this process serves for a data folder."""

import functools
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click
import httpx
from pydantic import SecretStr

from ...client.connection import worker_client
from ...streams.runtime import Blocked
from ..config.tokens import TokenConfig
from ..web.access import Access
from ..web.access.credentials import LOCAL_ACTOR
from ..web.problems import Problem
from .api_client import Answer, Api
from .main import EXIT_REFUSED, EXIT_UNREACHABLE, EXIT_UNUSABLE
from .options import Command, Connection, as_setup_error, connection_options
from .terminal import plain, print_json

_ANSWER_MARGIN_S = 15


@contextmanager
def _connected(connection: Connection, timeout_s: float) -> Iterator[Api]:
    if connection.brokers is not None:
        raise click.UsageError("the tables are on the workers, so give --url instead of --brokers")
    with _endpoint(connection) as (url, token):
        with as_setup_error(ValueError):
            http = worker_client(url, token, timeout_s + _ANSWER_MARGIN_S)
        with http:
            try:
                yield (api := Api(http, timeout_s))
            except httpx.HTTPError as error:
                raise ConnectionError(
                    f"no answer from {api.url} ({error or type(error).__name__}): "
                    "start `holdback serve`, or give --url for another worker or --data for an embedded folder"
                ) from None


@contextmanager
def _endpoint(connection: Connection) -> Iterator[tuple[str, str | None]]:
    if connection.url is not None:
        yield connection.url, connection.token
        return
    from fastapi import FastAPI

    from ..web import api
    from ..web.server import HttpServer

    # The token has the highest role, since whoever can open the folder could change its files anyway.
    token = secrets.token_hex(24)
    access = Access({LOCAL_ACTOR: TokenConfig(token=SecretStr(token), role="support")})
    with connection.open() as (client, runtime):
        assert runtime is not None
        app, server = FastAPI(), HttpServer("127.0.0.1", 0, loopback_only=True)
        api.install(app, runtime, client, access, config=lambda: connection.config)
        server.start(app)
        try:
            # A blocked task has said so in the log, and this may be the command that frees it.
            with suppress(Blocked):
                runtime.drain()
            yield server.url, token
            with suppress(Blocked):
                runtime.drain()
        finally:
            server.stop()
            server.wait()
            server.close()


def operator_command(
    show: Callable[[Answer], None],
    *,
    kind: type[Connection] = Connection,
    succeeded: Callable[[Answer], bool] = lambda answer: True,
) -> Callable[[Command], Command]:
    """Pass the command an `api`, and print what it returns: with `show`, or as JSON.

    A command that has its own `kind` of connection is passed that too.
    """

    def decorate(command: Callable[..., Answer | None]) -> Command:
        @click.option("--json", "as_json", is_flag=True, help="Print the API's answer, for programs.")
        @click.option(
            "--timeout",
            type=click.FloatRange(0, 300, min_open=True),
            default=30,
            show_default=True,
            metavar="SECONDS",
            help="How long to wait for an answer.",
        )
        @functools.partial(connection_options, kind=kind)
        @functools.wraps(command)
        def run(connection: Connection, as_json: bool, timeout: float, **arguments: Any) -> None:
            _require_utf8(arguments)
            if kind is not Connection:
                arguments["connection"] = connection
            try:
                with _connected(connection, timeout) as api:
                    answer = command(api, **arguments)
            except Problem as problem:
                if as_json:
                    print_json(problem.body.model_dump(exclude_none=True))
                raise _failure(problem) from None
            if answer is not None:
                (print_json if as_json else show)(answer)
                if not succeeded(answer):
                    raise click.exceptions.Exit(EXIT_REFUSED)

        # `_connected` refuses --brokers with an explanation, so it is accepted but left out of the help.
        for option in run.__click_params__:  # type: ignore[attr-defined]
            option.hidden = option.name in ("brokers", "prefix")
        return run

    return decorate


def _require_utf8(arguments: Answer) -> None:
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
