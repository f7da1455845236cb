// Binds a call's arguments to an overload.

#include "ops/registry.h"

#include <algorithm>

#include "ops/converters.h"
#include "ops/support.h"

namespace plait::registry {
namespace {

/// What the user would call an argument's type.
std::string kind_of(const Argument& argument) {
  if (argument.is<std::monostate>()) return "None";
  if (argument.is<Tensor>()) return text("a {} tensor", argument.as<Tensor>().dtype());
  if (argument.is<Scalar>()) return to_string(argument.as<Scalar>());
  if (argument.is<Size>()) return to_string(argument.as<Size>());
  if (argument.is<DType>()) return text("the dtype {}", argument.as<DType>());
  if (argument.is<std::string>()) return text("'{}'", argument.as<std::string>());
  if (argument.is<Slice>()) return "a slice";
  if (argument.is<Ellipsis>()) return "...";
  constexpr size_t kShown = 6;
  const Argument::List& items = argument.as<Argument::List>();
  std::string listed;
  for (size_t i = 0; i < std::min(items.size(), kShown); ++i) listed += (i == 0 ? "" : ", ") + kind_of(items[i]);
  return text("[{}{}]", listed, items.size() > kShown ? ", ..." : "");
}

bool names(std::string_view keyword, std::string_view parameter) {
  return keyword == parameter || (keyword == "axis" && parameter == "dim") ||
         (keyword == "keepdims" && parameter == "keepdim");
}

/// One call's arguments, on their way to the overload that takes them.
class Binder {
 public:
  Binder(Argument::List positional, std::vector<Keyword> keywords)
      : positional_(std::move(positional)), keywords_(std::move(keywords)) {}

  /// Whether `overload` takes the arguments. If not, `why` gets the reason unless it is null.
  bool fits(const Overload& overload, std::string* why = nullptr) {
    auto refuse = [&](std::string_view pattern, const auto&... details) {
      if (why) *why = text(pattern, details...);
      return false;
    };
    size_t next = 0;
    size_t named = 0;
    for (const Parameter& parameter : overload.parameters) {
      const Argument* argument = keyword_for(parameter);
      Argument collected;
      if (!parameter.keyword_only && next < positional_.size()) {
        if (argument) return refuse("got two values for {}", parameter.name);
        if (is_spread(parameter, next)) {
          collected.value = Argument::List(positional_.begin() + std::ptrdiff_t(next), positional_.end());
          argument = &collected;
          next = positional_.size();
        } else {
          argument = &positional_[next++];
        }
      } else if (argument) {
        ++named;
      } else if (!parameter.default_value) {
        return refuse("the argument {} is missing", parameter.name);
      }
      if (argument && !parameter.accepts(*argument)) {
        return why &&
               refuse("expected {} to be {}, but got {}", parameter.name, parameter.annotation, kind_of(*argument));
      }
    }
    if (next < positional_.size()) {
      return refuse("expected at most {} positional arguments, but got {}", next, positional_.size());
    }
    return named == keywords_.size() || refuse("got the unexpected keyword {}", stray_keyword(overload));
  }

  /// One argument for each parameter of an overload that fits.
  Argument::List bind(const Overload& overload) && {
    positional_.reserve(overload.parameters.size());
    for (size_t i = 0; i < overload.parameters.size(); ++i) {
      const Parameter& parameter = overload.parameters[i];
      if (i == positional_.size()) {
        const Argument* given = keyword_for(parameter);
        positional_.push_back(given ? *given : *parameter.default_value);
      } else if (is_spread(parameter, i)) {
        Argument::List rest(positional_.begin() + std::ptrdiff_t(i), positional_.end());
        positional_.resize(i + 1);
        positional_[i].value = std::move(rest);
      }
    }
    return std::move(positional_);
  }

 private:
  /// Whether the positional arguments from `first` on are the items of a variadic list.
  bool is_spread(const Parameter& parameter, size_t first) const {
    return parameter.variadic && (first + 1 < positional_.size() || !positional_[first].is<Argument::List>());
  }

  const Argument* keyword_for(const Parameter& parameter) const {
    for (const Keyword& keyword : keywords_) {
      if (names(keyword.name, parameter.name)) return &keyword.value;
    }
    return nullptr;
  }

  /// The first keyword that no parameter takes, of which there is one.
  std::string_view stray_keyword(const Overload& overload) const {
    return std::ranges::find_if(keywords_,
                                [&](const Keyword& keyword) {
                                  return std::ranges::none_of(overload.parameters, [&](const Parameter& each) {
                                    return keyword_for(each) == &keyword.value;
                                  });
                                })
        ->name;
  }

  Argument::List positional_;
  std::vector<Keyword> keywords_;
};

Argument take_out(std::vector<Keyword>& keywords) {
  const auto found = std::ranges::find(keywords, std::string_view("out"), &Keyword::name);
  if (found == keywords.end()) return {};
  Argument out = std::move(found->value);
  keywords.erase(found);
  return out;
}

Tensors write_out(const Argument& out, const Argument& result) {
  const std::span<const Argument> targets = items_of(out);
  const std::span<const Argument> sources = items_of(result);
  require<TypeError>(targets.size() == sources.size(), "expected {} tensors for out, but got {}", sources.size(),
                     targets.size());
  Tensors written;
  for (size_t i = 0; i < targets.size(); ++i) {
    require<TypeError>(targets[i].is<Tensor>() && sources[i].is<Tensor>(), "cannot write {} into {}",
                       kind_of(sources[i]), kind_of(targets[i]));
    written.push_back(write_result(targets[i].as<Tensor>(), sources[i].as<Tensor>()));
  }
  return written;
}

}  // namespace

Argument Operator::call(Argument::List positional, std::vector<Keyword> keywords) const {
  const ErrorContext context(name);
  const Argument out = take_out(keywords);
  Binder binder(std::move(positional), std::move(keywords));
  const auto chosen = std::ranges::find_if(overloads, [&](const Overload& overload) { return binder.fits(overload); });
  if (chosen == overloads.end()) {
    std::string reasons = overloads.size() > 1 ? "no overload takes these arguments" : "";
    for (const Overload& overload : overloads) {
      std::string why;
      binder.fits(overload, &why);
      reasons += text("{}{} in {}", overloads.size() > 1 ? "\n  " : "", why, overload.signature);
    }
    fail<TypeError>("{}", reasons);
  }

  const Argument::List arguments = std::move(binder).bind(*chosen);
  if (out.is<std::monostate>()) return chosen->invoke(arguments);
  const auto compute = [&] { return write_out(out, chosen->invoke(arguments)); };
  // Recording the write too lets a large result be computed where it belongs. For a small one that costs more than a
  // copy.
  constexpr int64_t kFewElements = 4096;
  if (out.is<Tensor>() && !is_recording() && provably_less(out.as<Tensor>().numel(), kFewElements)) {
    compute();
  } else {
    operation(name, compute);
  }
  return out;
}

}  // namespace plait::registry
