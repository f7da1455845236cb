#include "func/levels.h"
#include "func/signature.h"
#include "primitives/builder.h"
#include "tensor/operation.h"

namespace plait::flat {
namespace {

using ir::Value;
using ir::Values;

Derivatives finish(Transaction& transaction, const Values& derivatives, const Values& values, const Values& aux) {
  Derivatives result{tensors_of(derivatives), {tensors_of(values), tensors_of(aux)}};
  transaction.finish(join(join(result.derivatives, result.outputs.values), result.outputs.aux));
  return result;
}

void require_outputs(std::string_view name, const Values& values) {
  require<ValueError>(!values.empty(), "{}: expected the function to return at least one tensor, but got none", name);
}

void require_inexact_outputs(std::string_view name, const Values& values) {
  require_outputs(name, values);
  for (size_t i = 0; i < values.size(); ++i) {
    require<TypeError>(is_inexact(values[i].dtype()),
                       "{}: can only differentiate floating or complex outputs, but output {} has dtype {}", name, i,
                       values[i].dtype());
  }
}

void require_real(std::string_view name, std::string_view kind, const ir::Types& types) {
  for (size_t i = 0; i < types.size(); ++i) {
    require<TypeError>(!is_complex(types[i].dtype), "{}: expected all {}s to be real, but {} {} has dtype {}", name,
                       kind, kind, i, types[i].dtype);
  }
}

/// A derivative at fixed inputs. While the outermost transform runs, each application is derived afresh.
class LinearMap : public Escapee {
 public:
  using Map = Values (*)(const Differentiation& at, const Values& seeds);

  LinearMap(Differentiation at, ir::Types seed_types, Map map)
      : at_(std::move(at)), seed_types_(std::move(seed_types)), map_(map) {}

  const ir::Types& seed_types() const { return seed_types_; }

  Values operator()(Values seeds) const {
    if (at_) return map_(*at_, seeds);
    for (size_t i = 0; i < seeds.size(); ++i) {
      if (!seeds[i]) seeds[i] = ir::zeros(seed_types_[i]);
    }
    return ir::call(*graph_, join(std::move(seeds), values_of(residuals_)));
  }

  void escape() override {
    // The user's rules have to wait for the seeds, since they may read them.
    if (Recording::current()->has_user_rules) return at_->snapshot_captures();
    const Level level;
    const ir::Closure linear = ir::trace(seed_types_, [&](const Values& seeds) { return map_(*at_, seeds); });
    graph_ = linear.graph;
    for (const Value& residual : linear.captured) residuals_.emplace_back(make_base(residual));
    at_.reset();
  }

 private:
  std::optional<Differentiation> at_;
  ir::Types seed_types_;
  Map map_;
  ir::GraphRef graph_;
  /// What the map needs of the function, computed once, together with its outputs.
  Tensors residuals_;
};

/// `kind` is what the transform `name` calls the seeds.
Linearized finish(Transaction& transaction, std::string_view name, std::string_view kind, const Differentiation& at,
                  ir::Types seed_types, LinearMap::Map map) {
  const auto linear = std::make_shared<LinearMap>(at, std::move(seed_types), map);
  Recording::current()->add(linear);
  const auto apply = [=](const Tensors& seeds) {
    Transaction application;
    return finish(application, (*linear)(directions(name, kind, seeds, linear->seed_types())), {}, {}).derivatives;
  };
  return {apply, finish(transaction, {}, at.values(), at.aux()).outputs};
}

/// What `map` gives for each of the unit tensors of `types[i]`, with the others zero, along a leading axis.
Values over_basis(const ir::Types& types, size_t i, std::optional<int64_t> chunk_size, const ir::Function& map) {
  const Size count = numel(types[i].shape);
  BatchLevel level(count, {.chunk_size = chunk_size});
  Values seeds(types.size());
  seeds[i] = level.example(ir::reshape(ir::delta(count, types[i].dtype), join({count}, types[i].shape)));
  const Values images = map(seeds);
  const ir::Batched batched = level.close(images);
  Values stacked;
  for (size_t j = 0; j < images.size(); ++j) stacked.push_back(with_leading_axis(batched, j, count));
  return stacked;
}

/// A block of a Jacobian, from its columns along the leading axis.
Value block_of_columns(const Value& columns, const Shape& input_shape) {
  return ir::reshape(ir::move_axis(columns, 0, columns.rank() - 1), join(omit(columns.shape(), {0}), input_shape));
}

/// With a draw for each column, the function itself runs under the batch of all columns.
Derivatives jacfwd_with_own_draws(const Differentiable& function, const Tensors& inputs, const VmapOptions& options) {
  Transaction transaction;
  Shape starts{0};
  for (const Tensor& input : inputs) starts.push_back(starts.back() + input.numel());
  const Size count = starts.back();
  Values blocks;
  Values aux;
  {
    BatchLevel level(count, options);
    const Differentiation differentiation("jacfwd", function, inputs);
    require_real("jacfwd", "input", differentiation.input_types());
    require_real("jacfwd", "output", ir::types_of(differentiation.values()));
    Values seeds;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Value unit = level.example(ir::delta(count, inputs[i].dtype()));
      seeds.push_back(ir::reshape(ir::slice_axis(unit, 0, starts[i], inputs[i].numel()), inputs[i].shape()));
    }
    const size_t outputs = differentiation.values().size();
    const ir::Batched batched =
        level.close(join(differentiation.push_forward(seeds, differentiation.values()), differentiation.aux()));
    for (size_t j = 0; j < outputs; ++j) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        const Value columns = ir::slice_axis(with_leading_axis(batched, j, count), 0, starts[i], inputs[i].numel());
        blocks.push_back(block_of_columns(columns, inputs[i].shape()));
      }
    }
    for (size_t j = outputs; j < batched.values.size(); ++j) {
      const Value first = ir::slice_axis(with_leading_axis(batched, j, count), 0, 0, 1);
      aux.push_back(ir::reshape(first, omit(first.shape(), {0})));
    }
  }
  return finish(transaction, blocks, {}, aux);
}

}  // namespace

Derivatives grad(const Differentiable& function, const Tensors& inputs, bool with_value) {
  Transaction transaction;
  const Differentiation differentiation("grad", function, inputs);
  const Values& values = differentiation.values();
  require<ValueError>(values.size() == 1, "grad: expected the function to return one tensor, but got {}",
                      values.size());
  require<ShapeError>(values[0].rank() == 0,
                      "grad: expected the function to return a scalar (0-d) tensor, but got one of shape {}. Reduce "
                      "it with sum or mean, or use vjp or jacrev",
                      values[0].shape());
  require<TypeError>(!is_complex(values[0].dtype()),
                     "grad: expected the function to return a real tensor, but got one of dtype {}", values[0].dtype());
  const Value seed = is_floating(values[0].dtype()) ? ir::literal(1, values[0].dtype()) : Value();
  return finish(transaction, differentiation.pull_back({seed}), with_value ? values : Values{}, differentiation.aux());
}

Derivatives jvp(const Differentiable& function, const Tensors& inputs, const Tensors& tangents) {
  Transaction transaction;
  const Values seeds = directions("jvp", "tangent", tangents, types_of(inputs));
  const Differentiation differentiation("jvp", function, inputs);
  require_outputs("jvp", differentiation.values());
  return finish(transaction, differentiation.push_forward(seeds, differentiation.values()), differentiation.values(),
                differentiation.aux());
}

Linearized vjp(const Differentiable& function, const Tensors& inputs) {
  Transaction transaction;
  const Differentiation differentiation("vjp", function, inputs);
  require_inexact_outputs("vjp", differentiation.values());
  return finish(transaction, "vjp", "cotangent", differentiation, ir::types_of(differentiation.values()),
                [](const Differentiation& at, const Values& cotangents) { return at.pull_back(cotangents); });
}

Linearized linearize(const Differentiable& function, const Tensors& inputs) {
  Transaction transaction;
  const Differentiation differentiation("linearize", function, inputs);
  require_outputs("linearize", differentiation.values());
  return finish(
      transaction, "linearize", "tangent", differentiation, differentiation.input_types(),
      [](const Differentiation& at, const Values& tangents) { return at.push_forward(tangents, at.values()); });
}

Derivatives jacrev(const Differentiable& function, const Tensors& inputs, std::optional<int64_t> chunk_size) {
  Transaction transaction;
  const Differentiation differentiation("jacrev", function, inputs);
  const ir::Types types = ir::types_of(differentiation.values());
  require_real("jacrev", "input", differentiation.input_types());
  require_real("jacrev", "output", types);
  require_inexact_outputs("jacrev", differentiation.values());

  Values blocks;
  for (size_t j = 0; j < types.size(); ++j) {
    const auto pull_back = [&](const Values& seeds) { return differentiation.pull_back(seeds); };
    for (const Value& rows : over_basis(types, j, chunk_size, pull_back)) {
      blocks.push_back(ir::reshape(rows, join(types[j].shape, omit(rows.shape(), {0}))));
    }
  }
  return finish(transaction, blocks, {}, differentiation.aux());
}

Derivatives jacfwd(const Differentiable& function, const Tensors& inputs, const VmapOptions& options) {
  if (options.randomness == Randomness::different) return jacfwd_with_own_draws(function, inputs, options);
  Transaction transaction;
  const Differentiation differentiation("jacfwd", function, inputs, options.randomness == Randomness::same);
  const Values& values = differentiation.values();
  const ir::Types& types = differentiation.input_types();
  require_real("jacfwd", "input", types);
  require_real("jacfwd", "output", ir::types_of(values));
  require_outputs("jacfwd", values);

  Values blocks(values.size() * types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    const Values columns = over_basis(types, i, options.chunk_size,
                                      [&](const Values& seeds) { return differentiation.push_forward(seeds, values); });
    for (size_t j = 0; j < values.size(); ++j) {
      blocks[j * types.size() + i] = block_of_columns(columns[j], types[i].shape);
    }
  }
  return finish(transaction, blocks, {}, differentiation.aux());
}

Derivatives laplacian(const Differentiable& function, const Tensors& inputs) {
  Transaction transaction;
  const Differentiation differentiation("laplacian", function, inputs);
  const Values& values = differentiation.values();
  require_real("laplacian", "input", differentiation.input_types());
  require_inexact_outputs("laplacian", values);

  Values totals(values.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Values curvatures = over_basis(differentiation.input_types(), i, {}, [&](const Values& seeds) {
      return differentiation.push_forward(seeds, differentiation.push_forward(seeds, values));
    });
    for (size_t j = 0; j < values.size(); ++j) {
      const Value total = ir::sum(curvatures[j], {0});
      totals[j] = totals[j] ? totals[j] + total : total;
    }
  }
  return finish(transaction, totals, {}, differentiation.aux());
}

}  // namespace plait::flat
