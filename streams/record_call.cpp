#include "streams/record_call.h"

#include "graph/fail.h"
#include "streams/effect.h"
#include "streams/queue.h"
#include "streams/recording.h"
#include "streams/shared_memory.h"
#include "streams/storage.h"
#include "streams/thread_state.h"
#include "tarry/aliasing.h"

namespace tarry {
namespace {

/// Builds the nodes of one call, and puts them on this thread's queue.
class CallRecorder {
 public:
  CallRecorder(ExternCall call, Device device, const CallSite& site)
      : call_(std::move(call)), device_(device), site_(site), queue_(*this_thread().queue(device)) {
    site_.scope = this_thread().scope;
  }

  void take_operands(std::span<const Tensor> operands) {
    for (int place = 0; const Tensor& operand : operands) {
      const Node& node = Handle::node(operand, site_);
      if (node.device != device_)
        fail(site_, ErrorKind::Device, "operands are on different devices, {} and {}", device_, node.device);
      if (node.shape.elements() == 0) {
        call_.empty_operands.push_back({place, node.dtype, node.shape});
      } else {
        operands_.push_back(record_dense(operand, site_));
      }
      ++place;
    }
    exposure_ = shield_operands(operands_, site_);
  }

  /// Gives the results, in which the empty ones are computed already.
  std::vector<Tensor> record(std::span<const TensorType> types, const std::optional<Effect>& effect) {
    std::vector<Tensor> results(types.size());
    for (int place = 0; const auto& [shape, dtype] : types) {
      if (shape.elements() == 0) {
        call_.empty_results.push_back({place, dtype, shape});
        results[place] = from_storage({}, shape, dtype, device_, site_);
      } else {
        add_result(shape, dtype);
      }
      ++place;
    }
    if (nodes_.empty() && !effect) return results;

    std::vector<Tensor> recorded = effect ? append_in_turn(EffectState::of(*effect)) : append();
    operands_.clear();  // A flush can then reuse their memory.
    queue_.check_bounds(*Handle::node(recorded.front()));
    auto next = recorded.begin();
    for (Tensor& result : results) {
      if (!result.defined()) result = std::move(*next++);
    }
    return results;
  }

 private:
  void add_result(const Shape& shape, DType dtype) {
    const Op op{.kind = nodes_.empty() ? OpKind::Call : OpKind::Result,
                .dtype = dtype,
                .arity = 1,
                .immediate = nodes_.size(),
                .shape = shape,
                .site = site_};
    if (op.kind == OpKind::Result) twins_.push_back(std::make_unique<Node>(op, device_));
    nodes_.push_back(std::make_unique<Node>(op, device_));
  }

  /// Appends the call after the effect's latest, and makes it the latest.
  std::vector<Tensor> append_in_turn(const std::shared_ptr<EffectState>& effect) {
    // A captured function has a chain of its own, which joins the effect's when the function is run.
    Token* token = Recording::token_of(effect, device_, site_);
    EffectLock turn;
    if (token == nullptr) {
      turn = effect->take_turn();
      token = &effect->token_on(device_, site_);
    }
    operands_.push_back(token->tensor());
    add_result({}, kTokenDType);
    std::vector<Tensor> recorded = append();
    *token = Token(recorded.back());
    return recorded;
  }

  std::vector<Tensor> append() {
    if (std::ssize(operands_) > kMaxCallOperands)
      fail(site_, ErrorKind::Value, "it has more than {} operands", kMaxCallOperands);
    call_.result_count = static_cast<int>(nodes_.size());
    auto pending = std::make_unique<PendingCall>();
    const ThreadState& thread = this_thread();
    bool unchecked = call_.function->can_fail();
    bool is_outside_replay = thread.is_outside_replay;
    for (const Tensor& tensor : operands_) {
      Node* const operand = pending->operands.emplace_back(Handle::node(tensor));
      if (operand->pending() && operand->queue != &queue_) {
        const FlushSite asking(site_);
        operand->queue->flush({&operand, 1}, FlushCause::OtherStream);
      }
      unchecked |= operand->pending() ? operand->unchecked.load() : operand->is(Node::State::Failed);
      is_outside_replay |= operand->pending() && operand->is_outside_replay;
    }
    pending->call = std::make_shared<const ExternCall>(std::move(call_));
    pending->twins = std::move(twins_);

    Node& first = *nodes_.front();
    first.arity = static_cast<std::uint16_t>(operands_.size());
    first.immediate = std::bit_cast<std::uint64_t>(pending.get());
    for (const auto& node : nodes_) {
      if (node->kind == OpKind::Result) node->operands[0] = &first;
      node->unchecked = unchecked;
      node->exposure = exposure_;
      node->is_outside_replay = is_outside_replay;
      if (thread.view_tracker != nullptr) thread.view_tracker->follow(*node);
    }
    std::vector<Tensor> recorded;
    recorded.reserve(nodes_.size());
    queue_.append_call(nodes_);
    std::ignore = pending.release();
    for (auto& node : nodes_) recorded.push_back(Handle::adopt(node.release()));
    return recorded;
  }

  ExternCall call_;
  const Device device_;
  CallSite site_;
  Queue& queue_;
  std::vector<Tensor> operands_;  ///< Dense, and none empty.
  Node::Exposure exposure_ = Node::Exposure::None;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<std::unique_ptr<Node>> twins_;
};

}  // namespace

std::vector<Tensor> record_call(const ExternFunction& function, std::span<const Tensor> operands,
                                std::span<const TensorType> results, CallOptions options,
                                const CallSite& site) {
  const Device device = operands.empty() ? default_device() : Handle::node(operands.front(), site).device;
  CallRecorder recorder({.function = &function,
                         .name = function.name,
                         .attributes = std::move(options.attributes),
                         .has_effect = options.effect.has_value()},
                        device, site);
  recorder.take_operands(operands);
  return recorder.record(results, options.effect);
}

Tensor record_call(const ExternFunction& function, std::span<const Tensor> operands, const TensorType& result,
                   std::vector<Attribute> attributes, const CallSite& site) {
  return std::move(
      record_call(function, operands, {&result, 1}, CallOptions{std::move(attributes)}, site).front());
}

}  // namespace tarry
