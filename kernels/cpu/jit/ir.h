#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/cpu/jit/instruction_set.h"
#include "tarry/scalar.h"

// A small builder for LLVM IR as text. The text is the kernel cache's key and what `explain` shows, so a
// cached kernel needs no call into LLVM's IR at all. C++ operators on a `Reg` emit instructions:
//
//   const Reg y = x * 2 + 1;      %v1 = fmul <16 x float> %v0, splat (float 0x4000000000000000)
//                                 %v2 = fadd <16 x float> %v1, splat (float 0x3FF0000000000000)
//
// Control flow takes its blocks as lambdas. A value that crosses it goes through a `Variable`, which LLVM's
// mem2reg turns into phi nodes.

namespace tarry::cpu {

class Ir;

/// A scalar or a vector in LLVM IR. A bool is an i1, and a 16-bit float an i16. Vectors may be several
/// registers wide: LLVM splits them, which unrolls the code for free.
struct Reg {
  Ir* ir = nullptr;
  std::string name{};
  DType dtype = DType::Int64;
  int lanes = 1;
  /// Set for an int64 or a bool literal. Arithmetic on these is constant-folded, so short loops can unroll.
  std::optional<std::int64_t> known{};

  explicit operator bool() const { return ir != nullptr; }
  /// A scalar literal of this one's dtype.
  Reg like(Scalar number) const;
};

struct Pointer {
  std::string name;
};

/// A stack slot that holds a value across loops and branches.
struct Variable {
  Reg slot;
  Reg get() const;
  void set(const Reg& value) const;
};

// The machine's own instructions, chosen by dtype. A scalar beside a vector is splatted.
#define TARRY_REG_OPERATOR(symbol)                 \
  Reg operator symbol(const Reg& a, const Reg& b); \
  inline Reg operator symbol(const Reg& a, Scalar b) { return a symbol a.like(b); }
TARRY_REG_OPERATOR(+)
TARRY_REG_OPERATOR(-)
TARRY_REG_OPERATOR(*)
TARRY_REG_OPERATOR(/)
TARRY_REG_OPERATOR(%)
TARRY_REG_OPERATOR(&)
TARRY_REG_OPERATOR(|)
TARRY_REG_OPERATOR(^)
TARRY_REG_OPERATOR(<<)
TARRY_REG_OPERATOR(>>)
TARRY_REG_OPERATOR(<)
TARRY_REG_OPERATOR(<=)
TARRY_REG_OPERATOR(>)
TARRY_REG_OPERATOR(>=)
#undef TARRY_REG_OPERATOR
Reg operator-(const Reg& x);
Reg operator~(const Reg& x);
Reg equal(const Reg& a, const Reg& b);
Reg select(const Reg& condition, const Reg& yes, const Reg& no);
/// The minimum and the maximum, which give `b` if either is NaN.
inline Reg lesser(const Reg& a, const Reg& b) { return select(a < b, a, b); }
inline Reg greater(const Reg& a, const Reg& b) { return select(a > b, a, b); }
Reg is_nan(const Reg& x);
Reg any_lane(const Reg& condition);
/// An LLVM intrinsic whose operands and result have one type, such as "fma".
Reg intrinsic(std::string_view name, std::vector<Reg> operands);

/// As C converts, for values that are in range. Not for 16-bit floats, nor to bool.
Reg convert(const Reg& x, DType dtype);
Reg bitcast(const Reg& x, DType dtype);

Reg splat(const Reg& x, int lanes);
/// A shuffle. `picks` numbers the lanes of `a` and then those of `b`.
Reg pick_lanes(const Reg& a, const Reg& b, std::span<const int> picks);
/// `count` lanes, `step` apart. One lane is a scalar.
Reg slice(const Reg& x, int first, int count, int step = 1);
/// For an instruction of one fixed width: calls `apply` on each piece of `lanes` lanes, and joins the
/// results. Narrower operands are repeated to fill one piece.
Reg in_pieces(std::vector<Reg> operands, int lanes, const std::function<Reg(const std::vector<Reg>&)>& apply);

std::string type_of(DType dtype, int lanes = 1);
/// As in "i64 %3".
std::string typed(const Reg& x);
/// As intrinsics' names spell a type: "v16f32".
std::string suffix_of(const Reg& x);

/// Writes a module of LLVM IR as text.
class Ir {
 public:
  explicit Ir(const InstructionSet& set) : set_(set) {}
  Ir(const Ir&) = delete;
  Ir& operator=(const Ir&) = delete;

  const InstructionSet& set() const { return set_; }
  std::string module() const;

  /// Defines `void name(ptr %words)`, whose arguments are an array of 64-bit words.
  void function(std::string_view name, const std::function<void()>& body);
  /// An argument. It is loaded once, in the function's entry block.
  Reg word(int position);
  Pointer pointer_word(int position);

  Reg emit(DType dtype, int lanes, std::string_view instruction);
  void emit(std::string_view instruction);
  /// Declares a pure function, and calls it.
  Reg call(DType dtype, int lanes, std::string_view function, const std::vector<Reg>& operands);
  /// Calls another generated function.
  void call_entry(const Pointer& entry, const std::vector<Reg>& words);
  void declare(std::string line) { declarations_.insert(std::move(line)); }

  Reg literal(Scalar number, DType dtype = DType::Int64);
  Reg vector(std::span<const Scalar> numbers, DType dtype);
  Reg iota(DType dtype, int lanes);
  Variable variable(const Reg& initial);

  void branch(const Reg& condition, const std::function<void()>& yes, const std::function<void()>& no = {});
  /// `while (condition()) body()`. The loop is rotated, so the condition is emitted twice.
  void repeat(const std::function<Reg()>& condition, const std::function<void()>& body);
  /// `for (i = from; i < to; i += step) body(i)`. A loop of a few known steps is unrolled.
  void count(const Reg& from, const Reg& to, std::int64_t step, const std::function<void(const Reg&)>& body);

 private:
  std::string label();
  void begin(const std::string& label);

  const InstructionSet& set_;
  std::set<std::string> declarations_;
  std::string functions_;
  std::string entry_;
  std::string body_;
  std::set<int> words_read_;
  int names_ = 0;
};

}  // namespace tarry::cpu
