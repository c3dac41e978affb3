#pragma once

#include "tarry/tensor.h"

namespace tarry {
struct FileUse;
}

namespace tarry::onnx {

/// A product's weight, stored as the CPU's microkernels read it (fusion/forms/panels.h). No packed copy is
/// then made, so the weight is in memory once, and the first call is as quick as the rest.
class WeightPanels {
 public:
  /// `order` lists the weight's dimensions: the product's columns, and then those that it sums over.
  static bool suits(const Tensor& weight, const Shape& order);
  WeightPanels(const Tensor& weight, const Shape& order, const FileUse& use);

  /// Records the views that give the weight its own shape.
  Tensor tensor() const;
  const Shape& shape() const { return shape_; }
  DType dtype() const { return panels_.dtype(); }

 private:
  Shape shape_;
  Shape order_;
  Tensor panels_;  ///< [panels, summed dimensions..., columns of a panel, (a group of steps)]
};

}  // namespace tarry::onnx
