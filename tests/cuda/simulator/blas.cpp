// cuBLASLt's API: a plain product, which insists on what the real one's algorithms may assume.

#include <array>
#include <bit>
#include <cstring>
#include <map>

#include "runtime/cuda/api.h"
#include "tests/cuda/simulator/machine.h"
#include "tests/cuda/simulator/ptx.h"

namespace tarry::cuda {

/// Each attribute has a size, which its setter checks.
struct Attributes {
  struct Attribute {
    std::size_t bytes;
    std::int64_t value;
  };
  std::int64_t operator[](int which) const { return values.at(which).value; }
  std::map<int, Attribute> values;
};

struct MatmulDescription {
  int compute_type;
  int scale_type;
  Attributes attributes{{{kTransposeA, {4, 0}}, {kTransposeB, {4, 0}}}};
};

struct MatrixLayout {
  int type;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;
  Attributes attributes{{{kBatchCount, {4, 1}}, {kBatchStride, {8, 0}}}};
};

struct MatmulPreference {
  Attributes attributes{{{kWorkspaceLimit, {8, 0}},
                         {kReductionSchemes, {4, 7}},
                         {kAlignmentOfA, {4, 256}},
                         {kAlignmentOfB, {4, 256}},
                         {kAlignmentOfC, {4, 256}},
                         {kAlignmentOfD, {4, 256}}}};
};

}  // namespace tarry::cuda

// NOLINTBEGIN(readability-identifier-naming)
namespace simulator {
namespace {

using namespace tarry::cuda;

constexpr int kBlasInvalidValue = 7;
constexpr std::size_t kWorkspaceBytes = 4096;

int set(Attributes& attributes, int which, const void* value, std::size_t bytes) {
  const auto found = attributes.values.find(which);
  if (found == attributes.values.end() || found->second.bytes != bytes) return kBlasInvalidValue;
  found->second.value = 0;
  std::memcpy(&found->second.value, value, bytes);
  return 0;
}

template <class Object>
int create(Object** handle, auto... fields) {
  *handle = new Object{fields...};
  return 0;
}

int destroy(const auto* object) {
  delete object;
  return 0;
}

struct Matrix {
  std::int64_t height() const { return transposed ? layout.columns : layout.rows; }
  std::int64_t width() const { return transposed ? layout.rows : layout.columns; }
  std::int64_t element_bytes() const {
    return layout.type == kRealFloat64 ? 8 : layout.type == kRealFloat32 ? 4 : 2;
  }

  std::uintptr_t at(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    if (transposed) std::swap(row, column);
    return address + (batch * batch_stride + column * layout.leading + row) * element_bytes();
  }

  double get(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    const std::uintptr_t place = at(batch, row, column);
    if (layout.type == kRealFloat64) return *std::bit_cast<double*>(place);
    if (layout.type == kRealFloat32) return *std::bit_cast<float*>(place);
    const unsigned short bits = *std::bit_cast<unsigned short*>(place);
    return layout.type == kRealFloat16 ? ptx_cvt_f32_f16(bits) : std::bit_cast<float>(unsigned{bits} << 16);
  }

  void put(std::int64_t batch, std::int64_t row, std::int64_t column, double value) const {
    const std::uintptr_t place = at(batch, row, column);
    const auto single = static_cast<float>(value);
    switch (layout.type) {
      case kRealFloat64: *std::bit_cast<double*>(place) = value; break;
      case kRealFloat32: *std::bit_cast<float*>(place) = single; break;
      case kRealFloat16: *std::bit_cast<unsigned short*>(place) = ptx_cvt_rn_f16_f32(single); break;
      default: *std::bit_cast<unsigned short*>(place) = ptx_cvt_rn_bf16_f32(single);
    }
  }

  void check(std::int64_t batches, int device, std::uint64_t alignment) const {
    const Allocation* const allocation =
        machine().find(address, at(batches - 1, height() - 1, width() - 1) + element_bytes() - address);
    require(allocation != nullptr && allocation->device == device, kIllegalAddress,
            "a matrix is out of bounds");
    require(address % alignment == 0, kMisalignedAddress, "a matrix is less aligned than was promised");
  }

  const MatrixLayout layout;
  const bool transposed = false;
  const std::uintptr_t address = 0;
  const std::int64_t batch_stride = layout.attributes[kBatchStride];
};

void check_shapes(const MatmulDescription& description, const Matrix& a, const Matrix& b, const Matrix& d) {
  require(a.height() == d.height() && b.width() == d.width() && a.width() == b.height(), kBlasInvalidValue,
          "shapes");
  for (const Matrix* matrix : {&a, &b, &d}) {
    require(matrix->layout.leading >= matrix->layout.rows, kBlasInvalidValue, "columns overlap");
    require(matrix->layout.attributes[kBatchCount] == d.layout.attributes[kBatchCount], kBlasInvalidValue,
            "batches");
  }
  const bool wide = a.layout.type == kRealFloat64;
  require(a.layout.type == b.layout.type &&
              (d.layout.type == a.layout.type || (!wide && d.layout.type == kRealFloat32)) &&
              description.compute_type == (wide ? kComputeFloat64 : kComputeFloat32) &&
              description.scale_type == (wide ? kRealFloat64 : kRealFloat32),
          kBlasNotSupported, "types");
}

void multiply(const Matrix& a, const Matrix& b, const Matrix& d, std::int64_t batch, double scale) {
  for (std::int64_t column = 0; column < d.width(); ++column) {
    for (std::int64_t row = 0; row < d.height(); ++row) {
      double sum = 0;
      for (std::int64_t step = 0; step < a.width(); ++step)
        sum += a.get(batch, row, step) * b.get(batch, step, column);
      d.put(batch, row, column, scale * sum);
    }
  }
}

}  // namespace

extern "C" {

#define SIMULATOR_DECLARE(name, suffix, ...) int name##suffix(__VA_ARGS__);
TARRY_BLAS_FUNCTIONS(SIMULATOR_DECLARE)

const char* cublasLtGetStatusName(int /*status*/) { return "SIMULATED_ERROR"; }

int cublasLtCreate(BlasHandle* handle) {
  return serve(__func__,
               [&](Machine& machine) { *handle = reinterpret_cast<BlasHandle>(&machine.current_device()); });
}

int cublasLtMatmulDescCreate(MatmulDescription** handle, int compute, int scale) {
  return create(handle, compute, scale);
}
int cublasLtMatmulDescDestroy(MatmulDescription* handle) { return destroy(handle); }
int cublasLtMatmulDescSetAttribute(MatmulDescription* handle, int which, const void* value,
                                   std::size_t bytes) {
  return set(handle->attributes, which, value, bytes);
}

int cublasLtMatrixLayoutCreate(MatrixLayout** handle, int type, std::uint64_t rows, std::uint64_t columns,
                               std::int64_t leading) {
  return create(handle, type, static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns), leading);
}
int cublasLtMatrixLayoutDestroy(MatrixLayout* handle) { return destroy(handle); }
int cublasLtMatrixLayoutSetAttribute(MatrixLayout* handle, int which, const void* value, std::size_t bytes) {
  return set(handle->attributes, which, value, bytes);
}

int cublasLtMatmulPreferenceCreate(MatmulPreference** handle) { return create(handle); }
int cublasLtMatmulPreferenceDestroy(MatmulPreference* handle) { return destroy(handle); }
int cublasLtMatmulPreferenceSetAttribute(MatmulPreference* handle, int which, const void* value,
                                         std::size_t bytes) {
  return set(handle->attributes, which, value, bytes);
}

// The algorithm is the alignments that it was promised.
int cublasLtMatmulAlgoGetHeuristic(BlasHandle /*handle*/, MatmulDescription* description, MatrixLayout* a,
                                   MatrixLayout* b, MatrixLayout* /*c*/, MatrixLayout* d,
                                   MatmulPreference* preference, int /*room*/, MatmulHeuristic* results,
                                   int* count) {
  return serve(__func__, [&](Machine&) {
    const Attributes& asked = description->attributes;
    check_shapes(*description, {*a, asked[kTransposeA] != 0}, {*b, asked[kTransposeB] != 0}, {*d});
    const Attributes& preferred = preference->attributes;
    *results = {.workspace_bytes = std::min<std::size_t>(kWorkspaceBytes, preferred[kWorkspaceLimit])};
    for (int matrix = 0; matrix < 4; ++matrix)
      results->algorithm.data[matrix] = preferred[kAlignmentOfA + matrix];
    results->algorithm.data[4] = results->workspace_bytes;
    *count = 1;
  });
}

int cublasLtMatmul(BlasHandle handle, MatmulDescription* description, const void* alpha, const void* a_data,
                   MatrixLayout* a_layout, const void* b_data, MatrixLayout* b_layout, const void* beta,
                   const void* /*c_data*/, MatrixLayout* /*c_layout*/, void* d_data, MatrixLayout* d_layout,
                   const MatmulAlgorithm* algorithm, void* workspace, std::size_t workspace_bytes,
                   StreamHandle stream) {
  return serve(__func__, [&](Machine& machine) {
    const int device = machine.current_device().index;
    require(reinterpret_cast<Device*>(handle)->index == device, kBlasInvalidValue,
            "the handle is of another device");
    const auto scalar = [&](const void* value) {
      return description->scale_type == kRealFloat64 ? *static_cast<const double*>(value)
                                                     : *static_cast<const float*>(value);
    };
    require(scalar(beta) == 0, kBlasNotSupported, "adding to C is not simulated");
    require(workspace_bytes >= algorithm->data[4] &&
                machine.find(std::bit_cast<std::uintptr_t>(workspace), workspace_bytes) != nullptr,
            kBlasInvalidValue, "the workspace is too small");
    const Matrix a{*a_layout, description->attributes[kTransposeA] != 0,
                   std::bit_cast<std::uintptr_t>(a_data)};
    const Matrix b{*b_layout, description->attributes[kTransposeB] != 0,
                   std::bit_cast<std::uintptr_t>(b_data)};
    const Matrix d{*d_layout, false, std::bit_cast<std::uintptr_t>(d_data)};
    check_shapes(*description, a, b, d);
    machine.stream(stream).submit([a, b, d, device, scale = scalar(alpha), promised = *algorithm] {
      const std::int64_t batches = d.layout.attributes[kBatchCount];
      a.check(batches, device, promised.data[0]);
      b.check(batches, device, promised.data[1]);
      d.check(batches, device, promised.data[3]);
      for (std::int64_t batch = 0; batch < batches; ++batch) multiply(a, b, d, batch, scale);
    });
  });
}

}  // extern "C"
}  // namespace simulator
// NOLINTEND(readability-identifier-naming)
