import pytest
import tarry


def test_backward_and_descent():
    w = tarry.asarray([1.0, 2.0], requires_grad=True)
    assert w.grad is None
    (w * w).sum().backward()
    with tarry.no_grad():
        w -= 0.25 * w.grad
    w.grad = None
    (w * w).backward(tarry.asarray([1.0, 10.0]))
    assert w.grad.tolist() == [1, 20]
    with pytest.raises(TypeError, match="only floats"):
        tarry.arange(2).requires_grad = True


def test_grad_keeps_the_nesting_of_its_arguments():
    def loss(parameters, x, power):
        return tarry.sum((parameters["w"] * x + parameters["b"][0]) ** power)

    one = tarry.ones(())
    value, (by_parameters, by_x) = tarry.value_and_grad(loss, (0, 1))(
        {"w": one * 2, "b": [one]}, one * 3, power=2
    )
    assert [each.item() for each in (value, by_parameters["w"], by_parameters["b"][0], by_x)] == [
        49,
        42,
        14,
        28,
    ]
    assert tarry.grad(tarry.grad(lambda x: x**3))(one * 2).item() == 12


def test_no_grad_decorates_and_ends_on_an_error():
    @tarry.no_grad()
    def double(x):
        return x * 2

    assert not double(tarry.asarray(1.0, requires_grad=True)).requires_grad
    with pytest.raises(TypeError):
        double(None)
    assert tarry.grad_enabled()
