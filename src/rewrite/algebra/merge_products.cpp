#include <map>

#include "rewrite/algebra/passes.h"
#include "rewrite/patterns.h"

namespace plait::rewrite {
namespace {

using namespace ir;

/// Two products of one shape cost no more than stacking their operands would.
constexpr size_t kFewestStacked = 3;
constexpr double kMargin = 0.1;

/// A summand that is a contraction or an outer product. The axes of the sum are its first labels.
struct Product {
  Indexed a;
  Indexed b;
};

/// The terms of the sum `root`, apart from partial sums that something else needs. Those passed go into `inner`.
std::vector<Indexed> summands(const Node& root, const Editor& editor, std::unordered_set<int64_t>& inner) {
  std::vector<Indexed> found;
  for (std::vector<Indexed> stack = {in_order(root.output())}; !stack.empty();) {
    const Indexed x = peel(stack.back());
    stack.pop_back();
    const Node& node = x.value.node();
    if (!node.is(kAdd) || (&node != &root && (editor.uses(node) > 1 || !inner.insert(node.id()).second))) {
      found.push_back(x);
      continue;
    }
    stack.push_back({node.input(1), x.labels});
    stack.push_back({node.input(0), x.labels});
  }
  return found;
}

std::optional<Product> as_product(const Indexed& x, int64_t rank, const Editor& editor) {
  const Node& node = x.value.node();
  if (!is_any(node, {&kContract, &kMul}) || x.value.rank() != rank || editor.uses(node) > 1) return std::nullopt;
  auto [a, b] = factors_of(node);
  for (Indexed* factor : {&a, &b}) {
    for (int64_t& label : factor->labels) label = label < rank ? x.labels[label] : label;
    if (node.is(kMul)) *factor = peel(*factor);
  }
  if (node.is(kMul) && (without(a.labels, b.labels).empty() || without(b.labels, a.labels).empty()))
    return std::nullopt;
  return Product{a, b};
}

/// a b + a c = a (b + c).
std::vector<Product> share_operands(const std::vector<Product>& products, int64_t rank) {
  std::vector<Product> merged;
  // An operand's id, its labels with the summed ones blanked, and the labels that only the other has.
  std::map<std::tuple<int64_t, Ints, Ints>, std::pair<size_t, bool>> seen;
  auto key = [&](const Indexed& x, const Indexed& other) {
    Ints labels = x.labels;
    std::ranges::replace_if(labels, [&](int64_t label) { return label >= rank; }, rank);
    return std::tuple(x.value.id(), labels, both(range(rank), other.labels));
  };
  for (Product product : products) {
    auto found = seen.find(key(product.a, product.b));
    if (found == seen.end()) {
      found = seen.find(key(product.b, product.a));
      if (found != seen.end()) std::swap(product.a, product.b);
    }
    if (found != seen.end()) {
      Product& earlier = merged[found->second.first];
      const Indexed& shared = found->second.second ? earlier.a : earlier.b;
      Indexed& other = found->second.second ? earlier.b : earlier.a;
      if (shared.value == product.a.value) {
        for (int64_t& label : product.b.labels)
          label = label < rank ? label : shared.labels[position(product.a.labels, label)];
        other.value = other.value + arranged(product.b, other.labels);
        continue;
      }
    }
    seen.emplace(key(product.a, product.b), std::pair(merged.size(), true));
    seen.emplace(key(product.b, product.a), std::pair(merged.size(), false));
    merged.push_back(product);
  }
  return merged;
}

/// One operand of each of `products`, along a new summed label.
Indexed stacked(const std::vector<Product>& products, Indexed Product::* side, int64_t rank) {
  const auto& [a, b] = products[0];
  const Ints batch = both(range(rank), both(a.labels, b.labels));
  const Ints summed = sorted(without(a.labels, range(rank)));
  Ints labels = either(join(batch, summed), (products[0].*side).labels);
  Values parts;
  for (const Product& product : products) {
    const Value part = arranged(product.*side, labels);
    Shape shape = part.shape();
    shape.insert(shape.begin() + std::ssize(batch), 1);
    parts.push_back(reshape(part, shape));
  }
  labels.insert(labels.begin() + std::ssize(batch), rank + std::ssize(summed));
  return {concat(parts, std::ssize(batch)), labels};
}

/// Σ aₜ bₜ over products of one shape, as the steps of a recurrence give, is one contraction over t.
std::vector<Product> stack_operands(std::vector<Product> products, int64_t rank) {
  std::map<std::tuple<Ints, Ints, std::string>, std::vector<Product>> groups;
  for (Product& product : products) {
    if (sorted(product.b.labels) < sorted(product.a.labels)) std::swap(product.a, product.b);
    const Shape depths = product.a.extents(sorted(without(product.a.labels, range(rank))));
    groups[{sorted(product.a.labels), sorted(product.b.labels), to_string(depths)}].push_back(product);
  }
  products.clear();
  for (const auto& [shape, group] : groups) {
    if (group.size() < kFewestStacked) {
      products = join(std::move(products), group);
    } else {
      products.push_back({stacked(group, &Product::a, rank), stacked(group, &Product::b, rank)});
    }
  }
  return products;
}

void merge_summands(const Node& root, const std::vector<Indexed>& terms, Editor& editor) {
  const Type& type = root.types()[0];
  const Ints axes = range(std::ssize(type.shape));
  std::vector<Product> products;
  std::vector<Indexed> others;
  for (const Indexed& term : terms) {
    if (const std::optional<Product> product = as_product(term, std::ssize(axes), editor)) {
      products.push_back(*product);
    } else {
      others.push_back(term);
    }
  }
  if (products.size() < 2) return;
  const std::vector<Product> shared = share_operands(products, std::ssize(axes));
  for (const std::vector<Product>& merged : {stack_operands(shared, std::ssize(axes)), shared}) {
    if (merged.size() == products.size()) return;
    Value total = zeros(type);
    for (const auto& [a, b] : merged) total = total + place(multiply(a, b, axes), axes, type.shape);
    for (const Indexed& other : others) total = total + place(other, axes, type.shape);
    const Edit edit{root.output(), total};
    if (editor.offer({&edit, 1}, kMargin)) return;
  }
}

}  // namespace

void merge_products(Editor& editor) {
  std::unordered_set<int64_t> inner;
  const Nodes& nodes = editor.graph().nodes();
  for (auto each = nodes.rbegin(); each != nodes.rend(); ++each) {
    const Node& node = **each;
    if (!node.is(kAdd) || inner.contains(node.id()) || !reassociates(node.types()[0].dtype)) continue;
    merge_summands(node, summands(node, editor, inner), editor);
  }
}

}  // namespace plait::rewrite
