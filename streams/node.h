#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "runtime/buffer.h"
#include "streams/tape_entry.h"
#include "streams/watch.h"
#include "tarry/tensor.h"

namespace tarry {

class Queue;

/// Where a computed tensor's elements are. An empty tensor has no buffer.
struct Storage {
  BufferRef buffer;
  std::int64_t offset = 0;  ///< In bytes, to the first element.
  Shape strides{};          ///< In elements.

  std::byte* data() const { return buffer ? buffer->data + offset : nullptr; }
};

/// One version of a tensor: first the op that will compute it, and then its value or its failure.
///
/// A pending node belongs to its queue, and only the holder of that queue's lock touches it. Its pending
/// operands are on the same queue. Once ready or failed it has no operands and never changes, so any thread
/// may read it.
struct Node : Op {
  enum class State : std::uint8_t { Pending, Ready, Failed };

  Node(const Op& op, Device device) : Op(op), device(device) {}

  bool is(State wanted) const { return state.load(std::memory_order_acquire) == wanted; }
  bool pending() const { return is(State::Pending); }
  std::int64_t bytes() const { return shape.elements() * size_of(dtype); }

  /// Handles, and pending nodes that have it as an operand.
  std::atomic<std::int32_t> references = 1;
  std::atomic<State> state = State::Pending;
  const Device device;

  // While pending.
  Queue* queue = nullptr;
  /// A null among the first `arity` stands for `immediate`. A call has its own list: see `PendingCall`.
  std::array<Node*, kMaxOperands> operands{};
  Node* older = nullptr;
  Node* newer = nullptr;
  std::uint64_t sequence = 0;
  /// It was held at an earlier flush, and left to be recomputed.
  bool deferred = false;
  /// A reader relies on its being stored in row-major order.
  bool promised_dense = false;
  /// It was made by `empty`, so `eval` has nothing to compute. It is stored when its memory is wanted.
  bool is_blank = false;
  /// It depends on a lookup whose indices nobody has checked yet, or on a failure. See `check_before_write`.
  std::atomic<bool> unchecked = false;
  /// Whether its value rests on memory that someone else can write: it lies in or views such memory, or is to
  /// be computed from it. Once it is ready, its buffer has the last word. See streams/shared_memory.h.
  enum class Exposure : std::uint8_t { None, Indirect, Direct };
  std::atomic<Exposure> exposure = Exposure::None;
  /// It was recorded by a captured function that could not be replayed. `explain` reports that.
  bool is_outside_replay = false;
  // Scratch for whoever walks the queue. Zero otherwise.
  std::int32_t uses = 0;
  OpId id = 0;

  // When ready.
  bool dense = true;
  Storage storage;

  // When failed.
  std::shared_ptr<const Error> error;

  /// Of a pending view or update. It is last, since most nodes never touch it.
  std::optional<IndexMap> map;

  // Nodes come and go by the million, so each thread keeps some spare.
  static void* operator new(std::size_t bytes);
  static void operator delete(void* memory) noexcept;
};

/// What a pending `Call` node has no room for. The node's `immediate` is its address, and owns it.
///
/// The call's `Result` nodes follow it directly in the queue, each with its place among the results as its
/// `immediate`. Any of them may be dropped. A flush that runs the call settles all that are left.
struct PendingCall {
  static PendingCall& of(const Node& node) { return *std::bit_cast<PendingCall*>(node.immediate); }

  std::shared_ptr<const ExternCall> call;
  std::vector<Node*> operands;
  /// A twin of each `Result` node, on no queue. The function needs memory for a dropped result too.
  std::vector<std::unique_ptr<Node>> twins;
};

/// The operands of a pending node, of any kind. Some may be null.
inline std::span<Node* const> operands_of(const Node& node) {
  return node.kind == OpKind::Call ? std::span<Node* const>(PendingCall::of(node).operands) : node.operands;
}

/// Calls `visit` with those that are not null. The loop over a plain op's has a fixed length, and unrolls.
void for_each_operand(const Node& node, auto visit) {
  if (node.kind == OpKind::Call) [[unlikely]] {
    for (Node* const operand : PendingCall::of(node).operands) visit(operand);
    return;
  }
  for (Node* const operand : node.operands) {
    if (operand != nullptr) visit(operand);
  }
}

/// The layout of a pending view or reshape, given its operand's strides, where strides can say it.
inline std::optional<Layout> layout_of_view(const Node& view, const Shape& strides) {
  if (view.kind == OpKind::View) return view_layout(strides, *view.map, view.shape.rank());
  const Shape& from = view.operands[0]->shape;
  return is_dense(from, strides) ? Layout{dense_strides(view.shape)}
                                 : reshape_layout(from, strides, view.shape);
}

/// The library's way in and out of a `Tensor`.
struct Handle {
  static Node* node(const Tensor& tensor) {
    Watch::note_read(tensor);
    return tensor.node_;
  }
  /// Throws if the tensor is undefined.
  static Node& node(const Tensor& tensor, const CallSite& site) {
    if (tensor.node_ == nullptr) throw_undefined(site);
    return *node(tensor);
  }
  /// Takes over one reference.
  static Tensor adopt(Node* node) {
    Tensor tensor;
    tensor.node_ = node;
    return tensor;
  }
  static Tensor share(Node* node) {
    node->references.fetch_add(1, std::memory_order_relaxed);
    return adopt(node);
  }

  /// Exchanges the values, and leaves each handle its place on the tape.
  static void swap_nodes(Tensor& a, Tensor& b) { std::swap(a.node_, b.node_); }

  static TapeEntry* tape(const Tensor& tensor) {
    return std::bit_cast<TapeEntry*>(tape_bits(tensor) & ~kParameter);
  }
  /// The tensor must be defined. `entry` may be null.
  static void set_tape(Tensor& tensor, TapeEntry* entry) {
    if (entry != nullptr) entry->retain();
    TapeEntry* const old = tape(tensor);
    tensor.tape_ = entry;
    if (old != nullptr) old->release();
  }

  /// A parameter is the handle that was made a leaf. A move passes that on, and a copy does not.
  static bool is_parameter(const Tensor& tensor) { return (tape_bits(tensor) & kParameter) != 0; }
  static void make_parameter(Tensor& leaf) {
    leaf.tape_ = std::bit_cast<TapeEntry*>(tape_bits(leaf) | kParameter);
  }

 private:
  friend class Watch;
  /// The low bit of the tape's address.
  static constexpr std::uintptr_t kParameter = 1;
  static std::uintptr_t tape_bits(const Tensor& tensor) {
    return std::bit_cast<std::uintptr_t>(tensor.tape_);
  }
  static Node* node_unnoted(const Tensor& tensor) { return tensor.node_; }
  static Watch*& watch(const Tensor& tensor) { return tensor.watch_; }
  [[noreturn]] static void throw_undefined(const CallSite& site);
};

}  // namespace tarry
