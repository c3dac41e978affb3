"""What a model or a run refers to can be pickled and deep-copied."""

import copy
import pickle

import pytest
import tarry


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


COPIERS = pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])


@COPIERS
def test_every_function_and_dtype_is_itself(duplicate):
    things = [
        thing
        for module in (tarry, tarry.nn, tarry.random)
        for thing in vars(module).values()
        if callable(thing) or isinstance(thing, tarry.DType)
    ]
    assert len(things) > 200
    for thing in [*things, tarry.Tensor.tolist, tarry.Tensor.sum, tarry.Stream.current]:
        assert duplicate(thing) is thing


@COPIERS
def test_devices_methods_scopes_and_derivatives(duplicate):
    x = tarry.asarray([1.0, 2.0])
    assert duplicate(x.device) == x.device
    assert duplicate(x.tolist)() == [1, 2]
    assert duplicate(x.sum)().item() == 3
    assert duplicate(tarry.grad(tarry.sum))(x).tolist() == [1, 1]
    with duplicate(tarry.no_grad()), duplicate(tarry.name_scope("a")):
        assert not tarry.grad_enabled()


@COPIERS
def test_a_parameter_keeps_its_grad_apart_from_the_originals(duplicate):
    w = tarry.asarray([1.0, 2.0], requires_grad=True)
    assert duplicate(w).grad is None
    (w * w).sum().backward()
    twin = duplicate(w)
    assert twin.grad.tolist() == [2, 4]
    twin.sum().backward()
    assert (twin.grad.tolist(), w.grad.tolist()) == ([3, 5], [2, 4])


def test_a_call_that_has_nothing_to_do_gives_its_argument():
    x = tarry.ones(2)
    for same in (tarry.asarray(x), x.astype(x.dtype, copy=False), x.to_device("cpu")):
        assert same is x
    assert tarry.from_dlpack(x, copy=False) is x
