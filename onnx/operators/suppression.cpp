// NonMaxSuppression. Each choice depends on those before it, and so does the result's shape, so it runs on
// the host.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "onnx/operators/operator.h"
#include "runtime/float_mode.h"
#include "tarry/creation.h"

namespace tarry::onnx {
namespace {

struct Box {
  float top, left, bottom, right;

  /// From `[x, y, width, height]` of the centre, or `[y, x, y, x]` of any two opposite corners.
  static Box from(std::span<const float> n, bool is_centred) {
    if (is_centred) return {n[1] - n[3] / 2, n[0] - n[2] / 2, n[1] + n[3] / 2, n[0] + n[2] / 2};
    return {std::min(n[0], n[2]), std::min(n[1], n[3]), std::max(n[0], n[2]), std::max(n[1], n[3])};
  }
  float area() const { return (right - left) * (bottom - top); }
};

/// The boxes chosen so far, laid out so that a candidate is compared with a vector of them at a time.
class ChosenBoxes {
 public:
  std::int64_t size() const { return size_; }

  void add(const Box& box) {
    const std::int64_t lane = size_++ % kLanes;
    if (lane == 0) blocks_.emplace_back();
    Block& block = blocks_.back();
    block.top[lane] = box.top;
    block.left[lane] = box.left;
    block.bottom[lane] = box.bottom;
    block.right[lane] = box.right;
    block.area[lane] = box.area();
  }

  /// Whether the intersection over the union with any of them is above `threshold`, which is not negative.
  bool suppress(const Box& box, float threshold) const {
    const float area = box.area();
    return std::ranges::any_of(blocks_, [&](const Block& block) {
      int hits = 0;
      for (int lane = 0; lane < kLanes; ++lane) {
        const float height = std::min(box.bottom, block.bottom[lane]) - std::max(box.top, block.top[lane]);
        const float width = std::min(box.right, block.right[lane]) - std::max(box.left, block.left[lane]);
        const float shared = width * height;
        const int overlaps = static_cast<int>(height > 0) & static_cast<int>(width > 0);
        hits += overlaps & static_cast<int>(shared / (area + block.area[lane] - shared) > threshold);
      }
      return hits > 0;
    });
  }

 private:
  static constexpr int kLanes = 16;
  /// Unused lanes hold empty boxes, which overlap nothing.
  struct Block {
    std::array<float, kLanes> top{}, left{}, bottom{}, right{}, area{};
  };

  std::vector<Block> blocks_;
  std::int64_t size_ = 0;
};

struct Suppression {
  std::int64_t most_chosen;
  float iou_threshold;
  std::optional<float> score_threshold;
  bool is_centred;

  /// The boxes of one class that survive, best first. Of equal scores the first is the best.
  std::vector<std::int64_t> choose(std::span<const float> boxes, std::span<const float> scores) const {
    // A heap sorts only as many as are looked at. Its keys are the score and the negated index.
    std::vector<std::pair<float, std::int64_t>> candidates;
    for (std::int64_t index = 0; index < std::ssize(scores); ++index) {
      const float score = std::isnan(scores[index]) ? -std::numeric_limits<float>::infinity() : scores[index];
      if (!score_threshold || score > *score_threshold) candidates.emplace_back(score, -index);
    }
    std::ranges::make_heap(candidates);
    ChosenBoxes chosen;
    std::vector<std::int64_t> indices;
    for (; !candidates.empty() && chosen.size() < most_chosen; candidates.pop_back()) {
      std::ranges::pop_heap(candidates);
      const std::int64_t index = -candidates.back().second;
      const Box box = Box::from(boxes.subspan(4 * index, 4), is_centred);
      if (chosen.suppress(box, iou_threshold)) continue;
      chosen.add(box);
      indices.push_back(index);
    }
    return indices;
  }
};

Suppression suppression_of(Invocation& node) {
  const auto is_given = [&](int input) { return node.has(input) && node.tensor(input).size() > 0; };
  const auto threshold = [&](int input) {
    return is_given(input) ? std::optional(static_cast<float>(node.number(input).to_double())) : std::nullopt;
  };
  const std::int64_t format = node.attributes.integer("center_point_box", 0);
  if (format != 0 && format != 1)
    reject(ErrorKind::Value, "its attribute 'center_point_box' is {}, and must be 0 or 1", format);
  const float iou = threshold(3).value_or(0);
  if (!(iou >= 0 && iou <= 1)) reject(ErrorKind::Value, "the IoU threshold must be in [0, 1], not {}", iou);
  return {is_given(2) ? node.number(2).to_int64() : 0, iou, threshold(4), format == 1};
}

Outputs non_max_suppression(Invocation& node) {
  node.leave_capture();
  const DefaultFloatMode mode;
  const Tensor boxes = astype(node.tensor(0), DType::Float32);
  const Tensor scores = astype(node.tensor(1), DType::Float32);
  require_rank(scores, 3, "the scores");
  const std::int64_t classes = scores.shape(1);
  const std::int64_t count = scores.shape(2);
  if (const Shape expected{scores.shape(0), count, 4}; boxes.shape() != expected) {
    reject(ErrorKind::Value, "scores of shape {} need boxes of shape {}, not {}", scores.shape(), expected,
           boxes.shape());
  }
  const Suppression suppression = suppression_of(node);

  eval(boxes, scores);
  const std::vector<float> all_boxes = boxes.to_vector<float>(Call::site());
  const std::vector<float> all_scores = scores.to_vector<float>(Call::site());
  std::vector<std::int64_t> triples;
  for (std::int64_t row = 0; row * count < scores.size(); ++row) {
    const std::int64_t image = row / classes;
    for (const std::int64_t index :
         suppression.choose(std::span(all_boxes).subspan(image * count * 4, count * 4),
                            std::span(all_scores).subspan(row * count, count))) {
      triples.insert(triples.end(), {image, row % classes, index});
    }
  }
  return from_vector(triples, {std::ssize(triples) / 3, 3}, boxes.device());
}

}  // namespace

std::span<const Operator> suppression_operators() {
  static constexpr Operator kRows[] = {{"NonMaxSuppression", non_max_suppression}};
  return kRows;
}

}  // namespace tarry::onnx
