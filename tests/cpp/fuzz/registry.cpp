// Whatever its arguments, an operator gives a result or a typed error: it never crashes, hangs or takes all memory.
//
// A call that ends in a new way is kept and mutated, which leads past one check after another. The seeds are fixed.
// PLAIT_FUZZ_CALLS sets the calls for each operator, PLAIT_FUZZ_SEED the seed, and PLAIT_FUZZ_ONLY names one operator.

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <set>
#include <typeinfo>

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fuzz/arguments.h"
#include "ops/converters.h"
#include "plait/func/flat.h"
#include "tensor/operation.h"

namespace plait::fuzz {
namespace {

using registry::Argument;
using registry::Operator;
using registry::Overload;

constexpr int kProcessorSecondsPerCall = 5;
/// A valid call on more elements than this is recorded, but not run.
constexpr double kMostElements = 1 << 16;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr rlim_t kAddressSpace = RLIM_INFINITY;  // A sanitizer reserves terabytes.
#else
constexpr rlim_t kAddressSpace = rlim_t{3} << 30;
#endif

int64_t setting(const char* name, int64_t fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoll(value) : fallback;
}

/// What a worker process leaves for its parent to read, should it die.
struct Progress {
  size_t next_operator = 0;
  std::array<char, 2000> call{};

  void note(std::string_view description) { call[description.copy(call.data(), call.size() - 1)] = '\0'; }
};

Argument invoke(const Operator& definition, const Overload& overload, const Call& call) {
  Argument::List positional;
  std::vector<registry::Keyword> keywords;
  for (size_t i = 0; i < call.size(); ++i) {
    if (overload.parameters[i].keyword_only) {
      keywords.push_back({overload.parameters[i].name, call[i]});
    } else {
      positional.push_back(call[i]);
    }
  }
  return definition.call(std::move(positional), std::move(keywords));
}

bool is_small(const ir::Node* node) {
  return std::ranges::all_of(node->types(), [](const ir::Type& type) {
    double count = 1;
    for (const Size& extent : type.shape) count *= static_cast<double>(extent.value());
    return count <= kMostElements;
  });
}

/// Records the call without running it. Gives whether that would be quick.
bool is_quick(const std::function<Argument()>& call) {
  bool quick = false;
  const auto record = [&](const Tensors&) {
    const Argument result = call();
    ir::Values values;
    for (const Argument& item : registry::items_of(result)) {
      if (item.is<Tensor>()) values.push_back(value_of(item.as<Tensor>()));
    }
    quick = std::ranges::all_of(ir::nodes_behind(values), is_small);
    return Tensors{};
  };
  flat::trace(record, {});
  return quick;
}

/// How a call ends: empty if it is valid, else its error without the numbers. An untyped error is let through.
std::string outcome_of(const std::function<Argument()>& call, bool run) {
  try {
    if (is_quick(call) && run) call();
    return {};
  } catch (const Error& error) {
    if (typeid(error) == typeid(Error)) throw;
    std::string words = error.what();
    std::erase_if(words, [](unsigned char c) { return std::isalpha(c) == 0; });
    return words.substr(0, 48);
  }
}

void fuzz(const Operator& definition, Progress& progress) {
  Generator generator(std::hash<std::string>()(definition.name) + setting("PLAIT_FUZZ_SEED", 0));
  const int64_t calls = setting("PLAIT_FUZZ_CALLS", 100);
  for (const Overload& overload : definition.overloads) {
    std::vector<Call> valid;
    std::vector<Call> invalid;
    std::set<std::string> outcomes;
    for (int64_t i = 0; i < calls / std::ssize(definition.overloads); ++i) {
      const std::vector<Call>& kept = valid.empty() || generator.one_in(4) ? invalid : valid;
      const Call call = kept.empty() || generator.one_in(valid.empty() ? 2 : 10)
                            ? generator.fresh(overload)
                            : generator.mutated(kept[generator.below(kept.size())], overload);
      progress.note(definition.name + describe({call}));
      const itimerval limit{.it_value = {.tv_sec = kProcessorSecondsPerCall}};
      setitimer(ITIMER_PROF, &limit, nullptr);
      // Running costs a hundred times what recording does.
      const bool run = generator.one_in(40);
      const std::string outcome = outcome_of([&] { return invoke(definition, overload, call); }, run);
      if (outcome.empty()) {
        valid.push_back(call);
      } else if (outcomes.insert(outcome).second) {
        invalid.push_back(call);
      }
    }
  }
}

[[noreturn]] void work(const std::vector<const Operator*>& operators, Progress& progress) {
  const rlimit cap{kAddressSpace, kAddressSpace};
  setrlimit(RLIMIT_AS, &cap);
  try {
    while (progress.next_operator < operators.size()) fuzz(*operators[progress.next_operator++], progress);
  } catch (const std::exception& error) {
    progress.note(text("{} throws {}: {}", progress.call.data(), typeid(error).name(), error.what()));
    std::_Exit(1);
  }
  std::_Exit(0);
}

TEST(Registry, NoArgumentsCrashOrHangAnOperator) {
  const char* only = std::getenv("PLAIT_FUZZ_ONLY");
  const std::vector<const Operator*> operators = only != nullptr ? std::vector{registry::find(only)} : registry::all();
  ASSERT_NE(operators[0], nullptr);
  void* shared = mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(shared, MAP_FAILED);
  Progress& progress = *new (shared) Progress;

  while (progress.next_operator < operators.size()) {
    const pid_t worker = fork();
    ASSERT_GE(worker, 0);
    if (worker == 0) work(operators, progress);
    int status = 0;
    ASSERT_EQ(waitpid(worker, &status, 0), worker);
    if (status == 0) continue;
    ADD_FAILURE() << progress.call.data() << (WIFSIGNALED(status) ? text(": {}", strsignal(WTERMSIG(status))) : "");
  }
  munmap(shared, sizeof(Progress));
}

}  // namespace
}  // namespace plait::fuzz
