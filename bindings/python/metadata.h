#pragma once

#include "bindings.h"
#include "tarry/io.h"

// A file's names and metadata as Python's objects. Bytes that are not UTF-8 become lone surrogates, as they
// do in Python's file names, and so are saved again as they were.

namespace tarry::python {

nb::object text_to_python(const std::string& text);
/// From a str or bytes. `expected` names what it is for, in an error.
std::string text_from_python(nb::handle text, std::string_view expected, const CallSite& site);

nb::object metadata_to_python(const MetadataValue& value);
/// From text, a number, a bool, or a list or array of one of those or of lists.
MetadataValue metadata_from_python(nb::handle value, const std::string& key, const CallSite& site);

}  // namespace tarry::python
