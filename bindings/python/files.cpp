#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "casters.h"
#include "tarry/io.h"

namespace tarry::python {
namespace {

using Path = std::filesystem::path;
using Texts = std::map<std::string, std::string>;

Named<"tarry.Archive"> load_archive(nb::handle type, const Path& path, Device device, bool copy) {
  const CallSite site = here();
  Archive archive;
  {
    const WithoutGil unlocked;
    archive = load(path, {device, copy}, site);
  }
  const nb::object result = type(archive.tensors);
  result.attr("quantized") = archive.quantized;
  result.attr("metadata") = archive.metadata;
  return {result};
}

NamedTensors named_tensors(nb::handle given, const CallSite& site) {
  NamedTensors tensors;
  const auto add = [&](const std::string& name, nb::handle value) {
    if (!from_python(value.ptr(), tensors[name]))
      refuse_type(site, "a tensor for '" + name + "'", value.ptr());
  };
  if (!nb::hasattr(given, "items")) {
    add("arr_0", given);
    return tensors;
  }
  for (const nb::handle item : given.attr("items")()) {
    const nb::object key = item[0];
    std::string name;
    if (!nb::try_cast(key, name)) refuse_type(site, "a str as a tensor's name", key.ptr());
    add(name, item[1]);
  }
  return tensors;
}

void save_archive(const Path& path, nb::handle given, std::optional<Texts> metadata, bool compress,
                  std::int64_t shard_bytes) {
  const CallSite site = here().named("save");
  const NamedTensors tensors = named_tensors(given, site);
  const WithoutGil unlocked;
  save(path, tensors, {std::move(metadata).value_or(Texts()), compress, shard_bytes}, site);
}

}  // namespace

void define_files(nb::module_& module) {
  const nb::dict body;
  body["__module__"] = "tarry";
  body["__doc__"] = "A weight file's tensors by name, with its `quantized` tensors and its `metadata`.";
  const nb::handle type =
      nb::handle(&PyType_Type)("Archive", nb::make_tuple(nb::handle(&PyDict_Type)), body).release();
  module.attr("Archive") = type;

  module.def(
      "load",
      [type](const Path& path, Device device, bool copy) { return load_archive(type, path, device, copy); },
      "path"_a, nb::kw_only(), "device"_a = nb::none(), "copy"_a = false,
      "Reads a .safetensors, .safetensors.index.json, .npy, .npz or .gguf file, or a model's folder.\n\n"
      "The one tensor of a .npy file is named 'arr_0'. Without `copy`, tensors may use the mapped file.");
  module.def("save", save_archive, "path"_a, "tensors"_a, nb::kw_only(), "metadata"_a = nb::none(),
             "compress"_a = false, "shard_bytes"_a = SaveOptions().shard_bytes,
             "Writes tensors by name, or one tensor, to a .safetensors, .safetensors.index.json, .npy or "
             ".npz file.\n\n"
             "If it fails, what was at `path` is unchanged.");
}

}  // namespace tarry::python
