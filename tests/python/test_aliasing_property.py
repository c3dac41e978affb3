"""Random sequences of views, writes, copies and exports, run on NumPy and on Tarry side by side."""

import copy
import math
import os
import pickle
import random

import numpy as np
import pytest
import tarry

STEPS = 60
SEEDS = range(int(os.environ.get("TARRY_ALIASING_COUNT", "60")))


def subscript(choose, shape):
    def entry(size):
        if size > 0 and choose.random() < 0.25:
            return choose.randrange(-size, size)
        bounds = [choose.choice([None, choose.randint(-size, size)]) for _ in range(2)]
        return slice(*bounds, choose.choice([1, 1, 1, -1, 2, -2, 3]))

    entries = [entry(size) for size in shape[: choose.randint(0, len(shape))]]
    if len(shape) < 5 and choose.random() < 0.15:
        entries.insert(choose.randint(0, len(entries)), None)
    return (*entries, ...)


def other_shape(choose, size):
    shape = []
    for _ in range(choose.randint(0, 2)):
        shape.append(choose.choice([each for each in range(1, size + 1) if size % each == 0] or [1]))
        size //= shape[-1]
    return (*shape, size)


def a_view(choose, shape):
    """A function of the namespace and an array of this shape."""
    axes = choose.sample(range(len(shape)), len(shape))
    key, reshaped = subscript(choose, shape), other_shape(choose, math.prod(shape))
    views = [lambda _, x: x[key]] * 3 + [
        lambda xp, x: xp.reshape(x, reshaped),
        lambda _, x: x.reshape(reshaped),
    ]
    views += [lambda xp, x: xp.permute_dims(x, axes), lambda _, x: x.T, lambda xp, x: xp.squeeze(x)]
    if shape:
        views += [lambda xp, x: xp.flip(x, axis=axes[0]), lambda xp, x: xp.moveaxis(x, axes[0], -1)]
        views += [lambda xp, x: xp.split(x, [1], axis=axes[0])[1]]
    if len(shape) > 1 and shape[0] > 0:
        views += [lambda _, x: x.mT, lambda _, x: list(x)[-1], lambda xp, x: xp.unstack(x)[0]]
    return choose.choice(views)


class Machine:
    def __init__(self, seed):
        self.choose = random.Random(seed)
        self.pairs = []  # An array and its tensor, which may be written.
        self.results = []  # An array, and something of Tarry's that must still equal it at the end.

    def pick(self):
        return self.choose.choice(self.pairs)

    def keep(self, array, tensor):
        # NumPy keeps the memory order of a transposed operand, and with it which reshapes are views.
        self.pairs.append((np.array(array, order="C") if array.base is None else array, tensor))

    def create(self):
        shape = [self.choose.randint(1, 5) for _ in range(self.choose.randint(1, 3))]
        array = np.array([self.choose.randint(-9, 9) for _ in range(math.prod(shape))]).reshape(shape).copy()
        self.keep(array, tarry.asarray(array) + 0 if self.choose.random() < 0.5 else tarry.asarray(array))

    def view(self):
        array, tensor = self.pick()
        take = a_view(self.choose, array.shape)
        self.pairs.append((take(np, array), take(tarry, tensor)))

    def snapshot(self):
        array, tensor = self.pick()
        ways = [
            tarry.copy,
            copy.copy,
            copy.deepcopy,
            lambda x: x + 0,
            lambda x: pickle.loads(pickle.dumps(x)),
        ]
        self.keep(array.copy(), self.choose.choice(ways)(tensor))

    def value_for(self, shape):
        """A number, or one of the arrays, which may overlap the target."""
        fitting = [pair for pair in self.pairs if pair[0].shape == shape[len(shape) - pair[0].ndim :]]
        if fitting and self.choose.random() < 0.6:
            array, tensor = self.choose.choice(fitting)
            return array.copy(), tensor
        return (self.choose.randint(-9, 9),) * 2

    def assign(self):
        array, tensor = self.pick()
        key = subscript(self.choose, array.shape)
        theirs, ours = self.value_for(array[key].shape)
        if self.choose.random() < 0.5:
            array[key], tensor[key] = theirs, ours
        else:
            array[key] += theirs
            tensor[key] += ours

    def update(self):
        array, tensor = self.pick()
        theirs, ours = self.value_for(array.shape)
        array -= theirs
        tensor -= ours

    def assign_by_array(self):
        array, tensor = self.pick()
        if array.ndim == 0 or array.size == 0:
            return
        if self.choose.random() < 0.5:
            array[array > 0], tensor[tensor > 0] = 1, 1
        elif self.choose.random() < 0.3:
            with pytest.raises(IndexError):
                tensor[tarry.asarray([0, len(array)])] = 0
        else:
            rows = self.choose.sample(range(len(array)), self.choose.randint(1, len(array)))
            array[rows], tensor[rows] = 7, 7

    def write_in_capture(self):
        array, tensor = self.pick()
        bump(array)
        captured_bump(tensor)

    def record(self):
        array, tensor = self.pick()
        self.results.append((array * 2, tensor * 2))

    def export(self):
        array, tensor = self.pick()
        self.results.append(
            (array.copy(), self.choose.choice([np.asarray, np.from_dlpack, np.array])(tensor))
        )

    def read(self):
        array, tensor = self.pick()
        assert tensor.tolist() == array.tolist()

    def drop(self):
        if len(self.pairs) > 1:
            self.pairs.pop(self.choose.randrange(len(self.pairs)))


def bump(x):
    x[..., None][..., ::-1] += 1


captured_bump = tarry.capture(bump)
RULES = [Machine.view] * 6 + [Machine.assign] * 3 + [Machine.drop] * 3 + [Machine.update, Machine.read] * 2
RULES += [Machine.create, Machine.snapshot, Machine.assign_by_array, Machine.write_in_capture]
RULES += [Machine.record, Machine.export]


@pytest.mark.parametrize("seed", SEEDS)
def test_numpy_and_tarry_agree(seed):
    machine = Machine(seed)
    machine.create()
    for _ in range(STEPS):
        machine.choose.choice(RULES)(machine)
    for array, ours in machine.pairs + machine.results:
        assert ours.tolist() == array.tolist()
