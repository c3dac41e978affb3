#pragma once

#include <string>
#include <string_view>

// The device library: the CUDA C++ that generated kernels call, in the .cuh files beside this one.
//
// NVRTC compiles every kernel from scratch, so a kernel's source holds only the definitions that it uses, and
// none of their comments. For that, the .cuh files follow three rules:
// - Each definition opens, after a blank line, with a comment of the form "/// `name` ...". It runs to the
//   next such comment, so overloads and specialisations go with it.
// - It uses only the definitions before it, in the order of library.cmake, and the kernel's settings.
// - Nothing is included, so kernels compile where there is NVRTC and no toolkit. Nothing is marked
//   `__device__` either, since that is the default in the options that NVRTC is given.

namespace tarry::cuda {

/// A whole source: types.cuh, then `settings` such as "using Index = i32;", then the definitions that
/// `kernel` names and those that they name in turn, and then `kernel`.
std::string link_with_library(std::string_view settings, std::string_view kernel);

/// The kernels of sort.cuh, to be linked like any other.
std::string sort_kernels();

// The files' text, which library.cmake embeds.
extern const std::string_view kTypesText;
extern const std::string_view kLibraryText;
extern const std::string_view kSortText;

}  // namespace tarry::cuda
