#pragma once

#include <string>

#include <tarry/tensor.h>

namespace tarry::command {

/// All the elements if they are few, and else their range, their mean and where the largest is.
std::string summary_of(const Tensor& tensor);

}  // namespace tarry::command
