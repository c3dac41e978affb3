#include "runtime/cuda/blas.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "runtime/cuda/per_device.h"
#include "runtime/environment.h"

namespace tarry::cuda {
namespace {

constexpr std::uint64_t kWorkspaceBytes = 32 << 20;
constexpr Address kFullAlignment = 256;

class Blas final : public Library {
 public:
  Blas() : Library("cuBLASLt", "TARRY_CUBLASLT", toolkit_candidates("libcublasLt", driver().major_version)) {}

  TARRY_BLAS_FUNCTIONS(TARRY_CHECKED_MEMBER)

 private:
  std::string describe(int status) const override {
    return reinterpret_cast<const char* (*)(int)>(symbol("cublasLtGetStatusName"))(status);
  }
};

Blas* find_blas() {
  const std::string chosen = environment_text("TARRY_CUBLASLT").value_or("");
  if (chosen == "off") return nullptr;
  try {
    return new Blas;
  } catch (const Error&) {
    if (!chosen.empty()) throw;
    return nullptr;
  }
}

Blas* blas() {
  static Blas* const found = find_blas();
  return found;
}

template <class Object, auto Destroy>
struct Destroyer {
  void operator()(Object* object) const { std::ignore = (blas()->*Destroy).attempt(object); }
};
template <class Object, auto Destroy>
using Owned = std::unique_ptr<Object, Destroyer<Object, Destroy>>;
using OwnedLayout = Owned<MatrixLayout, &Blas::cublasLtMatrixLayoutDestroy>;

template <class Object, class... Parameters>
Object* create(const Checked<Object**, Parameters...>& function, auto... arguments) {
  Object* object = nullptr;
  function(&object, arguments...);
  return object;
}

/// cuBLASLt's state for the current device.
struct BlasContext {
  BlasHandle handle = create(blas()->cublasLtCreate);
};

template <class Value>
void set(const auto& setter, const auto& object, int attribute, Value value) {
  setter(object.get(), attribute, &value, sizeof(value));
}

int type_code(DType dtype) {
  switch (dtype) {
    case DType::Float16: return kRealFloat16;
    case DType::BFloat16: return kRealBFloat16;
    case DType::Float64: return kRealFloat64;
    default: return kRealFloat32;
  }
}

Matrices transposed(Matrices matrices) {
  std::swap(matrices.row_stride, matrices.column_stride);
  return matrices;
}

/// Whether it is column-major, which is cuBLASLt's order, with columns that neither overlap nor run
/// backwards.
bool is_column_major(const Matrices& matrices, std::int64_t rows) {
  return matrices.row_stride == 1 && matrices.column_stride >= rows;
}

/// Turns a product with a row-major result into its transpose, whose result is column-major.
BlasGemm for_column_major(const BlasGemm& gemm) {
  if (is_column_major(gemm.result, gemm.rows)) return gemm;
  return {gemm.batches,          gemm.columns,           gemm.rows, gemm.depth, transposed(gemm.right),
          transposed(gemm.left), transposed(gemm.result)};
}

/// The product with each address replaced by its alignment, which is all that the choice depends on.
BlasGemm without_addresses(BlasGemm gemm) {
  for (Matrices* matrices : {&gemm.left, &gemm.right, &gemm.result}) {
    const Address bits =
        matrices->address | matrices->batch_stride * size_of(matrices->dtype) | kFullAlignment;
    matrices->address = Address{1} << std::countr_zero(bits);
  }
  return gemm;
}

/// Null if it is not column-major.
OwnedLayout layout_of(const Matrices& matrices, std::int64_t batches, std::int64_t rows,
                      std::int64_t columns) {
  constexpr std::int64_t kLargest = std::numeric_limits<std::int32_t>::max();
  if (!is_column_major(matrices, rows) || matrices.batch_stride < 0 ||
      std::max({batches, columns, matrices.column_stride}) > kLargest) {
    return nullptr;
  }
  OwnedLayout layout(create(blas()->cublasLtMatrixLayoutCreate, type_code(matrices.dtype), rows, columns,
                            matrices.column_stride));
  if (batches > 1) {
    set<std::int32_t>(blas()->cublasLtMatrixLayoutSetAttribute, layout, kBatchCount,
                      static_cast<int>(batches));
    set<std::int64_t>(blas()->cublasLtMatrixLayoutSetAttribute, layout, kBatchStride, matrices.batch_stride);
  }
  return layout;
}

}  // namespace

bool has_blas() { return blas() != nullptr; }

bool has_blas_layout(const Matrices& matrices, std::int64_t rows, std::int64_t columns) {
  return matrices.batch_stride >= 0 &&
         (is_column_major(matrices, rows) || is_column_major(transposed(matrices), columns));
}

/// How cuBLASLt does one shape of product, if it can.
class BlasCaller::Choice {
 public:
  Choice(const Gpu& gpu, const BlasGemm& gemm)
      : handle_(per_device<BlasContext>(gpu.device.index).handle), wide_(gemm.left.dtype == DType::Float64) {
    description_.reset(create(blas()->cublasLtMatmulDescCreate, wide_ ? kComputeFloat64 : kComputeFloat32,
                              wide_ ? kRealFloat64 : kRealFloat32));
    left_ = operand(gemm.left, gemm.batches, gemm.rows, gemm.depth, kTransposeA);
    right_ = operand(gemm.right, gemm.batches, gemm.depth, gemm.columns, kTransposeB);
    result_ = layout_of(gemm.result, gemm.batches, gemm.rows, gemm.columns);
    if (left_ && right_ && result_) ask_for_algorithm(gemm);
  }

  bool run(StreamExecutor& executor, StreamHandle stream, const BlasGemm& gemm) const {
    if (!found_) return false;
    // The workspace comes from the stream's own pool, so no other stream's product shares it.
    const auto workspace_bytes = static_cast<std::int64_t>(found_->workspace_bytes);
    const BufferRef workspace = workspace_bytes > 0 ? executor.allocate(workspace_bytes) : BufferRef();
    static constexpr float kOne = 1;
    static constexpr double kWideOne = 1;
    static constexpr double kZero = 0;  // In either width.
    void* const result = std::bit_cast<void*>(gemm.result.address);
    blas()->cublasLtMatmul(handle_, description_.get(), wide_ ? static_cast<const void*>(&kWideOne) : &kOne,
                           std::bit_cast<void*>(gemm.left.address), left_.get(),
                           std::bit_cast<void*>(gemm.right.address), right_.get(), &kZero, result,
                           result_.get(), result, result_.get(), &found_->algorithm,
                           workspace ? workspace->data : nullptr, workspace_bytes, stream);
    return true;
  }

 private:
  OwnedLayout operand(const Matrices& matrices, std::int64_t batches, std::int64_t height, std::int64_t width,
                      int transpose_attribute) {
    if (is_column_major(matrices, height)) return layout_of(matrices, batches, height, width);
    set<std::int32_t>(blas()->cublasLtMatmulDescSetAttribute, description_, transpose_attribute, kTransposed);
    return layout_of(transposed(matrices), batches, width, height);
  }

  void ask_for_algorithm(const BlasGemm& gemm) {
    const Owned<MatmulPreference, &Blas::cublasLtMatmulPreferenceDestroy> preference(
        create(blas()->cublasLtMatmulPreferenceCreate));
    const auto& prefer = blas()->cublasLtMatmulPreferenceSetAttribute;
    set<std::uint64_t>(prefer, preference, kWorkspaceLimit, kWorkspaceBytes);
    // The other schemes keep partial sums in the result's dtype.
    set<std::uint32_t>(prefer, preference, kReductionSchemes, kReduceInComputeType);
    set<std::uint32_t>(prefer, preference, kAlignmentOfA, gemm.left.address);
    set<std::uint32_t>(prefer, preference, kAlignmentOfB, gemm.right.address);
    set<std::uint32_t>(prefer, preference, kAlignmentOfC, gemm.result.address);
    set<std::uint32_t>(prefer, preference, kAlignmentOfD, gemm.result.address);

    MatmulHeuristic heuristic{};
    int count = 0;
    const auto& ask = blas()->cublasLtMatmulAlgoGetHeuristic;
    const int status = ask.attempt(handle_, description_.get(), left_.get(), right_.get(), result_.get(),
                                   result_.get(), preference.get(), 1, &heuristic, &count);
    if (status == kBlasNotSupported) return;
    ask.check(status);
    if (count > 0 && heuristic.state == 0) found_ = heuristic;
  }

  BlasHandle handle_;
  bool wide_;
  Owned<MatmulDescription, &Blas::cublasLtMatmulDescDestroy> description_;
  OwnedLayout left_;
  OwnedLayout right_;
  OwnedLayout result_;
  std::optional<MatmulHeuristic> found_;
};

BlasCaller::BlasCaller() = default;
BlasCaller::~BlasCaller() = default;

bool BlasCaller::run(StreamExecutor& executor, const BlasGemm& gemm) {
  const StreamExecutor::Scope scope(executor);
  const BlasGemm oriented = for_column_major(gemm);
  if (const BlasGemm shape = without_addresses(oriented); !choice_ || shape != chosen_for_) {
    choice_ = std::make_unique<Choice>(executor.gpu(), shape);
    chosen_for_ = shape;
  }
  return choice_->run(executor, scope.stream, oriented);
}

}  // namespace tarry::cuda
