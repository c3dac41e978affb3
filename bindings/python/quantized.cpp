// Weights that are kept as blocks of small integers.

#include "tarry/quantized.h"

#include <array>
#include <tuple>

#include <fmt/core.h>

#include "casters.h"
#include "tarry/format.h"

namespace tarry::python {
namespace {

BlockFormat format_from(std::string_view name, const CallSite& site) {
  const auto choose = [&](const auto&... layouts) { return choice(name, {layouts.name...}, site); };
  return static_cast<BlockFormat>(std::apply(choose, std::to_array(detail::kBlockLayouts)));
}

template <class Source>
auto with_format(const char* name, QuantizedTensor (*make)(const Source&, BlockFormat, CallSite)) {
  return [name, make](const Source& x, std::string_view format) {
    const CallSite site = here().named(name);
    return make(x, format_from(format, site), site);
  };
}

template <class Input>
void define_linear(nb::module_& layers, const char* doc) {
  using Linear = Tensor (*)(const Input&, const QuantizedTensor&, const Tensor&, CallSite);
  layers.def("linear", located(static_cast<Linear>(nn::linear)), "x"_a, "weight"_a, "bias"_a = nb::none(),
             doc);
}

}  // namespace

void define_quantized(nb::module_& module) {
  nb::class_<QuantizedTensor>(module, "QuantizedTensor",
                              "Floats in blocks of 32, as in GGUF files. Ops decode them as they read them.",
                              nb::is_weak_referenceable())
      .def(
          "__init__",
          [](QuantizedTensor* self, const Tensor& bytes, std::string_view format) {
            new (self)
                QuantizedTensor(with_format("QuantizedTensor", QuantizedTensor::from_blocks)(bytes, format));
          },
          "bytes"_a, "format"_a, "As `from_blocks`.")
      .def_static("from_blocks", with_format("from_blocks", QuantizedTensor::from_blocks), "bytes"_a,
                  "format"_a, "From the uint8 blocks of 'Q8_0' or 'Q4_0', along the last axis.")
      .def("to_blocks", [](const QuantizedTensor& self) { return self.to_blocks(here()); })
      .def_prop_ro("format", [](const QuantizedTensor& self) { return to_string(self.format()); })
      .def_prop_ro("shape", &QuantizedTensor::shape, "Of the values.")
      .def("__reduce__",
           [](const QuantizedTensor& self) {
             return nb::make_tuple(
                 nb::type<QuantizedTensor>(),
                 nb::make_tuple(self.to_blocks(here().named("pickle")), to_string(self.format())));
           })
      .def("__repr__", [](const QuantizedTensor& self) {
        return fmt::format("QuantizedTensor(shape={}, format={})", self.shape(), to_string(self.format()));
      });
  module.def("quantize", with_format("quantize", quantize), "x"_a, "format"_a,
             "Rounds to 'Q8_0' or 'Q4_0' as llama.cpp does. The last axis must be a multiple of 32.");
  module.def("dequantize", located(dequantize), "x"_a, "The values as float32, which holds them exactly.");

  nb::module_ layers = nb::borrow<nb::module_>(module.attr("nn"));
  define_linear<Tensor>(layers, "With a quantised weight.");
  define_linear<QuantizedTensor>(layers, "With 8-bit activations too, from `quantize(x, 'Q8_0')`.");
  using Embedding = Tensor (*)(const Tensor&, const QuantizedTensor&, CallSite);
  layers.def("embedding", located(static_cast<Embedding>(nn::embedding)), "indices"_a, "table"_a,
             "From a quantised table, as float32.");
}

}  // namespace tarry::python
