#pragma once

#include "compiler/plan.h"

// A processor looks only so far ahead. In a long chain of elementary functions it finds too little that is independent,
// and waits. Cut into stages that each run over many vectors, the same work keeps it busy.

namespace plait::compiler {

struct Stages {
  /// In an order that passes few values between the stages.
  std::vector<Instruction> body;
  /// Of each stage but the first.
  Ints starts;
};

/// Whether it becomes many instructions that each wait for the one before.
bool is_long_chain(const Instruction& instruction);

/// Whether each stage that needs its result repeats it. A lookup would need its index too, and is passed on instead.
bool is_loaded_again(const Instruction& instruction);

/// Nothing if the body would gain nothing, or reads what it writes.
std::optional<Stages> cut_into_stages(const std::vector<Instruction>& body);

/// For each instruction, the index of the last that reads it, or 0.
Ints last_readers(const std::vector<Instruction>& body);

}  // namespace plait::compiler
