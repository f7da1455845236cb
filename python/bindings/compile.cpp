#include <algorithm>
#include <array>

#include "callback.h"
#include "core/require.h"
#include "cpu/program.h"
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
    Objects leaves;
    outputs_.emplace(function(std::move(inputs)), Frontend(), leaves);
    outputs_->pin_sizes();
    outputs_->unbox_arrays();
    return Frontend().to_tensors(leaves);
  }

  std::optional<Tree> outputs_;  // Set while `compiled_` is being made.
  flat::Compiled compiled_;
};

/// What selects a trace, besides the types of the tensors.
struct Key {
  Tree structure;
  Ints circumstances;

  bool operator==(const Key&) const = default;
};

/// The vectors of one call. They are kept for the next, since allocating them would cost as much as a small kernel.
struct Buffers {
  Key key;
  Objects tensors;
  std::vector<Array> arrays;
  Ints fingerprint;
};

class Arguments : public Buffers {
 public:
  Arguments(const Frontend& frontend, nb::handle args, nb::handle kwargs) : Buffers(std::move(spare())) {
    key.structure.append(args, frontend, tensors);
    if (kwargs.is_valid()) key.structure.append(kwargs, frontend, tensors);
    key.circumstances.clear();
    frontend.add_circumstances(key.circumstances);
    arrays.resize(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) frontend.borrow_memory(tensors[i], arrays[i], key.circumstances);
  }
  ~Arguments() {
    key.structure.clear();
    tensors.clear();
    for (Array& array : arrays) array.data.reset();
    spare() = std::move(*this);
  }
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;

 private:
  /// The GIL guards it.
  static Buffers& spare() {
    static Buffers buffers;
    return buffers;
  }
};

/// The cache of traces behind `compile`. A call that finds its trace here runs no Python.
///
/// The Python subclass has `trace(args, kwargs, varying_sizes)`, which gives a program, a watch on the Python state
/// that it read, the front end's tensors that it captured, the positions of those that it writes to, and None or a
/// function to run it through; and `inline(args, kwargs)`, for calls under another transform.
class CompiledFunction {
 public:
  explicit CompiledFunction(const Frontend& frontend) : frontend_(frontend) {}

  /// `kwargs` may be null.
  nb::object call(nb::handle self, nb::handle args, nb::handle kwargs) {
    if (flat::in_transform()) return self.attr("inline")(args, kwargs.is_valid() ? kwargs : nb::dict());

    Arguments call(frontend_, args, kwargs);
    const std::shared_ptr<const Entry> entry = find_or_trace(self, call, args, kwargs);
    if (!entry->runner.is_none()) return entry->runner(call.tensors);

    std::vector<Array> results;
    {
      const nb::gil_scoped_release release;
      results = entry->program.compiled().run(call.arrays);
    }
    if (!entry->written.empty()) frontend_.note_writes(entry->written_among(call.tensors));
    call.tensors.clear();
    for (Array& result : results) call.tensors.push_back(frontend_.from_array(std::move(result)));
    return entry->program.outputs().fill(call.tensors);
  }

  std::string explain(nb::handle self, nb::handle args, nb::handle kwargs) {
    require<TraceError>(!flat::in_transform(), "explain: cannot be called on a compiled function inside a transform");
    Arguments call(frontend_, args, nb::len(kwargs) > 0 ? kwargs : nb::handle());
    return find_or_trace(self, call, args, kwargs)->program.compiled().explain(frontend_.to_tensors(call.tensors));
  }

  size_t size() const { return entries_.size(); }
  void clear() { std::exchange(entries_, {}); }

  void visit_references(const Visitor& visit) const {
    for (const std::shared_ptr<const Entry>& entry : entries_) {
      entry->key.structure.visit_references(visit);
      entry->program.outputs().visit_references(visit);
      entry->watch.visit_references(visit);
      std::ranges::for_each(entry->captured, visit);
      visit(entry->runner);
    }
  }

 private:
  struct Entry {
    Key key;
    Program program;
    Watch watch;
    Objects captured;
    Ints fingerprint;
    /// Positions among the arguments followed by `captured`.
    Ints written;
    nb::object runner;

    nb::tuple written_among(const Objects& arguments) const {
      nb::tuple_builder tensors(written.size());
      for (const size_t i : written) tensors.put(i < arguments.size() ? arguments[i] : captured[i - arguments.size()]);
      return tensors.commit();
    }
  };

  // Comparing constants can run Python, which lets other threads change the cache: hence indices, and copies.
  std::shared_ptr<const Entry> find(Arguments& call) {
    int variants = 0;
    for (size_t i = 0; i < entries_.size(); ++i) {
      std::shared_ptr<const Entry> entry = entries_[i];
      const flat::Compiled& compiled = entry->program.compiled();
      if (!compiled.accepts_arrays(call.arrays) || entry->key != call.key) continue;
      if (compiled.reads_offsets() && !compiled.accepts(frontend_.to_tensors(call.tensors))) continue;
      call.fingerprint.clear();
      frontend_.add_fingerprint(entry->captured, call.fingerprint);
      if (call.fingerprint == entry->fingerprint && entry->watch.holds()) {
        if (i > 0 && std::erase(entries_, entry)) entries_.insert(entries_.begin(), entry);
        return entry;
      }
      if (++variants >= kVariantCapacity) i -= std::erase(entries_, entry);
    }
    return nullptr;
  }

  std::shared_ptr<const Entry> find_or_trace(nb::handle self, Arguments& call, nb::handle args, nb::handle kwargs) {
    if (std::shared_ptr<const Entry> entry = find(call)) return entry;
    const std::vector<flat::Compiled> earlier = traces_for(call.key);
    const flat::DynamicShapes varying = flat::Compiled::varying_sizes(earlier, frontend_.to_tensors(call.tensors));
    const std::shared_ptr<const Entry> entry =
        insert(call.key, self.attr("trace")(args, kwargs.is_valid() ? kwargs : nb::dict(), varying));
    if (!earlier.empty()) {
      const nb::gil_scoped_release release;
      entry->program.compiled().anticipate(earlier.front());
    }
    return entry;
  }

  std::vector<flat::Compiled> traces_for(const Key& key) const {
    std::vector<flat::Compiled> traces;
    for (const std::shared_ptr<const Entry>& entry : std::vector(entries_)) {
      if (entry->key == key) traces.push_back(entry->program.compiled());
    }
    return traces;
  }

  std::shared_ptr<const Entry> insert(Key key, nb::handle traced) {
    auto [program, watch, captured, written, runner] =
        nb::cast<std::tuple<Program, Watch, Objects, Ints, nb::object>>(traced);
    Ints fingerprint;
    frontend_.add_fingerprint(captured, fingerprint);
    auto entry =
        std::make_shared<const Entry>(Entry{std::move(key), std::move(program), std::move(watch), std::move(captured),
                                            std::move(fingerprint), std::move(written), std::move(runner)});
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

/// The type's call slot, which saves the lookup of `__call__` and the repacking of its arguments.
PyObject* call_slot(PyObject* self, PyObject* args, PyObject* kwargs) noexcept {
  try {
    require<TypeError>(nb::inst_ready(self), "compile: this function has not been initialised");
    return nb::inst_ptr<CompiledFunction>(self)->call(self, args, kwargs).release().ptr();
  } catch (...) {
    // Only a bound function can have nanobind translate an exception.
    return PyObject_CallNoArgs(nb::cpp_function([] { throw; }).ptr());
  }
}

// A model that holds a compiled function, which watches that model, is a cycle.
int traverse_slot(PyObject* self, visitproc visit, void* context) noexcept {
  int status = visit(reinterpret_cast<PyObject*>(Py_TYPE(self)), context);
  if (!nb::inst_ready(self)) return status;
  nb::inst_ptr<CompiledFunction>(self)->visit_references([&](nb::handle held) {
    if (status == 0 && held.is_valid()) status = visit(held.ptr(), context);
  });
  return status;
}

int clear_slot(PyObject* self) noexcept {
  if (nb::inst_ready(self)) nb::inst_ptr<CompiledFunction>(self)->clear();
  return 0;
}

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

  static const std::array<PyType_Slot, 4> slots{{{Py_tp_call, reinterpret_cast<void*>(&call_slot)},
                                                 {Py_tp_traverse, reinterpret_cast<void*>(&traverse_slot)},
                                                 {Py_tp_clear, reinterpret_cast<void*>(&clear_slot)},
                                                 {}}};
  nb::class_<CompiledFunction>(module, "CompiledFunction", nb::type_slots(slots.data()))
      .def(nb::init<const Frontend&>(), nb::keep_alive<1, 2>())
      .def(
          "explain",
          [](nb::handle self, const nb::tuple& args, const nb::dict& kwargs) {
            return nb::cast<CompiledFunction&>(self).explain(self, args, kwargs);
          },
          "The guards and the plan of the trace that a call with these arguments would run.")
      .def_prop_ro("cache_size", &CompiledFunction::size, "How many traces it holds.");
  module.def(
      "count_plans", [] { return cpu::statistics().fused_plans; }, "How many fused plans this process has made.");
}

}  // namespace plait::python
