"""Scopes belong to the task that opened them."""

import asyncio
import contextvars
import functools
import gc
import inspect
import json

import pytest
import tarry


def name_here():
    return json.loads(tarry.explain(tarry.ones(2) + 1).json())["ops"][-1]["scope"]


def tracks():
    return (tarry.asarray(1.0, requires_grad=True) * 2).requires_grad


def test_tasks_that_take_turns_keep_their_own():
    default = tarry.Stream.current()

    async def inside(name, turns):
        with tarry.Stream() as stream, tarry.no_grad(), tarry.name_scope(name):
            held = []
            for _ in range(turns):
                await asyncio.sleep(0)
                held.append(-tarry.asarray(1.0))
                assert (tarry.Stream.current(), tracks(), name_here()) == (stream, False, name)
            assert stream.pending_ops >= turns
        await outside()

    async def outside():
        for _ in range(4):
            await asyncio.sleep(0)
            assert (tarry.grad_enabled(), tarry.Stream.current(), name_here()) == (True, default, "")

    async def switched_off():
        tarry.set_grad_enabled(False)
        await asyncio.sleep(0)
        assert not tracks()

    async def main():
        await asyncio.gather(inside("a", 2), outside(), switched_off(), inside("b", 3))

    asyncio.run(main())
    assert tracks()


def test_a_task_starts_in_its_makers_scopes():
    async def main():
        with tarry.no_grad(), tarry.name_scope("request"):
            task = asyncio.create_task(asyncio.to_thread(lambda: (tracks(), name_here())))
        return await task

    assert asyncio.run(main()) == (False, "request")


def test_a_replay_is_the_first_call_of_a_task():
    w = tarry.asarray(2.0, requires_grad=True)
    function, x = tarry.capture(lambda x: x * w), tarry.asarray(1.0)
    elsewhere = contextvars.copy_context()
    with tarry.no_grad():
        assert not function(x).requires_grad
        assert elsewhere.run(function, x).requires_grad


def test_a_decorated_function_is_still_replayed():
    function, x = tarry.capture(tarry.no_grad()(lambda x: x * 2)), tarry.asarray(1.0)
    assert [function(x).item() for _ in range(2)] == [2, 2]
    with tarry.Profile() as profile:
        tarry.eval(function(x))
    assert "a captured function was called" in profile.json()


def test_grad_works_inside_no_grad_and_leaves_it_as_it_was():
    def square(x):
        with tarry.no_grad():
            assert not tracks()
        contextvars.Context().run(tracks)
        result = x * x
        tarry.set_grad_enabled(False)
        return result

    with tarry.no_grad():
        assert tarry.grad(square)(tarry.asarray(3.0)).item() == 6
        assert not tracks()
    assert tarry.grad(square)(tarry.asarray(3.0)).item() == 6
    assert tracks()


def test_a_dropped_coroutine_disturbs_nobody():
    async def abandoned():
        with tarry.no_grad(), tarry.Stream():
            await asyncio.sleep(0)

    coroutine = abandoned()
    contextvars.Context().run(coroutine.send, None)
    with tarry.no_grad():
        del coroutine
        gc.collect()
        assert not tracks()
    with pytest.raises(RuntimeError, match="not in the scope"):
        tarry.no_grad().__exit__(None, None, None)


def hidden(function):
    return functools.wraps(function)(lambda *args: function(*args))


@pytest.mark.parametrize("disguise", [lambda function: function, hidden])
def test_no_grad_covers_a_generator_and_not_its_caller(disguise):
    seen = []

    def steps():
        try:
            with tarry.no_grad():
                seen.append((yield tracks()))
            yield tracks()
        except KeyError:
            yield tracks()
        finally:
            seen.append(tracks())
        return "done"

    decorated = tarry.no_grad()(disguise(steps))
    assert inspect.isgeneratorfunction(decorated) == inspect.isgeneratorfunction(disguise(steps))
    generator = decorated()
    results = [next(generator), tracks(), generator.send(7), tracks(), generator.throw(KeyError())]
    assert results == [False, True, False, True, False]
    with pytest.raises(StopIteration, match="done"):
        next(generator)
    generator = decorated()
    next(generator)
    generator.close()
    assert (seen, tracks()) == ([7, False, False], True)


@pytest.mark.parametrize("disguise", [lambda function: function, hidden])
def test_no_grad_covers_coroutines_and_async_generators(disguise):
    closed = []

    @tarry.no_grad()
    @disguise
    async def answer():
        await asyncio.sleep(0)
        return tracks()

    @tarry.no_grad()
    @disguise
    async def tokens():
        try:
            for _ in range(2):
                await asyncio.sleep(0)
                yield tracks()
        finally:
            closed.append(tracks())

    async def bystander():
        return tracks()

    async def main():
        assert await asyncio.gather(answer(), bystander()) == [False, True]
        assert [(each, tracks()) async for each in tokens()] == [(False, True)] * 2
        early = tokens()
        await anext(early)
        await early.aclose()

    asyncio.run(main())
    assert closed == [False, False]
    if disguise is not hidden:
        assert inspect.iscoroutinefunction(answer)
        assert inspect.isasyncgenfunction(tokens)
