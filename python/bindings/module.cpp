#include <string_view>

#include <unistd.h>

#include "core/interrupt.h"
#include "core/origin.h"
#include "core/require.h"
#include "daemon_threads.h"
#include "frontend.h"
#include "plait/core/debug.h"
#include "plait/core/memory.h"
#include "plait/core/threads.h"
#include "plait/io/files.h"
#include "tensor/recording.h"

namespace plait::python {
namespace {

const char* class_name(const Error& error) {
  if (dynamic_cast<const ShapeError*>(&error)) return "ShapeError";
  if (dynamic_cast<const IndexError*>(&error)) return "IndexError";
  if (dynamic_cast<const TypeError*>(&error)) return "TypeError";
  if (dynamic_cast<const ValueError*>(&error)) return "ValueError";
  if (dynamic_cast<const ZeroDivisionError*>(&error)) return "ZeroDivisionError";
  if (dynamic_cast<const LinAlgError*>(&error)) return "LinAlgError";
  if (dynamic_cast<const FloatingPointError*>(&error)) return "FloatingPointError";
  if (dynamic_cast<const MemoryError*>(&error)) return "MemoryError";
  if (dynamic_cast<const LimitError*>(&error)) return "LimitError";
  if (dynamic_cast<const UnreadableError*>(&error)) return "UnreadableError";
  if (dynamic_cast<const TraceError*>(&error)) return "TraceError";
  if (dynamic_cast<const NotImplementedError*>(&error)) return "NotImplementedError";
  return "Error";
}

/// A message may quote a path or a file, in any encoding.
nb::object message_of(const Error& error) {
  const std::string_view message = error.what();
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is the next argument.
  return checked(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "backslashreplace"));
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const FileError& error) {
    // Python picks the subclass, such as FileNotFoundError, by the code.
    PyErr_SetObject(PyExc_OSError, nb::make_tuple(error.code.value(), message_of(error)).ptr());
  } catch (const Error& error) {
    PyErr_SetObject(nb::module_::import_("plait.errors").attr(class_name(error)).ptr(), message_of(error).ptr());
  }
}

/// A file's name need not be valid Unicode.
std::string escaped(nb::handle name) {
  return PyBytes_AS_STRING(checked(PyUnicode_AsEncodedString(name.ptr(), "utf-8", "backslashreplace")).ptr());
}

bool is_library_frame(PyFrameObject* frame) {
  const auto globals = nb::steal<nb::dict>(PyFrame_GetGlobals(frame));
  const nb::object name = globals.get("__name__", nb::none());
  if (!nb::isinstance<nb::str>(name)) return false;
  const std::string module = escaped(name);
  const std::string_view package = std::string_view(module).substr(0, module.find('.'));
  return package == "plait" || package == "torch";
}

/// The innermost line of Python outside plait and PyTorch.
std::string locate_user_code() {
  const WithGil gil;
  nb::object current = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (auto* const frame = reinterpret_cast<PyFrameObject*>(current.ptr())) {
    if (!is_library_frame(frame)) {
      return text("{}:{}", escaped(nb::getattr(current.attr("f_code"), "co_filename")), PyFrame_GetLineNumber(frame));
    }
    current = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
  }
  return {};
}

/// Python handles signals on its main thread alone, so no other waits for the GIL here.
void raise_pending_signal() {
  if (gettid() != getpid()) return;
  const WithGil gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace
}  // namespace plait::python

NB_MODULE(_core, module) {
  using namespace plait::python;

  // Classes and operators refer to each other, and live as long as the process.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  plait::set_source_locator(locate_user_code);
  plait::set_interrupt_check(raise_pending_signal);
  let_daemon_threads_sleep_at_exit();

  module.attr("__version__") = PLAIT_VERSION;
  module.def("set_num_threads", &plait::set_num_threads, nb::arg("count"),
             "Sets how many threads a computation may use. Results do not depend on it.");
  module.def("get_num_threads", &plait::get_num_threads,
             "How many threads a computation may use. Until it is set, one for each processor that the process may "
             "run on, or as many as OpenMP allows if that is fewer.");
  module.def("release_memory", &plait::release_memory,
             "Returns to the system the freed buffers that plait keeps for reuse.");
  module.def("is_debugging_nans", &plait::is_debugging_nans);
  module.def("set_debugging_nans", &plait::set_debugging_nans, nb::arg("enabled"));

  bind_tensor(module);
  bind_files(module);
  bind_symbolic(module);
  bind_operators(module);
  bind_trees(module);
  bind_transforms(module);
  bind_control_flow(module);
  bind_autograd(module);
  bind_watch(module);
  bind_compile(module);
  bind_onnx(module);
  bind_torch(module);
  bind_torch_captures(module);
  bind_torch_modes(module);
  bind_handover(module);
}
