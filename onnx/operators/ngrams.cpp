// TfIdfVectorizer on integer tokens. The n-grams are counted on the host, with a trie that is made at load.

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <utility>

#include "onnx/operators/operator.h"
#include "tarry/creation.h"
#include "tarry/elementwise.h"
#include "tarry/indexing.h"
#include "tarry/shaping.h"

namespace tarry::onnx {
namespace {

enum class Mode : std::uint8_t { Tf, Idf, TfIdf };

/// The n-grams to count, as a trie. Node 0 is the empty one.
struct Vocabulary {
  void add(std::span<const std::int64_t> ngram, std::int64_t column) {
    std::size_t node = 0;
    for (const std::int64_t token : ngram) {
      const auto [edge, is_new] = children.try_emplace({node, token}, columns.size());
      if (is_new) columns.emplace_back();
      node = edge->second;
    }
    if (columns[node]) reject(ErrorKind::Value, "its pool has an n-gram twice");
    columns[node] = column;
  }

  std::map<std::pair<std::size_t, std::int64_t>, std::size_t> children;  ///< By a node and the next token.
  std::vector<std::optional<std::int64_t>> columns{std::nullopt};        ///< By node, where it is counted.
  std::int64_t width = 0;
};

std::int64_t output_width(std::span<const std::int64_t> columns) {
  if (columns.empty()) reject(ErrorKind::Value, "it has no ngram_indexes");
  const auto [least, most] = std::ranges::minmax(columns);
  if (least < 0 || most >= std::numeric_limits<std::int32_t>::max())
    reject(ErrorKind::Value, "its ngram_indexes, from {} to {}, are out of range", least, most);
  return most + 1;
}

Vocabulary read_vocabulary(const Attributes& attributes) {
  const auto pool = attributes.integers("pool_int64s");
  const auto starts = attributes.integers("ngram_counts");
  const auto columns = attributes.integers("ngram_indexes");
  const std::int64_t shortest = attributes.integer("min_gram_length");
  const std::int64_t longest = attributes.integer("max_gram_length");
  if (shortest < 1 || longest < shortest)
    reject(ErrorKind::Value, "an n-gram cannot have from {} to {} tokens", shortest, longest);

  Vocabulary vocabulary;
  vocabulary.width = output_width(columns);
  std::size_t ngram = 0;
  for (std::int64_t length = 1; length <= std::ssize(starts); ++length) {
    const std::int64_t start = starts[length - 1];
    const std::int64_t end = length < std::ssize(starts) ? starts[length] : std::ssize(pool);
    if (start < 0 || end < start || end > std::ssize(pool) || (end - start) % length != 0)
      reject(ErrorKind::Value, "its ngram_counts do not cut its pool into whole {}-grams", length);
    for (std::int64_t place = start; place < end; place += length, ++ngram) {
      if (ngram == columns.size())
        reject(ErrorKind::Value, "its pool has more n-grams than it has ngram_indexes");
      if (length >= shortest && length <= longest)
        vocabulary.add(pool.subspan(place, length), columns[ngram]);
    }
  }
  return vocabulary;
}

Prepared prepare_vocabulary(Invocation& node) { return {read_vocabulary(node.attributes)}; }

/// How often each column's n-gram occurs in a row, with its tokens up to `most_skipped` others apart.
std::map<std::int64_t, float> count_row(const Vocabulary& vocabulary, std::span<const std::int64_t> tokens,
                                        std::int64_t most_skipped) {
  std::map<std::int64_t, float> counts;
  const std::int64_t length = std::ssize(tokens);
  for (std::int64_t skipped = 0; skipped <= most_skipped && skipped < length; ++skipped) {
    for (std::int64_t first = 0; first < length; ++first) {
      std::size_t node = 0;
      for (std::int64_t last = first; last < length; last += skipped + 1) {
        const auto edge = vocabulary.children.find({node, tokens[last]});
        if (edge == vocabulary.children.end()) break;
        node = edge->second;
        const bool is_unigram_again = last == first && skipped > 0;
        if (const auto column = vocabulary.columns[node]; column && !is_unigram_again) ++counts[*column];
      }
    }
  }
  return counts;
}

/// The standard's text has a weight for each n-gram. Its reference, and the tools that write these nodes,
/// have one for each column.
Tensor weighted(const Invocation& node, Tensor counts, std::int64_t width) {
  const auto mode = static_cast<Mode>(node.attributes.choice("mode", {"TF", "IDF", "TFIDF"}));
  const auto weights = node.attributes.reals("weights");
  if (mode == Mode::Idf) counts = minimum(counts, 1);
  if (mode == Mode::Tf || weights.empty()) return counts;
  if (std::ssize(weights) < width)
    reject(ErrorKind::Value, "it has {} weights for {} columns", weights.size(), width);
  return counts * from_span(weights.first(width), {width}, node.device());
}

Outputs tf_idf_vectorizer(Invocation& node) {
  // A node whose input is a constant is folded before it is prepared.
  const auto* const prepared = node.prepared<Vocabulary>();
  const Vocabulary unprepared = prepared != nullptr ? Vocabulary() : read_vocabulary(node.attributes);
  const Vocabulary& vocabulary = prepared != nullptr ? *prepared : unprepared;
  const std::int64_t most_skipped = node.attributes.integer("max_skip_count");
  const Shape shape = node.shape(0);
  if (most_skipped < 0) reject(ErrorKind::Value, "its max_skip_count is negative");
  if (shape.rank() != 1 && shape.rank() != 2)
    reject(ErrorKind::Value, "the shape {} must have 1 or 2 axes", shape);
  node.leave_capture();

  const std::vector<std::int64_t> tokens = node.integers(0);
  const std::int64_t length = shape[shape.rank() - 1];
  const Shape result = shape.rank() == 1 ? Shape{vocabulary.width} : Shape{shape[0], vocabulary.width};
  const Tensor none = reshape(zeros(result, DType::Float32, node.device()), {-1});
  std::vector<std::int64_t> places;
  std::vector<float> counts;
  for (std::int64_t row = 0; row * length < std::ssize(tokens); ++row) {
    for (const auto& [column, count] :
         count_row(vocabulary, std::span(tokens).subspan(row * length, length), most_skipped)) {
      places.push_back(row * vocabulary.width + column);
      counts.push_back(count);
    }
  }
  const Shape found{std::ssize(places)};
  const Tensor all = index_add(none, from_vector(places, found, node.device()),
                               from_vector(counts, found, node.device()), 0);
  return weighted(node, reshape(all, result), vocabulary.width);
}

std::string lacking_option(const Outline& node) {
  return node.attributes.has("pool_strings") ? "strings" : "";
}

}  // namespace

std::span<const Operator> ngrams_operators() {
  static constexpr Operator kRows[] = {{.name = "TfIdfVectorizer",
                                        .run = tf_idf_vectorizer,
                                        .prepare = prepare_vocabulary,
                                        .lacks = lacking_option}};
  return kRows;
}

}  // namespace tarry::onnx
