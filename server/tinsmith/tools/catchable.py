"""Turns our errors into ones that sandboxed code can catch."""

from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from tinsmith.errors import TinsmithError
from tinsmith_sandbox import HostError

P = ParamSpec("P")
T = TypeVar("T")


def catchable(method: Callable[P, Awaitable[T]]) -> Callable[P, Any]:
    """Wrap a method of the host, so that a TinsmithError is thrown in the code that called it."""

    @wraps(method)
    async def translated(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await method(*args, **kwargs)
        except TinsmithError as error:
            raise HostError(error.code, error.message, error.hint, error.about or None) from None

    return translated
