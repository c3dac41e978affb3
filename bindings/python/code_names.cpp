#include "code_names.h"

namespace tarry::python {

std::string utf8_of(nb::handle text) {
  const nb::object bytes = checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogatepass"));
  return {PyBytes_AS_STRING(bytes.ptr()), static_cast<std::size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
}

// The bytecode changes with each version of Python, and `dis` knows each.
CodeNames::CodeNames(PyCodeObject* code) {
  // A plain import would go through the running frame's builtins, and a named tuple's have none.
  const nb::object dis = checked(PyImport_ImportModuleLevel("dis", nullptr, nullptr, nullptr, 0));
  std::string owner;
  for (const nb::handle instruction :
       dis.attr("get_instructions")(nb::handle(reinterpret_cast<PyObject*>(code)))) {
    const std::string operation = utf8_of(instruction.attr("opname"));
    const nb::object operand = instruction.attr("argval");
    if (operation == "EXTENDED_ARG") continue;
    const std::string name =
        PyUnicode_Check(operand.ptr()) && operation != "LOAD_CONST" ? utf8_of(operand) : "";
    if (operation == "IMPORT_NAME") {
      imports.push_back(name);
    } else if (operation.ends_with("_GLOBAL") || operation.ends_with("_GLOBALS") ||
               operation == "LOAD_NAME") {
      globals.push_back(operand);
    } else if (operation.ends_with("_ATTR") || operation == "LOAD_METHOD" || operation == "IMPORT_FROM") {
      attributes.push_back({operation == "IMPORT_FROM" && !imports.empty() ? imports.back() : owner, name});
    } else if (operation == "MATCH_CLASS") {
      attributes.push_back(
          {"", "__dict__"});  // A class pattern reads attributes that the code does not name.
    }
    owner = name;
  }
}

}  // namespace tarry::python
