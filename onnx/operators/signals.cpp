// Fourier transforms, their windows, and mel filters. A complex signal has a last axis of 2, and a real one
// of 1.

#include <numbers>

#include "onnx/operators/fourier.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"

namespace tarry::onnx {
namespace {

Tensor counting(std::int64_t count, Device device) {
  return astype(primitive::iota(count, device), DType::Float64);
}

std::int64_t size_from(Invocation& node, int input, std::int64_t least, const char* what) {
  const std::int64_t size = node.number(input).to_int64();
  require_at_least(size, least, what);
  return size;
}

/// The window whose value at the phase `t` is the sum of `weights[k] * cos(k * t)`.
Outputs cosine_window(Invocation& node, std::initializer_list<double> weights) {
  const std::int64_t size = size_from(node, 0, 0, "the size");
  const std::int64_t period = node.attributes.flag("periodic", true) ? size : size - 1;
  const Tensor phase = counting(size, node.device()) * (2 * std::numbers::pi) / period;
  Tensor window = full({size}, *weights.begin(), DType::Float64, node.device());
  for (int k = 1; k < std::ssize(weights); ++k) window = window + weights.begin()[k] * cos(phase * k);
  return astype(window, node.attributes.dtype("output_datatype", DType::Float32));
}

Outputs hamming_window(Invocation& node) {
  if (node.opset() < 29) return cosine_window(node, {25.0 / 46, -21.0 / 46});
  return cosine_window(node, {node.attributes.real("alpha", 0.54F), -node.attributes.real("beta", 0.46F)});
}

/// A triangle for each mel bin, with its corners on whole bins of the spectrum.
Outputs mel_weight_matrix(Invocation& node) {
  const std::int64_t mel_bins = size_from(node, 0, 0, "the number of mel bins");
  const std::int64_t dft_length = size_from(node, 1, 0, "the transform's length");
  const std::int64_t sample_rate = size_from(node, 2, 1, "the sample rate");
  // Mels, but for a constant factor that cancels.
  constexpr double kKneeHertz = 700;
  const auto mels_of = [&](int input) {
    return log1p(astype(reshape(node.tensor(input), {}), DType::Float64) / kKneeHertz);
  };
  const std::int64_t corner_count = add_sizes(mel_bins, 2);
  const Tensor lowest = mels_of(3);
  const Tensor mels = lowest + counting(corner_count, node.device()) * ((mels_of(4) - lowest) / corner_count);
  const Tensor corners = floor(expm1(mels) * kKneeHertz * add_sizes(dft_length, 1) / sample_rate);

  const Tensor left = range_of(corners, 0, 0, mel_bins);
  const Tensor peak = range_of(corners, 0, 1, mel_bins);
  const Tensor right = range_of(corners, 0, 2, mel_bins);
  const Tensor bin = add_dims(counting(dft_length / 2 + 1, node.device()), 0, 1);
  const Tensor slopes = where(bin < peak, (bin - left) / (peak - left), (right - bin) / (right - peak));
  const Tensor weights = where(bin == peak, 1, where((bin > left) & (bin < right), slopes, 0));
  return astype(weights, node.attributes.dtype("output_datatype", DType::Float32));
}

void require_signal(const Tensor& x) {
  require_float(x.dtype());
  require_min_rank(x, 2, "the signal");
  if (x.shape(-1) != 1 && x.shape(-1) != 2)
    reject(ErrorKind::Value, "the last axis of a signal must have size 1 or 2, and its shape is {}",
           x.shape());
}

/// Cut, or padded with zeros, along the last axis.
Tensor fitted(const Tensor& rows, std::int64_t length) {
  const std::int64_t given = rows.shape(1);
  return given > length ? range_of(rows, 1, 0, length) : pad(rows, {{0, length - given}});
}

struct Transform {
  std::int64_t length;
  bool is_inverse = false;
  /// The spectrum has no negative frequencies, since the signal is real.
  bool is_onesided = false;

  /// Along the axis before the parts. The result is float64.
  Tensor operator()(const Tensor& signal) const {
    Shape shape = signal.shape();
    const int dim = signal.ndim() - 2;
    const Shape matrix{count_over(shape, DimSet::below(dim)), shape[dim]};
    const auto part = [&](int index) {
      return input_of(reshape(astype(range_of(signal, dim + 1, index, 1), DType::Float64), matrix));
    };
    const Complex rows{part(0), shape[dim + 1] == 2 ? part(1) : Tensor()};
    shape[dim] = is_onesided && !is_inverse ? length / 2 + 1 : length;
    shape[dim + 1] = is_onesided && is_inverse ? 1 : 2;
    const Complex done =
        fourier_transform(rows, shape[dim], is_inverse ? Direction::Inverse : Direction::Forward);
    const Tensor result =
        reshape(shape[dim + 1] == 1 ? done.real : stack({done.real, done.imaginary}, -1), shape);
    return is_inverse ? result / length : result;
  }

 private:
  Tensor input_of(const Tensor& rows) const {
    if (!is_inverse || !is_onesided) return fitted(rows, length);
    // A bin's mirror image is its conjugate, which adds as much again to the real part.
    const Tensor half = fitted(rows, length / 2 + 1);
    const Tensor bin = positions(half, 1);
    return fitted(where((bin == 0) | (bin * 2 == length), half, half * 2), length);
  }
};

Outputs dft(Invocation& node) {
  const Tensor x = node.tensor(0);
  require_signal(x);
  const std::int64_t axis = node.opset() < 20 ? node.attributes.integer("axis", 1)
                            : node.has(2)     ? node.number(2).to_int64()
                                              : -2;
  const int dim = dim_of(axis, x.shape());
  if (dim == x.ndim() - 1) reject(ErrorKind::Value, "axis {} holds the real and imaginary parts", axis);
  Transform transform{x.shape(dim), node.attributes.flag("inverse"), node.attributes.flag("onesided")};
  if (node.has(1)) {
    transform.length = node.number(1).to_int64();
  } else if (transform.is_inverse && transform.is_onesided) {
    transform.length = multiply_sizes(2, transform.length - 1);
  }
  require_at_least(transform.length, 1, "the transform's length");
  return astype(moveaxis(transform(moveaxis(x, dim, -2)), -2, dim), x.dtype());
}

Outputs stft(Invocation& node) {
  // PyTorch's exporter leaves out the last axis of a real signal.
  const Tensor x = node.tensor(0).ndim() == 2 ? expand_dims(node.tensor(0), 2) : node.tensor(0);
  require_rank(x, 3, "the signal");
  require_signal(x);
  const Tensor window = node.optional_tensor(2);
  if (window.defined()) require_rank(window, 1, "the window");
  const std::int64_t length = node.has(3)        ? node.number(3).to_int64()
                              : window.defined() ? window.size()
                                                 : x.shape(1);
  if (window.defined() && window.size() != length)
    reject(ErrorKind::Value, "a window of {} is not for frames of {}", window.size(), length);
  require_at_least(length, 1, "the frame length");
  Tensor frames = unfold(astype(x, DType::Float64), 1, length, size_from(node, 1, 1, "the frame step"));
  if (window.defined()) frames = frames * add_dims(window, 0, 1);
  return astype(Transform{length, false, node.attributes.flag("onesided", true)}(frames), x.dtype());
}

}  // namespace

std::span<const Operator> signals_operators() {
  static constexpr Operator kRows[] = {
      {"BlackmanWindow", [](Invocation& node) { return cosine_window(node, {0.42, -0.5, 0.08}); }},
      {"DFT", dft},
      {"HammingWindow", hamming_window},
      {"HannWindow", [](Invocation& node) { return cosine_window(node, {0.5, -0.5}); }},
      {"MelWeightMatrix", mel_weight_matrix},
      {"STFT", stft},
  };
  return kRows;
}

}  // namespace tarry::onnx
