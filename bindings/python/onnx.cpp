// `tarry.onnx`: loading a model, and calling it with a dict.

#include "tarry/onnx.h"

#include <algorithm>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/vector.h>

#include "casters.h"
#include "metadata.h"
#include "nests.h"
#include "tarry/format.h"
#include "views.h"

namespace tarry::python {
namespace {

using onnx::Model;
using onnx::Port;

/// By the name of an output, the input that it is the next value of.
using StateNames = std::map<std::string, std::string>;

const Port& port_named(const std::vector<Port>& ports, const std::string& name, std::string_view kind,
                       const CallSite& site) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found != ports.end()) return *found;
  refuse(PyExc_ValueError, site, fmt::format("the model has no {} {:?}", kind, name));
}

/// Plain numbers take the port's dtype, unless that would cut off fractions. An array keeps its own.
Tensor tensor_for(const Port& port, PyObject* object, Device device, const CallSite& site) {
  if (is_tensor(object)) return value_of(object);
  ArrayOptions options{.device = device};
  if (port.dtype && is_plain_data(object)) {
    options.dtype = port.dtype;
    if (!is_float(*port.dtype)) {
      const Tensor as_given = import_array(object, {.device = Device::cpu()}, site);
      if (is_float(as_given.dtype()) && as_given.size() > 0)
        refuse_type(site, fmt::format("{} for {:?}", *port.dtype, port.name), nb::float_(0.0).ptr());
    }
  }
  Tensor tensor = import_array(object, options, site);
  if (!tensor.defined()) refuse_type(site, fmt::format("a tensor for {:?}", port.name), object);
  return tensor;
}

onnx::Value value_for(const Port& port, PyObject* object, Device device, const CallSite& site) {
  if (object == Py_None) return {};
  if (!port.is_sequence) return tensor_for(port, object, device, site);
  if (!is_list_or_tuple(object)) refuse_type(site, fmt::format("a list for {:?}", port.name), object);
  std::vector<Tensor> tensors;
  for (const nb::handle item : items_of(object))
    tensors.push_back(tensor_for(port, item.ptr(), device, site));
  return tensors;
}

onnx::Values inputs_from(const Model& model, nb::handle feeds, const CallSite& site) {
  if (!nb::hasattr(feeds, "items")) refuse_type(site, "a dict of inputs by name", feeds.ptr());
  onnx::Values inputs;
  for (const nb::handle item : feeds.attr("items")()) {
    const std::string name = text_from_python(item[0], "a str as a name", site);
    const auto port = std::ranges::find(model.inputs(), name, &Port::name);
    // The model refuses a name that it does not know, and lists its own.
    inputs[name] = port == model.inputs().end()
                       ? onnx::Value()
                       : value_for(*port, nb::object(item[1]).ptr(), model.device(), site);
  }
  return inputs;
}

nb::object value_to_python(const onnx::Value& value) {
  if (value.is_absent()) return nb::none();
  return value.is_tensor() ? nb::cast(value.tensor()) : nb::cast(value.sequence());
}

/// Whether a dict's entry is the only way to reach a tensor, and a new object could stand in for it.
bool is_only_in_dict(PyObject* entry) {
  return entry != nullptr && is_tensor(entry) && Py_REFCNT(entry) == 1 && family_of(entry) == nullptr &&
         !handle_of(entry).requires_grad();
}

/// Takes the state's tensors out of `feeds`, so that the model has their only handles. Gives their names.
std::vector<std::string> donate(nb::handle feeds, const StateNames& state) {
  std::vector<std::string> donated;
  for (const auto& [output, input] : state) {
    const nb::object key = text_to_python(input);
    if (!is_only_in_dict(PyDict_GetItem(feeds.ptr(), key.ptr()))) continue;
    feeds[key] = nb::none();
    donated.push_back(input);
  }
  return donated;
}

Named<"dict[str, typing.Any]"> call(const Model& model, nb::handle feeds,
                                    const std::optional<StateNames>& given_state) {
  const CallSite site = here().named("onnx");
  const StateNames state = given_state.value_or(StateNames());
  if (!state.empty() && !PyDict_Check(feeds.ptr())) refuse_type(site, "a dict to keep state in", feeds.ptr());
  for (const auto& [output, input] : state) {
    port_named(model.outputs(), output, "output", site);
    port_named(model.inputs(), input, "input", site);
  }

  onnx::Values inputs = inputs_from(model, feeds, site);
  const std::vector<std::string> donated = donate(feeds, state);
  onnx::Values outputs;
  try {
    const WithoutGil unlocked;
    outputs = model(std::move(inputs), site);
  } catch (const std::exception&) {
    // NOLINTNEXTLINE(bugprone-use-after-move): a call that throws leaves its inputs.
    for (const std::string& name : donated) feeds[text_to_python(name)] = value_to_python(inputs.at(name));
    throw;
  }

  const nb::dict results;
  for (const Port& port : model.outputs()) {
    const nb::object value = value_to_python(outputs.at(port.name));
    if (const auto next = state.find(port.name); next != state.end()) {
      feeds[text_to_python(next->second)] = value;
    } else {
      results[text_to_python(port.name)] = value;
    }
  }
  return {results};
}

Named<"tuple[int | str | None, ...] | None"> shape_of(const Port& port) {
  if (!port.shape) return {nb::none()};
  nb::list sizes;
  for (const onnx::Dimension& dimension : *port.shape) {
    if (const auto* const name = std::get_if<std::string>(&dimension)) {
      sizes.append(name->empty() ? nb::none() : text_to_python(*name));
    } else {
      sizes.append(std::get<std::int64_t>(dimension));
    }
  }
  return {nb::tuple(sizes)};
}

nb::str describe_port(const Port& port) {
  return nb::str("Port({!r}, dtype={}, shape={}{}{})")
      .format(text_to_python(port.name), port.dtype ? nb::cast(*port.dtype) : nb::none(),
              shape_of(port).object, port.is_sequence ? ", is_sequence=True" : "",
              port.is_optional ? ", is_optional=True" : "");
}

nb::str describe_model(const Model& model) {
  const auto lines = [](const std::vector<Port>& ports) {
    nb::list each;
    for (const Port& port : ports) each.append(nb::str("    {},\n").format(describe_port(port)));
    return nb::str("").attr("join")(each);
  };
  return nb::str("Model(\n  inputs=[\n{}  ],\n  outputs=[\n{}  ],\n)")
      .format(lines(model.inputs()), lines(model.outputs()));
}

Named<"dict[str, str]"> metadata_of(const Model& model) {
  const nb::dict metadata;
  for (const auto& [key, value] : model.metadata()) metadata[text_to_python(key)] = text_to_python(value);
  return {metadata};
}

void define_port(nb::module_& module) {
  nb::class_<Port>(module, "Port", "An input or an output of a model, as its file declares it.")
      .def_prop_ro("name", [](const Port& port) { return Named<"str">{text_to_python(port.name)}; })
      .def_prop_ro("dtype",
                   [](const Port& port) {
                     return Named<"tarry.DType | None">{port.dtype ? nb::cast(*port.dtype) : nb::none()};
                   })
      .def_prop_ro("shape", shape_of, "A size that may vary is a name, or None if it has no name.")
      .def_ro("is_sequence", &Port::is_sequence, "Its value is a list of tensors of that dtype and shape.")
      .def_ro("is_optional", &Port::is_optional, "It may be None, or for an input be left out.")
      .def("__repr__", describe_port);
}

void define_model(nb::module_& module) {
  nb::class_<Model>(module, "Model", nb::is_weak_referenceable(),
                    "A loaded model. It serves any input shapes, and any number of threads at once.")
      .def_prop_ro("inputs", &Model::inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Model::outputs, nb::rv_policy::copy)
      .def_prop_ro("metadata", metadata_of, "The file's `metadata_props`.")
      .def_prop_ro("device", &Model::device)
      .def_prop_ro("precision", [](const Model& model) { return std::string(to_string(model.precision())); })
      .def("__call__", call, "inputs"_a, nb::kw_only(), "state"_a = nb::none(),
           nb::sig("def __call__(self, inputs: collections.abc.Mapping[str, typing.Any], *, "
                   "state: collections.abc.Mapping[str, str] | None = None) -> dict[str, typing.Any]"),
           "Every output by name, in the file's order.\n\n"
           "An input is a tensor, another library's array, or plain numbers, which take its port's dtype. A "
           "sequence is a list, and an optional that is absent is None.\n\n"
           "`state` maps outputs to inputs, as a KV cache's new value to its old one. Those outputs are not "
           "returned, but replace their entries of `inputs`, and are written in place if nothing else holds "
           "the old values. If the call raises, `inputs` has the old values, unless the host's own heap "
           "has run out.")
      .def("__repr__", describe_model);
}

onnx::ModelComparison compare(const Model& model, const Model& reference, nb::handle feeds, double seconds) {
  const CallSite site = here().named("onnx.compare");
  const onnx::Values inputs = inputs_from(reference, feeds, site);
  const WithoutGil unlocked;
  return onnx::compare(model, reference, inputs, seconds, site);
}

void define_comparison(nb::module_& module) {
  using onnx::ModelComparison;
  using onnx::OutputError;
  nb::class_<OutputError>(
      module, "OutputError",
      "How far an output is from the reference's. Both figures are infinite if the shapes differ, or if "
      "an element differs that is not finite in both.")
      .def_prop_ro("name", [](const OutputError& error) { return Named<"str">{text_to_python(error.name)}; })
      .def_ro("relative", &OutputError::relative,
              "The norm of the difference, over that of the reference's output.")
      .def_ro("largest", &OutputError::largest, "The largest difference of one element.");
  nb::class_<ModelComparison>(module, "ModelComparison", "What a model gains and loses against another.")
      .def_ro("outputs", &ModelComparison::outputs, nb::rv_policy::copy, "In the reference's order.")
      .def_ro("seconds", &ModelComparison::seconds, "The median of the model's warm calls.")
      .def_ro("reference_seconds", &ModelComparison::reference_seconds)
      .def_prop_ro("speedup", &ModelComparison::speedup)
      .def("text", &ModelComparison::text)
      .def("json", &ModelComparison::json)
      .def("__repr__", &ModelComparison::text);
  module.def(
      "compare", compare, "model"_a, "reference"_a, "inputs"_a, nb::kw_only(), "seconds"_a = 0.5,
      nb::sig(
          "def compare(model: Model, reference: Model, inputs: collections.abc.Mapping[str, typing.Any], *, "
          "seconds: float = 0.5) -> ModelComparison"),
      "Each output's error against the reference's on these inputs, and the time of each model.\n\n"
      "The two are mostly one file at two precisions. They are called in turns for about `seconds` in all.");
}

}  // namespace

void define_onnx(nb::module_& tarry) {
  nb::module_ module = tarry.def_submodule("onnx", "Runs ONNX models.");
  define_port(module);
  define_model(module);
  define_comparison(module);
  module.def(
      "load",
      [](const nb::bytes& contents, Device device, bool copy, const std::string& precision) {
        const CallSite site = here();
        const std::span bytes(static_cast<const std::byte*>(contents.data()), contents.size());
        const WithoutGil unlocked;
        return onnx::load(bytes, onnx::parse_precision(precision, site), {device, copy}, site);
      },
      "source"_a, nb::kw_only(), "device"_a = nb::none(), "copy"_a = true, "precision"_a = "float32",
      "Reads a model from the contents of its file. It can have no external data.");
  module.def(
      "load",
      [](const std::filesystem::path& path, Device device, bool copy, const std::string& precision) {
        const CallSite site = here();
        const WithoutGil unlocked;
        return onnx::load(path.string(), onnx::parse_precision(precision, site), {device, copy}, site);
      },
      "source"_a, nb::kw_only(), "device"_a = nb::none(), "copy"_a = true, "precision"_a = "float32",
      "Reads a model's file, with its external data. If it needs what Tarry lacks, the error lists it "
      "all.\n\n"
      "With `copy=False`, weights may borrow the files' own pages, which is for files that no program will "
      "write to while the model lives.\n\n"
      "A `precision` of 'bfloat16' or 'int8' computes the float32 products with constant weights in that. "
      "`compare` "
      "tells what it gains and loses.");
}

}  // namespace tarry::python
