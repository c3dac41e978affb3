#include "streams/pending_list.h"

#include <algorithm>
#include <limits>
#include <ranges>

namespace tarry {
namespace {

bool is_pending_view(const Node& node) { return node.pending() && is_view(node.kind); }

/// A node with no references left is waiting for the lock, to be discarded, and must not come back to life.
bool try_reference(Node& node) {
  std::int32_t references = node.references.load(std::memory_order_relaxed);
  while (references > 0 && !node.references.compare_exchange_weak(references, references + 1)) {
  }
  return references > 0;
}

[[gnu::noinline]] void free_call(const Node& call) { delete &PendingCall::of(call); }

void count_uses(const Node& user) {
  for_each_operand(user, [](Node* operand) {
    if (operand->pending()) ++operand->uses;
  });
}

std::pair<std::uint64_t, std::uintptr_t> memory_of(const Node* computed) {
  const Buffer* const buffer = computed->storage.buffer.get();
  return {buffer->origin.generation, reinterpret_cast<std::uintptr_t>(buffer)};
}

/// Tensors that are not stored can be of any size.
std::int64_t capped_sum(std::int64_t a, std::int64_t b) {
  return a + std::min(b, std::numeric_limits<std::int64_t>::max() - a);
}

}  // namespace

Node& view_source(Node& node) {
  Node* source = &node;
  while (is_pending_view(*source)) source = source->operands[0];
  return *source;
}

std::optional<Layout> view_chain_layout(const Node& view, const Shape& source_strides) {
  std::vector<const Node*> chain;
  for (const Node* node = &view; is_pending_view(*node); node = node->operands[0]) chain.push_back(node);
  Layout layout{source_strides};
  for (auto link = chain.rbegin(); link != chain.rend(); ++link) {
    const auto next = layout_of_view(**link, layout.strides);
    if (!next) return std::nullopt;
    layout = {next->strides, layout.offset + next->offset};
  }
  return layout;
}

void PendingList::unlink(Node& node) noexcept {
  (node.newer != nullptr ? node.newer->older : newest_) = node.older;
  if (node.older != nullptr) node.older->newer = node.newer;
  --size_;
}

// Every op passes through here, and GCC would leave `for_each_operand` a call.
[[gnu::flatten]] void PendingList::release_operands(Node& node) noexcept {
  Node* dying = nullptr;  // A stack, linked through `older`.
  const auto let_go = [&](Node& user) {
    for_each_operand(user, [&](Node* operand) {
      if (operand->references.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
      if (operand->pending()) unlink(*operand);
      operand->older = std::exchange(dying, operand);
    });
    if (user.kind == OpKind::Call) free_call(user);
  };
  let_go(node);
  node.operands = {};
  while (dying != nullptr) {
    Node* const dead = std::exchange(dying, dying->older);
    if (dead->pending()) let_go(*dead);
    destroy(dead);
  }
}

void PendingList::destroy(Node* node) noexcept {
  if (node->storage.buffer && node->storage.buffer->access != Access::Private) {
    node->older = std::exchange(borrowed_, node);
  } else {
    delete node;
  }
}

void PendingList::destroy_borrowed(Node* nodes) noexcept {
  while (nodes != nullptr) delete std::exchange(nodes, nodes->older);
}

void PendingList::complete(Node& node, Storage storage, bool dense) noexcept {
  node.storage = std::move(storage);
  node.dense = dense;
  unlink(node);
  release_operands(node);
  // Last, since another thread may then destroy the node without the lock.
  node.state.store(Node::State::Ready, std::memory_order_release);
}

void PendingList::fail(Node& node, std::shared_ptr<const Error> error) noexcept {
  node.error = std::move(error);
  unlink(node);
  release_operands(node);
  node.state.store(Node::State::Failed, std::memory_order_release);
}

void PendingList::discard(Node& node) noexcept {
  if (node.pending()) {
    unlink(node);
    release_operands(node);
  }
  destroy(&node);
}

bool PendingList::settle_view(Node& node) {
  if (!is_pending_view(node)) return !node.pending();
  const Node& source = view_source(node);
  if (source.pending()) return false;
  if (source.error) {
    fail(node, source.error);
    return true;
  }
  const auto layout = view_chain_layout(node, source.storage.strides);
  if (!layout) return false;
  const bool dense = is_dense(node.shape, layout->strides);
  if (node.promised_dense && !dense) return false;
  const std::int64_t offset = source.storage.offset + layout->offset * size_of(node.dtype);
  complete(node, {source.storage.buffer, offset, layout->strides}, dense);
  return true;
}

void PendingList::share(Which which, std::vector<Tensor>& handles) {
  const std::size_t first = handles.size();
  handles.reserve(first + size_);
  if (which == Which::Keepers) {
    find_keepers();
    for (Node* node : keepers_ | std::views::reverse) {
      if (try_reference(*node)) handles.push_back(Handle::adopt(node));
    }
    return;
  }
  for (Node* node = newest_; node != nullptr; node = node->older) {
    const std::int32_t uses = std::exchange(node->uses, 0);
    const bool chosen = which == Which::Held ? node->references > uses : uses == 0;
    if (chosen && try_reference(*node)) handles.push_back(Handle::adopt(node));
    count_uses(*node);
  }
  std::reverse(handles.begin() + static_cast<std::ptrdiff_t>(first), handles.end());
}

PendingList::Kept PendingList::kept() {
  find_keepers();
  Kept kept;
  std::int64_t generation_bytes = 0;
  const Buffer* last = nullptr;
  for (const Node* input : kept_inputs_) {
    const Buffer* const buffer = input->storage.buffer.get();
    if (buffer == last) continue;
    if (last != nullptr && last->origin.generation != buffer->origin.generation) generation_bytes = 0;
    last = buffer;
    kept.bytes = capped_sum(kept.bytes, buffer->origin.bytes);
    generation_bytes = capped_sum(generation_bytes, buffer->origin.bytes);
    kept.largest_generation = std::max(kept.largest_generation, generation_bytes);
  }
  for (const Node* keeper : keepers_) {
    if (!is_view(keeper->kind)) kept.result_bytes = capped_sum(kept.result_bytes, keeper->bytes());
  }
  return kept;
}

/// Several views may share a buffer. It is kept if each of them is held by pending nodes alone.
void PendingList::find_kept_inputs() {
  inputs_.clear();
  for (const Node* node = newest_; node != nullptr; node = node->older) {
    for_each_operand(*node, [&](Node* operand) {
      if (!operand->pending()) ++inputs_[operand].uses;
    });
  }
  kept_inputs_.clear();
  for (const auto& [node, uses, id] : inputs_.entries()) {
    if (node->references == uses && node->storage.buffer) kept_inputs_.push_back(node);
  }
  std::ranges::sort(kept_inputs_, {}, memory_of);
  auto end = kept_inputs_.begin();
  for (auto first = end; first != kept_inputs_.end();) {
    const auto last = std::ranges::upper_bound(first, kept_inputs_.end(), memory_of(*first), {}, memory_of);
    const bool is_kept = last - first == (*first)->storage.buffer->references();
    for (; first != last; ++first) {
      if (is_kept) *end++ = *first;
    }
  }
  kept_inputs_.erase(end, kept_inputs_.end());
}

void PendingList::find_keepers() {
  find_kept_inputs();
  keepers_.clear();
  if (kept_inputs_.empty()) return;
  keepers_.reserve(size_);

  // A node's `id` marks it as depending on kept memory.
  Node* oldest = newest_;
  while (oldest->older != nullptr) oldest = oldest->older;
  const auto leads_to_kept = [&](const Node* operand) {
    if (operand == nullptr) return false;
    if (operand->pending()) return operand->id != 0;
    return operand->storage.buffer &&
           std::ranges::binary_search(kept_inputs_, memory_of(operand), {}, memory_of);
  };
  for (Node* node = oldest; node != newest_; node = node->newer)
    node->id = std::ranges::any_of(operands_of(*node), leads_to_kept) ? 1 : 0;

  for (Node* node = newest_->older; node != nullptr; node = node->older) {
    const bool is_held = node->references > std::exchange(node->uses, 0);
    if (std::exchange(node->id, 0) != 0 && is_held) keepers_.push_back(node);
    if (is_held && is_view(node->kind)) continue;  // Its source is as good as held.
    count_uses(*node);
  }
}

}  // namespace tarry
