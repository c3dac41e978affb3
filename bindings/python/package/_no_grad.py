"""`no_grad()` as a decorator.

It is in Python because only Python's own syntax makes a function that `inspect` and `asyncio` take for a
generator or a coroutine. A `_CallMode` is the gradient mode of one call. Entering it resumes that mode and
leaving it restores the caller's, so a generator enters it once for each step.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any

from tarry._core import _CallMode


def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of the same kind, whose body runs without gradients."""

    def plain(*args: Any, **kwargs: Any) -> Any:
        with _CallMode():
            result = function(*args, **kwargs)
        # Another decorator may hide what kind of function it is.
        if inspect.isgenerator(result):
            return steps(result)
        if inspect.isasyncgen(result):
            return decorate_async_generator(lambda: result)()
        return awaited(result) if inspect.iscoroutine(result) else result

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from steps(function(*args, **kwargs)))

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await awaited(function(*args, **kwargs))

    wrapper: Callable[..., Any]
    if inspect.isasyncgenfunction(function):
        wrapper = decorate_async_generator(function)
    elif inspect.iscoroutinefunction(function):
        wrapper = coroutine
    else:
        wrapper = generator if inspect.isgeneratorfunction(function) else plain
    return functools.update_wrapper(wrapper, function)


def steps(inner: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """`yield from inner`, without gradients while `inner` runs."""
    mode = _CallMode()
    step: Callable[[Any], Any] = inner.send
    value: Any = None
    while True:
        try:
            with mode:
                item = step(value)
        except StopIteration as end:
            return end.value
        try:
            step, value = inner.send, (yield item)
        except GeneratorExit:
            with mode:
                inner.close()
            raise
        except BaseException as error:
            step, value = inner.throw, error


async def awaited(inner: Awaitable[Any]) -> Any:
    with _CallMode():
        return await inner


def decorate_async_generator(
    function: Callable[..., AsyncGenerator[Any, Any]],
) -> Callable[..., AsyncGenerator[Any, Any]]:
    """As `steps`, for a function that makes an asynchronous generator."""

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        mode = _CallMode()
        step: Callable[[Any], Awaitable[Any]] = inner.asend
        value: Any = None
        while True:
            try:
                with mode:
                    item = await step(value)
            except StopAsyncIteration:
                return
            try:
                step, value = inner.asend, (yield item)
            except GeneratorExit:
                with mode:
                    await inner.aclose()
                raise
            except BaseException as error:
                step, value = inner.athrow, error

    return async_generator
