#include "fusion/dataflow/symbols.h"

#include <map>
#include <numeric>

namespace tarry::fusion {
namespace {

/// The position of a parameter that holds a size.
using Symbol = int;
constexpr Symbol kOne = -1;

/// A union-find over symbols.
class Unifier {
 public:
  Unifier(const Graph& graph, SizeTable& sizes)
      : graph_(graph), sizes_(sizes), parents_(graph.parameters.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (const GraphOp& op : graph.ops) shapes_.push_back(symbols_of(op));
    match_undone_merges();
    for (Product& product : products_)
      definitions_.try_emplace(find(product.whole), std::move(product.parts));
  }

  std::vector<std::vector<Size>> shapes() {
    std::vector<std::vector<Size>> shapes(shapes_.size());
    for (std::size_t id = 0; id < shapes.size(); ++id) {
      for (const Symbol symbol : shapes_[id]) shapes[id].push_back(resolve(symbol));
    }
    return shapes;
  }

 private:
  using Symbols = std::vector<Symbol>;

  /// A symbol that a reshape equates with a product.
  struct Product {
    Symbol whole;
    Symbols parts;
    bool is_merge;
  };

  Symbols symbols_of(const GraphOp& op) {
    if (!has_parameters(op.kind)) return broadcast(op);
    Symbols shape;
    for (int dim = 0; dim < op.shape.rank(); ++dim)
      shape.push_back(op.shape[dim] == 1 ? kOne : op.first_parameter + dim);
    if (op.kind == OpKind::Reshape) match_reshape(op, shape);
    if (op.kind == OpKind::View) match_whole(op.map, shape, shapes_[op.operands[0]]);
    if (op.kind == OpKind::Update) {
      for (int dim = 0; dim < op.shape.rank(); ++dim) unite(shape[dim], shapes_[op.operands[0]][dim]);
      match_whole(op.map, shapes_[op.operands[1]], shape);
    }
    return shape;
  }

  /// The shape of an op that has none of its own, but takes it from its operands.
  Symbols broadcast(const GraphOp& op) {
    Symbols shape(op.shape.rank(), kOne);
    const bool is_indexed = op.kind == OpKind::Gather || op.kind == OpKind::Scatter;
    for (int place = op.arity - 1; place >= 0; --place) {
      const Symbols& operand = shapes_[op.operands[place]];
      for (std::size_t from = 0, dim = shape.size() - operand.size(); from < operand.size(); ++from, ++dim) {
        // Along the indexed dimension, a gather has the size of its indices and a scatter that of its base.
        if (!is_indexed || place > 0 || !op.dims.has(static_cast<int>(dim))) {
          shape[dim] = unite(shape[dim], operand[from]);
        } else if (op.kind == OpKind::Scatter) {
          shape[dim] = operand[from];
        }
      }
    }
    if (is_reduction(op.kind)) {
      for (const int dim : op.dims) shape[dim] = kOne;
    }
    return shape;
  }

  /// A dimension that a view takes whole, as `x[:, 2:5]` takes the first, has its source's symbol.
  void match_whole(const IndexMap& map, const Symbols& part, const Symbols& source) {
    for (const int dim : map.whole) {
      if (map.along[dim] != IndexMap::kBroadcast) unite(part[dim], source[map.along[dim]]);
    }
  }

  /// In each run of a reshape, one dimension against one is the same symbol, and one against several is their
  /// product. Several against several, as from (4, 6) to (3, 8), only leaves the guard.
  void match_reshape(const GraphOp& op, const Symbols& shape) {
    for (const ReshapeRun& run : reshape_runs(graph_.ops[op.operands[0]].shape, op.shape)) {
      Symbols from;
      Symbols to;
      for (const int dim : run.from) from.push_back(shapes_[op.operands[0]][dim]);
      for (const int dim : run.to) to.push_back(shape[dim]);
      sizes_.guard(SizeTable::Kind::Equal, raw_product(from), raw_product(to));
      const bool is_merge = from.size() > to.size();
      if (is_merge) std::swap(from, to);
      if (to.size() == 1) {
        unite(from[0], to[0]);
      } else if (from.size() == 1) {
        products_.push_back({from[0], std::move(to), is_merge});
      }
    }
  }

  /// A dimension that is merged from (b, h) and later split into those sizes again has its old symbols, under
  /// a guard. That is how a batched product is often written.
  void match_undone_merges() {
    const auto value_of = [&](Symbol symbol) { return graph_.parameters[symbol]; };
    std::map<Symbol, const Symbols*> merges;
    for (const auto& [whole, parts, is_merge] : products_) {
      if (is_merge) merges.try_emplace(find(whole), &parts);
      const auto merge = merges.find(find(whole));
      if (is_merge || merge == merges.end() ||
          !std::ranges::equal(*merge->second, parts, {}, value_of, value_of))
        continue;
      for (std::size_t place = 0; place < parts.size(); ++place) {
        const Symbol old = (*merge->second)[place];
        sizes_.guard(SizeTable::Kind::Equal, sizes_.parameter(old), sizes_.parameter(parts[place]));
        unite(old, parts[place]);
      }
    }
  }

  /// The product of the parameters themselves, whatever they are unified with.
  Size raw_product(const Symbols& symbols) {
    Size product = sizes_.constant(1);
    for (const Symbol symbol : symbols) product = product * sizes_.parameter(symbol);
    return product;
  }

  Symbol find(Symbol symbol) {
    while (parents_[symbol] != symbol) symbol = parents_[symbol] = parents_[parents_[symbol]];
    return symbol;
  }

  Symbol unite(Symbol a, Symbol b) {
    if (a == kOne || b == kOne) return std::max(a, b);
    const auto [first, second] = std::minmax({find(a), find(b)});
    return parents_[second] = first;
  }

  /// Expands a symbol into its factors. The recursion ends, since a factor is at most half of its product.
  Size resolve(Symbol symbol) {
    if (symbol == kOne) return sizes_.constant(1);
    const auto definition = definitions_.find(find(symbol));
    if (definition == definitions_.end()) return sizes_.parameter(find(symbol));
    Size product = sizes_.constant(1);
    for (const Symbol part : definition->second) product = product * resolve(part);
    return product;
  }

  const Graph& graph_;
  SizeTable& sizes_;
  std::vector<Symbol> parents_;
  std::vector<Symbols> shapes_;
  std::vector<Product> products_;
  std::map<Symbol, Symbols> definitions_;  ///< The first product of each class.
};

}  // namespace

std::vector<std::vector<Size>> symbolic_shapes(const Graph& graph, SizeTable& sizes) {
  return Unifier(graph, sizes).shapes();
}

}  // namespace tarry::fusion
