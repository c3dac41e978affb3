#include "tarry/random.h"

#include "casters.h"

namespace tarry::python {
namespace {

using random::Generator;

/// Takes the options one by one, as keywords after the distribution's own parameters.
template <class... Parameters>
void define_distribution(
    nb::module_& module, const char* name, const char* doc,
    std::type_identity_t<Tensor (*)(Parameters..., const random::Options&, CallSite)> draw,
    const auto&... parameters) {
  module.def(
      name,
      [draw](Parameters... arguments, std::optional<DType> dtype, std::optional<Device> device,
             std::optional<Generator> generator) {
        return draw(arguments..., {dtype, device, std::move(generator)}, here());
      },
      parameters..., nb::kw_only(), "dtype"_a = nb::none(), "device"_a = nb::none(),
      "generator"_a = nb::none(), doc);
}

}  // namespace

void define_random(nb::module_& tarry) {
  nb::module_ module = tarry.def_submodule(
      "random",
      "Random tensors. A value depends on the seed and the order of the calls, and not on when it is read.");
  nb::class_<Generator>(module, "Generator", "A source of random numbers, which any thread may draw from.")
      .def(nb::init<std::uint64_t>(), "seed"_a)
      .def("seed", &Generator::seed, "seed"_a, "Starts again from the beginning of this seed's sequence.")
      .def("__getstate__",
           [](const Generator& self) {
             const auto [key, counter] = self.reserve(0);
             return nb::make_tuple(key, counter);
           })
      .def("__setstate__", [](Generator& self, const nb::tuple& position) {
        new (&self) Generator(
            Generator::Range{nb::cast<std::uint64_t>(position[0]), nb::cast<std::uint64_t>(position[1])});
      });
  module.def("seed", random::seed, "seed"_a, "Seeds the generator that is used where none is given.");

  const auto shape = "shape"_a = nb::tuple();
  define_distribution<double, double, const Shape&>(module, "uniform", "In `[low, high)`.", random::uniform,
                                                    "low"_a = 0.0, "high"_a = 1.0, shape);
  define_distribution<double, double, const Shape&>(module, "normal", "The normal distribution.",
                                                    random::normal, "mean"_a = 0.0, "std"_a = 1.0, shape);
  define_distribution<const Operand&, const Shape&>(
      module, "bernoulli", "True with probability `p`, which broadcasts against `shape`.", random::bernoulli,
      "p"_a = 0.5, shape);
  define_distribution<std::int64_t, std::int64_t, const Shape&>(
      module, "randint", "Integers in `[low, high)`.", random::randint, "low"_a, "high"_a, shape);
  define_distribution<double, const Shape&>(module, "exponential", "The exponential distribution.",
                                            random::exponential, "rate"_a = 1.0, shape);
  define_distribution<const Shape&>(module, "gumbel", "The standard Gumbel distribution.", random::gumbel,
                                    shape);
  define_distribution<const Tensor&, int>(
      module, "categorical", "An index along `axis`, drawn with the probabilities `softmax(logits)`.",
      random::categorical, "logits"_a, "axis"_a = -1);
}

}  // namespace tarry::python
