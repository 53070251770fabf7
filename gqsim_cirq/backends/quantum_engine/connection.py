"""Wraps Google's Quantum Engine client with a timeout and bounded retries for every request."""

import functools
import time
from collections.abc import Awaitable, Callable
from typing import Any

import duet
import google.auth
from cirq_google.engine import EngineException
from cirq_google.engine.engine_client import EngineClient
from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError

from gqsim_cirq.backends.jobs import RESUME_HINT, EngineError

MAX_ATTEMPTS = 9
INITIAL_BACKOFF_SECONDS = 0.25
_LOGIN_HINT = "Sign in with `gcloud auth application-default login`."
# Not the base class `ServerError`: it includes UNIMPLEMENTED, which is permanent.
_RETRYABLE_ERRORS = (
    exceptions.InternalServerError,
    exceptions.Unknown,
    exceptions.BadGateway,
    exceptions.ServiceUnavailable,
    exceptions.GatewayTimeout,
    exceptions.TooManyRequests,
    exceptions.Aborted,
    exceptions.Cancelled,
)
_HINTS_BY_ERROR: dict[type, str] = {
    exceptions.PermissionDenied: "Check that your account may use this project and processor.",
    exceptions.Unauthenticated: _LOGIN_HINT,
    exceptions.ResourceExhausted: "The project's quota is exhausted. Wait, or increase it.",
    exceptions.NotFound: "Check the names of the project, processor and configuration.",
    exceptions.MethodNotImplemented: "The service does not support this request. Upgrade "
    "cirq-google and gqsim-cirq.",
}


class Connection:
    """A lazy client: it loads no credentials and opens no channel before the first request.

    Args:
        project: A Google Cloud project. Defaults to the project of the user's credentials.
        retry_timeout: The time after which a failing request is no longer retried, in seconds.
        service_args: Arguments for `EngineClient` that replace the default credentials and
            endpoint.
    """

    def __init__(
        self, project: str | None, retry_timeout: float, service_args: dict[str, Any] | None = None
    ) -> None:
        self._project = project
        self._retry_timeout = retry_timeout
        self._service_args = service_args

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy opens its own channel."""
        return Connection, (self._project, self._retry_timeout, self._service_args)

    @functools.cached_property
    def client(self) -> EngineClient:
        service_args = self._service_args or {"credentials": self._load_default_credentials()}
        # The client's built-in retries hide the error type and last up to two hours.
        return EngineClient(service_args, verbose=False, max_retry_delay_seconds=0)

    async def call_with_retry[T](
        self, method: Callable[..., Awaitable[T]], *args: Any, **kwargs: Any
    ) -> T:
        """Calls an idempotent `method` of `client` for this project, with exponential backoff."""
        deadline = time.monotonic() + self._retry_timeout
        for attempt in range(1, MAX_ATTEMPTS + 1):
            try:
                async with duet.timeout_scope(self._retry_timeout / 2):
                    return await method(self._project, *args, **kwargs)
            except TimeoutError as error:
                cause, details = None, str(error).partition("error: ")[2] or "no response"
            except EngineException as error:
                cause, details = error.__cause__, str(error)
            backoff_seconds = INITIAL_BACKOFF_SECONDS * 2 ** (attempt - 1)
            is_last = attempt == MAX_ATTEMPTS or time.monotonic() + backoff_seconds > deadline
            if is_last or (cause and not isinstance(cause, _RETRYABLE_ERRORS)):
                break
            await duet.sleep(backoff_seconds)
        error_name = type(cause).__name__ if cause else "Unavailable"
        attempts = f" after {attempt} attempts" if attempt > 1 else ""
        message = f"Quantum Engine: {error_name}{attempts}: {details.rstrip('.')}."
        hint = _HINTS_BY_ERROR.get(type(cause))
        raise EngineError(" ".join(filter(None, [message, hint, RESUME_HINT]))) from cause

    async def call_ignoring_error[T](
        self,
        ignored_error: type[Exception],
        method: Callable[..., Awaitable[T]],
        *args: Any,
        **kwargs: Any,
    ) -> T | None:
        """Calls `call_with_retry`, but returns None if the service raises `ignored_error`."""
        try:
            return await self.call_with_retry(method, *args, **kwargs)
        except EngineError as error:
            if isinstance(error.__cause__, ignored_error):
                return None
            raise

    def _load_default_credentials(self) -> Any:
        try:
            credentials, project = google.auth.default(
                scopes=["https://www.googleapis.com/auth/cloud-platform"]
            )
        except GoogleAuthError as error:
            raise EngineError(f"No Google credentials were found. {_LOGIN_HINT}") from error
        self._project = self._project or project
        if not self._project:
            raise ValueError(
                "The credentials specify no Google Cloud project. Pass project (--project)."
            )
        return credentials
