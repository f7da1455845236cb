#include <algorithm>

#include "callback.h"
#include "plait/func/flat.h"
#include "tree.h"
#include "watch.h"

namespace plait::python {
namespace {

/// How many traces one compiled function keeps. The one that was used longest ago makes room.
constexpr size_t kCacheCapacity = 64;
/// How many of those may differ only in the Python state that they read, such as a module's mode. Each keeps that
/// state alive.
constexpr int kVariantCapacity = 4;

/// A traced function that returns a tree.
class Program {
 public:
  Program(nb::handle function, const Tensors& inputs, const flat::DynamicShapes& dynamic_shapes)
      : compiled_([&](const Tensors& traced) { return trace(function, traced); }, inputs, dynamic_shapes) {}

  const flat::Compiled& compiled() const { return compiled_; }
  const Tree& outputs() const { return *outputs_; }

 private:
  Tensors trace(nb::handle function, Tensors inputs) {
    Leaves leaves;
    outputs_.emplace(function(std::move(inputs)), Frontend(), leaves);
    outputs_->pin_sizes();
    outputs_->unbox_arrays();
    return std::move(leaves.tensors);
  }

  std::optional<Tree> outputs_;  // Set while `compiled_` is being made.
  flat::Compiled compiled_;
};

/// The cache of traces behind `compile`. A call that finds its trace here runs no Python.
///
/// The Python subclass has `trace(args, kwargs, varying_sizes)`, which gives a program, a watch on the Python state
/// that it read, the front end's tensors that it captured, and None or a function to run it through; and `inline(args,
/// kwargs)`, for calls under another transform.
class CompiledFunction {
 public:
  explicit CompiledFunction(const Frontend& frontend) : frontend_(frontend) {}

  nb::object call(nb::handle self, const nb::args& args, const nb::kwargs& kwargs) {
    if (flat::in_transform()) return self.attr("inline")(args, kwargs);

    Leaves leaves;
    Key key{Tree(args, frontend_, leaves)};
    if (!kwargs.empty()) key.keywords.emplace(kwargs, frontend_, leaves);
    key.circumstances = frontend_.circumstances(leaves.objects);

    std::shared_ptr<const Entry> entry = find(key, leaves.tensors);
    if (!entry) {
      const nb::object traced = self.attr("trace")(args, kwargs, varying_sizes(key, leaves.tensors));
      entry = insert(std::move(key), traced);
    }
    if (!entry->runner.is_none()) return entry->runner(leaves.objects);

    Tensors results;
    {
      const nb::gil_scoped_release release;
      results = entry->program.compiled()(leaves.tensors);
    }
    return entry->program.outputs().unflatten(results, frontend_);
  }

  size_t size() const { return entries_.size(); }

 private:
  struct Key {
    Tree positional;
    std::optional<Tree> keywords;
    Ints circumstances;

    bool operator==(const Key&) const = default;
  };
  struct Entry {
    Key key;
    Program program;
    Watch watch;
    Objects captured;
    Ints fingerprint;
    nb::object runner;
  };

  // Comparing constants can run Python, which lets other threads change the cache: hence indices, and copies.
  std::shared_ptr<const Entry> find(const Key& key, const Tensors& inputs) {
    int variants = 0;
    for (size_t i = 0; i < entries_.size(); ++i) {
      std::shared_ptr<const Entry> entry = entries_[i];
      if (!entry->program.compiled().accepts(inputs) || entry->key != key) continue;
      if (entry->watch.holds() && frontend_.fingerprint(entry->captured) == entry->fingerprint) {
        if (i > 0 && std::erase(entries_, entry)) entries_.insert(entries_.begin(), entry);
        return entry;
      }
      if (++variants >= kVariantCapacity) i -= std::erase(entries_, entry);
    }
    return nullptr;
  }

  flat::DynamicShapes varying_sizes(const Key& key, const Tensors& inputs) const {
    std::vector<flat::Compiled> earlier;
    for (const std::shared_ptr<const Entry>& entry : std::vector(entries_)) {
      if (entry->key == key) earlier.push_back(entry->program.compiled());
    }
    return flat::Compiled::varying_sizes(earlier, inputs);
  }

  std::shared_ptr<const Entry> insert(Key key, nb::handle traced) {
    auto [program, watch, captured, runner] = nb::cast<std::tuple<Program, Watch, Objects, nb::object>>(traced);
    Ints fingerprint = frontend_.fingerprint(captured);
    auto entry = std::make_shared<const Entry>(Entry{std::move(key), std::move(program), std::move(watch),
                                                     std::move(captured), std::move(fingerprint), std::move(runner)});
    entries_.insert(entries_.begin(), entry);
    if (entries_.size() > kCacheCapacity) {
      const std::shared_ptr<const Entry> oldest = std::move(entries_.back());  // Released after it has left the cache.
      entries_.pop_back();
    }
    return entry;
  }

  const Frontend& frontend_;
  std::vector<std::shared_ptr<const Entry>> entries_;  // The most recently used comes first.
};

}  // namespace

void bind_compile(nb::module_& module) {
  nb::class_<Program>(module, "Program")
      .def(nb::init<nb::handle, const Tensors&, const flat::DynamicShapes&>())
      .def_prop_ro("outputs", &Program::outputs)
      .def(
          "__call__", [](const Program& self, const Tensors& inputs) { return self.compiled()(inputs); }, WithoutGil())
      .def(
          "explain", [](const Program& self, const Tensors& inputs) { return self.compiled().explain(inputs); },
          WithoutGil());

  nb::class_<CompiledFunction>(module, "CompiledFunction")
      .def(nb::init<const Frontend&>(), nb::keep_alive<1, 2>())
      .def("__call__", [](nb::pointer_and_handle<CompiledFunction> self, const nb::args& args,
                          const nb::kwargs& kwargs) { return self.p->call(self.h, args, kwargs); })
      .def_prop_ro("cache_size", &CompiledFunction::size, "How many traces it holds.");
}

}  // namespace plait::python
