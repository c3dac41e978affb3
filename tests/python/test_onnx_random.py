"""ONNX's random operators. The standard fixes no generator, so these check distributions and seeds."""

import numpy as np
import pytest
import tarry
from onnx_models import assert_same, load, one_node, result, run

COUNT = 20000
ONES = np.ones(COUNT, np.float32)
LOGITS = np.log(np.float32([[1, 3]]))

# An operator, its operands and attributes, and the mean and the deviation of its values.
DRAWS = [
    ("RandomNormal", [], {"shape": [COUNT], "mean": 2.0, "scale": 0.5}, 2, 0.5),
    ("RandomNormalLike", [ONES], {}, 0, 1),
    ("RandomUniform", [], {"shape": [COUNT], "low": 1.0, "high": 3.0}, 2, 3**-0.5),
    ("RandomUniformLike", [list(ONES)], {}, 0.5, 12**-0.5),
    ("Bernoulli", [ONES / 5], {}, 0.2, 0.4),
    ("Multinomial", [LOGITS], {"sample_size": COUNT}, 0.75, 3**0.5 / 4),
    ("Dropout", [ONES, np.array(0.2, np.float32), True], {}, 1, 0.5),
]


def draws(model, feeds, count=4):
    loaded = load(model)
    return np.stack([loaded(feeds)["y0"].numpy() for _ in range(count)])


@pytest.mark.parametrize(("op", "operands", "attributes", "mean", "deviation"), DRAWS)
def test_each_run_draws_anew(op, operands, attributes, mean, deviation):
    tarry.random.seed(0)
    values = draws(*one_node(op, *operands, **attributes))
    assert len({each.tobytes() for each in values}) == len(values)
    assert (values.mean(), values.std()) == pytest.approx((mean, deviation), abs=0.02)


@pytest.mark.parametrize(("op", "operands", "attributes"), [draw[:3] for draw in DRAWS])
def test_a_seed_fixes_the_sequence_of_runs(op, operands, attributes):
    def seeded(seed):
        return draws(*one_node(op, *operands, seed=seed if op == "Dropout" else float(seed), **attributes))

    values = seeded(1)
    assert len({each.tobytes() for each in values}) == len(values)
    assert_same(seeded(1), values)
    assert not np.array_equal(seeded(2), values)


def test_without_a_seed_the_global_generator_draws():
    tarry.random.seed(5)
    values = draws(*one_node("RandomUniform", shape=[3]))
    tarry.random.seed(5)
    assert_same(values, np.stack([tarry.random.uniform(0, 1, 3).numpy() for _ in values]))


def test_the_mask_of_dropout():
    y, mask = run(*one_node("Dropout", ONES, np.float32(0.5), True, outputs=2))
    assert_same(y, mask * np.float32(2))
    assert_same(run(*one_node("Dropout", ONES, outputs=2, opset=9)), [ONES, ONES])


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("RandomNormal", [], {}, "needs the attribute 'shape'"),
        ("RandomUniformLike", [np.arange(3)], {}, "needs a float dtype"),
        ("Multinomial", [LOGITS], {"sample_size": -1}, "negative size"),
        ("Dropout", [ONES, np.float32(2), True], {}, "no probability"),
    ],
)
def test_bad_nodes(op, operands, attributes, message):
    with pytest.raises((IndexError, TypeError, ValueError), match=message):
        result(op, *operands, **attributes)
