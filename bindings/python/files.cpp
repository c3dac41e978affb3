// `Archive` and `Metadata` are plain subclasses of dict, so Python copies and pickles them. Each carries its
// part of `GgufEncoding` in an attribute, by the same keys.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/vector.h>

#include "casters.h"
#include "metadata.h"

namespace tarry::python {
namespace {

using Path = std::filesystem::path;

constexpr const char* kBlocks = "_gguf_blocks";
constexpr const char* kTypes = "_gguf_types";

struct Classes {
  nb::handle archive;
  nb::handle metadata;
};

nb::dict dict_of(const auto& map, const auto& convert) {
  nb::dict result;
  for (const auto& [name, value] : map) result[text_to_python(name)] = convert(value);
  return result;
}

nb::object archive_to_python(const Archive& archive, Classes classes) {
  const auto cast = [](const auto& value) { return nb::cast(value, nb::rv_policy::copy); };
  const nb::object metadata = classes.metadata(dict_of(archive.metadata, metadata_to_python));
  metadata.attr(kTypes) = dict_of(archive.encoding.metadata_types, cast);

  nb::object result = classes.archive(dict_of(archive.tensors, cast));
  result.attr("update")(dict_of(archive.quantized, cast));
  result.attr("metadata") = metadata;
  result.attr(kBlocks) = dict_of(archive.encoding.blocks, [](const auto& blocks) {
    return nb::make_tuple(blocks.first, blocks.second);
  });
  return result;
}

/// Calls `use` with each key and value of a mapping. None has none.
void for_each_item(nb::handle mapping, const CallSite& site, const auto& use) {
  if (mapping.is_none()) return;
  if (!nb::hasattr(mapping, "items")) refuse_type(site, "a dict", mapping.ptr());
  for (const nb::handle item : mapping.attr("items")())
    use(text_from_python(item[0], "a str as a name", site), nb::object(item[1]));
}

/// `given` is tensors by name, or one tensor. `metadata`, unless it is None, takes the place of an archive's
/// own.
Archive archive_from_python(nb::handle given, nb::handle metadata, Classes classes, const CallSite& site) {
  Archive archive;
  const auto add_tensor = [&](const std::string& name, nb::handle value) {
    if (archive.contains(name)) refuse(PyExc_ValueError, site, "two tensors are named '" + name + "'");
    if (nb::isinstance<QuantizedTensor>(value)) {
      archive.quantized.emplace(name, nb::cast<const QuantizedTensor&>(value));
    } else if (!from_python(value.ptr(), archive.tensors[name])) {
      refuse_type(site, "a tensor for '" + name + "'", value.ptr());
    }
  };
  if (nb::hasattr(given, "items")) {
    for_each_item(given, site, add_tensor);
  } else {
    add_tensor("arr_0", given);
  }
  for_each_item(
      nb::getattr(given, kBlocks, nb::none()), site, [&](const std::string& name, nb::handle blocks) {
        archive.encoding.blocks[name] = {nb::cast<std::uint32_t>(blocks[0]), nb::cast<Tensor>(blocks[1])};
      });

  const nb::object own =
      nb::isinstance(given, classes.archive) ? nb::getattr(given, "metadata", nb::none()) : nb::none();
  const nb::handle saved = metadata.is_none() ? nb::handle(own) : metadata;
  for_each_item(saved, site, [&](const std::string& key, nb::handle value) {
    archive.metadata[key] = metadata_from_python(value, key, site);
  });
  for (const nb::handle loaded : {nb::handle(own), metadata}) {
    for_each_item(nb::getattr(loaded, kTypes, nb::none()), site,
                  [&](const std::string& key, nb::handle types) {
                    archive.encoding.metadata_types[key] = nb::cast<std::vector<std::uint32_t>>(types);
                  });
  }
  return archive;
}

nb::dict quantized_of(const nb::dict& archive) {
  nb::dict result;
  for (const auto [name, value] : archive) {
    if (nb::isinstance<QuantizedTensor>(value)) result[name] = value;
  }
  return result;
}

/// Reads no tensor, so it computes nothing, and works if some are of a type that Tarry lacks.
nb::str summary_of(const nb::dict& archive) {
  nb::list items;
  for (const auto [name, value] : archive) {
    const nb::str shown =
        is_tensor(value.ptr())
            ? nb::str("Tensor(shape={}, dtype={})").format(value.attr("shape"), value.attr("dtype"))
            : nb::repr(value);
    items.append(nb::str("{!r}: {}").format(name, shown));
  }
  return nb::str("Archive({{{}}})").format(nb::str(", ").attr("join")(items));
}

/// A subclass of dict whose `copy` and `|` keep its attributes, as dict's own would not.
nb::handle define_dict(nb::module_& module, const char* name, const char* doc) {
  const nb::dict body;
  body["__module__"] = "tarry";
  body["__doc__"] = doc;
  const nb::handle type =
      nb::handle(&PyType_Type)(name, nb::make_tuple(nb::handle(&PyDict_Type)), body).release();
  module.attr(name) = type;

  const auto copy = [](nb::handle self) { return nb::module_::import_("copy").attr("copy")(self); };
  const auto joined = [copy](nb::handle self, const nb::dict& other) {
    return copy(self).attr("__ior__")(other);
  };
  type.attr("copy") = nb::cpp_function(copy, nb::name("copy"), nb::is_method());
  type.attr("__or__") = nb::cpp_function(joined, nb::name("__or__"), nb::is_method(), nb::is_operator());
  return type;
}

}  // namespace

void define_files(nb::module_& module) {
  const Classes classes{
      define_dict(module, "Archive",
                  "Every tensor of a weight file by name, quantised or not, with its `metadata`."),
      define_dict(module, "Metadata",
                  "A weight file's metadata. It remembers the types that a GGUF file gave it.")};
  classes.archive.attr("__repr__") = nb::cpp_function(summary_of, nb::name("__repr__"), nb::is_method());
  classes.archive.attr("quantized") = nb::handle(&PyProperty_Type)(
      nb::cpp_function(quantized_of), nb::none(), nb::none(), "A new dict of just the quantised tensors.");

  module.def(
      "load",
      [classes](const Path& path, Device device, bool copy) -> Named<"tarry.Archive"> {
        const CallSite site = here();
        Archive archive;
        {
          const WithoutGil unlocked;
          archive = load(path, {device, copy}, site);
        }
        return {archive_to_python(archive, classes)};
      },
      "path"_a, nb::kw_only(), "device"_a = nb::none(), "copy"_a = true,
      "Reads a safetensors, NumPy or GGUF file, all the shards of an index or the parts of a split GGUF, or "
      "the "
      "model in a folder.\n\n"
      "The one tensor of a .npy file is named 'arr_0'. With `copy=False`, tensors may borrow the file's own "
      "pages, which is for files that no program will write to while they live.");
  module.def(
      "save",
      [classes](const Path& path, nb::handle tensors, nb::handle metadata, bool compress,
                std::int64_t shard_bytes) {
        const CallSite site = here().named("save");
        const Archive archive = archive_from_python(tensors, metadata, classes, site);
        const WithoutGil unlocked;
        save(path, archive, {.compress = compress, .shard_bytes = shard_bytes}, site);
      },
      "path"_a, "tensors"_a, nb::kw_only(), "metadata"_a = nb::none(), "compress"_a = false,
      "shard_bytes"_a = SaveOptions().shard_bytes,
      "Writes tensors by name, or one tensor, to a .safetensors, .safetensors.index.json, .npy, .npz or "
      ".gguf "
      "file.\n\n"
      "An `Archive` is saved with its own metadata, unless `metadata` is given. What the format cannot hold "
      "is "
      "an error. If it fails, what was at `path` is unchanged.");
}

}  // namespace tarry::python
