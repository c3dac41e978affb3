"""Views alias as NumPy's do."""

import copy
import threading

import numpy as np
import pytest
import tarry
from tarry import asarray


def test_a_write_to_a_row_reaches_its_base():
    x = tarry.zeros((2, 2))
    for row in x:
        row += 1
    assert x.tolist() == [[1, 1], [1, 1]]

    def fill(out):
        out[...] = 4

    fill(x[0])
    x[1][0] = 5
    x.T[1] *= 2
    assert x.tolist() == [[4, 8], [5, 2]]


def test_a_write_to_the_base_shows_in_its_views_and_not_in_earlier_ops():
    x = tarry.zeros((2, 2))
    inner, snapshot, earlier = x[1:], tarry.copy(x[1:]), x[1:] + 1
    x[1, 0] = 9
    assert (inner[0, 0].item(), snapshot.tolist(), earlier.tolist()) == (9, [[0, 0]], [[1, 1]])


def test_each_of_many_unstacked_rows_is_a_view():
    x = asarray(np.zeros((100, 2)))
    for place, row in enumerate(tarry.unstack(x)):
        row += place
    assert x[:, 1].tolist() == list(range(100))


def test_an_element_is_a_copy():
    x = asarray([1, 2, 3])
    x[0], x[2] = x[2], x[0]
    assert x.tolist() == [3, 2, 1]
    element = x[0]
    with pytest.raises(TypeError, match="would be lost"):
        element[...] = 0
    x[0, ...][...] = 0
    assert x.tolist() == [0, 2, 1]


def test_a_write_that_can_reach_nothing_or_too_much_is_refused():
    x = tarry.zeros((2, 2))
    with pytest.raises(ValueError, match="would be lost"):
        x[[0, 1]][0] = 1
    with pytest.raises(ValueError, match="read-only"):
        tarry.broadcast_to(x, (3, 2, 2))[...] = 1
    with pytest.raises(ValueError, match="copy is False"):
        tarry.reshape(x.T, -1, copy=False)
    x[:0][...] = 1
    assert x.tolist() == [[0, 0], [0, 0]]


def test_a_bad_write_through_a_view_loses_nothing():
    k = asarray([1.0, 2.0, 3.0])
    tail = k[1:]
    for target in (k, tail):
        with pytest.raises(IndexError, match="index 9"):
            target[asarray([9])] = 0
    assert (k.tolist(), tail.tolist()) == ([1, 2, 3], [2, 3])


def test_a_gradient_is_a_view_of_the_leafs():
    w = asarray([1.0, 2.0], requires_grad=True)
    tarry.sum(w * w).backward()
    for g in [w.grad]:
        g *= 0.5
    w.grad *= 3
    w.grad[0] = 0
    assert w.grad.tolist() == g.tolist() == [0, 6]
    tarry.sum(w).backward()
    assert g.tolist() == [1, 7]
    w.grad = None
    g += 1
    assert (w.grad, g.tolist()) == (None, [2, 8])
    w.grad = g
    assert w.grad.tolist() == [2, 8]


def test_a_leaf_is_written_only_inside_no_grad():
    w = asarray([[1.0, 2.0]], requires_grad=True)
    row = w[0]
    for target in (w, row):
        with pytest.raises(ValueError, match="no_grad"):
            target *= 0.5
    with tarry.no_grad():
        w[0][1] = 3
        w *= 2
    tarry.sum(row * row).backward()
    assert w.grad.tolist() == [[4, 12]]
    with pytest.raises(ValueError, match="no_grad"):
        w += 1


def test_a_view_that_is_made_a_leaf_still_aliases():
    flat = tarry.ones(4)
    w = flat[:2]
    w.requires_grad = True
    with tarry.no_grad():
        flat *= 3
    tarry.sum(w * w).backward()
    assert (w.tolist(), w.grad.tolist()) == ([3, 3], [6, 6])


def test_gradients_flow_through_writes_to_views():
    def f(t):
        y = t * 1
        column = y.T[0]
        for row in y:
            row *= t[0]
        return tarry.sum(column)

    assert tarry.grad(f)(asarray([[2.0, 3.0], [5.0, 7.0]])).tolist() == [[9, 0], [2, 0]]


def test_views_cost_no_kernel_and_no_copy():
    def counts(work):
        before = tarry.stats()
        work()
        after = tarry.stats()
        return after.kernels_launched - before.kernels_launched, after.copies_forced - before.copies_forced

    x = asarray(np.ones((64, 8), np.float32))
    assert counts(lambda: tarry.eval(tarry.exp(x).T[::2].reshape(2, 2, 64) + 1)) == (1, 0)
    head = x[:4]

    def write_rows():
        for place in range(4):
            x[place][...] = place
            tarry.eval(head)

    assert counts(write_rows) == (4, 0)
    assert head[:, 0].tolist() == [0, 1, 2, 3]


def test_a_long_chain_of_views_keeps_nothing():
    base = tarry.zeros(3)
    view = base
    for _ in range(100_001):
        view = view[::-1]
    view[0] = 1
    assert base.tolist() == [0, 0, 1]


def test_threads_fill_rows_of_one_tensor():
    out = tarry.zeros((4, 50))

    def fill(row):
        for column in range(50):
            out[row][column] = column + tarry.sum(tarry.ones(3)) - 3
            out[row, column] += row

    threads = [threading.Thread(target=fill, args=(row,)) for row in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert out.tolist() == [list(range(row, row + 50)) for row in range(4)]


def test_copies_of_a_view_alias_nothing():
    x = tarry.zeros(2)
    copies = [copy.copy(x[:]), copy.deepcopy(x[:]), x.flatten(), tarry.reshape(x, 2, copy=True), x.detach()]
    x += 1
    assert [each.tolist() for each in copies] == [[0, 0]] * 5
