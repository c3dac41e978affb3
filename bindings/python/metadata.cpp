#include "metadata.h"

#include <optional>

#include "conversions.h"

namespace tarry::python {
namespace {

constexpr const char* kKeepBytes = "surrogateescape";

nb::object converted(const std::string& text) { return text_to_python(text); }
nb::object converted(const InnerArray& inner) { return metadata_to_python(inner.elements); }
nb::object converted(auto number) { return nb::cast(number); }

template <class Element>
nb::object converted(const std::vector<Element>& elements) {
  nb::list list;
  for (const Element& element : elements) list.append(converted(element));
  return list;
}

/// Adds `value` if it is an `Element`, or an integer that one holds exactly.
template <class Element, class Value>
void add_if_exact(std::vector<Element>& elements, const Value& value) {
  if constexpr (std::same_as<Value, Element>) {
    elements.push_back(value);
  } else if constexpr (std::integral<Value> && std::is_arithmetic_v<Element>) {
    // A long double holds every 64-bit integer.
    const auto element = static_cast<Element>(value);
    if (static_cast<long double>(element) == static_cast<long double>(value)) elements.push_back(element);
  }
}

/// The values as one array, if `Element` holds them all.
template <class Element>
std::optional<MetadataValue> array_of(const std::vector<MetadataValue>& values) {
  std::vector<Element> elements;
  for (const MetadataValue& value : values)
    std::visit([&](const auto& each) { add_if_exact(elements, each); }, value);
  if (elements.size() < values.size()) return std::nullopt;
  return elements;
}

class Converter {
 public:
  Converter(const std::string& key, const CallSite& site)
      : subject_("the metadata '" + key + "'"), site_(site) {}

  MetadataValue value(nb::handle given, int depth) const {
    constexpr int kDeepest = 32;  // A list may hold itself.
    if (depth > kDeepest) refuse(PyExc_ValueError, site_, subject_ + " is nested too deeply");
    if (nb::isinstance<nb::str>(given) || nb::isinstance<nb::bytes>(given))
      return text_from_python(given, "text", site_);
    if (PyBool_Check(given.ptr())) return given.is(Py_True);
    if (PyFloat_Check(given.ptr())) return nb::cast<double>(given);
    if (PyLong_Check(given.ptr())) return integer(given);
    if (PyList_Check(given.ptr()) || PyTuple_Check(given.ptr())) return array(given, depth);
    if (nb::hasattr(given, "tolist")) return value(given.attr("tolist")(), depth + 1);
    refuse_type(site_, "text, a number or a list as " + subject_, given.ptr());
  }

 private:
  MetadataValue integer(nb::handle given) const {
    if (std::int64_t number = 0; nb::try_cast(given, number)) return number;
    if (std::uint64_t number = 0; nb::try_cast(given, number)) return number;
    refuse(PyExc_OverflowError, site_, subject_ + " does not fit in 64 bits");
  }

  MetadataValue array(nb::handle given, int depth) const {
    std::vector<MetadataValue> values;
    for (const nb::handle each : given) values.push_back(value(each, depth + 1));
    for (const auto flat :
         {array_of<std::int64_t>, array_of<std::uint64_t>, array_of<double>, array_of<std::string>}) {
      if (std::optional<MetadataValue> elements = flat(values)) return *std::move(elements);
    }
    std::vector<InnerArray> inner;
    for (MetadataValue& each : values) inner.push_back({std::move(each)});
    return inner;
  }

  std::string subject_;
  const CallSite& site_;
};

}  // namespace

nb::object text_to_python(const std::string& text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), kKeepBytes));
}

std::string text_from_python(nb::handle text, std::string_view expected, const CallSite& site) {
  const nb::object bytes = nb::isinstance<nb::str>(text)
                               ? checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", kKeepBytes))
                               : nb::borrow(text);
  if (!nb::isinstance<nb::bytes>(bytes)) refuse_type(site, expected, text.ptr());
  return {PyBytes_AS_STRING(bytes.ptr()), nb::len(bytes)};
}

nb::object metadata_to_python(const MetadataValue& value) {
  return std::visit([](const auto& each) { return converted(each); }, value);
}

MetadataValue metadata_from_python(nb::handle value, const std::string& key, const CallSite& site) {
  return Converter(key, site).value(value, /*depth=*/0);
}

}  // namespace tarry::python
