#include "cpu/codegen/ssa.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include "core/pool.h"

namespace plait::cpu {

struct Emitter::Builder : llvm::IRBuilder<> {
  using llvm::IRBuilder<>::IRBuilder;

  llvm::Function* function = nullptr;

  llvm::Type* type(DType dtype, int64_t width) {
    llvm::Type* element = dtype == float32   ? getFloatTy()
                          : dtype == float64 ? getDoubleTy()
                                             : getIntNTy(dtype == bool_ ? 1 : 8 * itemsize(dtype));
    return width == 1 ? element : llvm::FixedVectorType::get(element, width);
  }
  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(getContext(), "", function); }
  llvm::PHINode* phi(llvm::Value* value, llvm::BasicBlock* from) {
    llvm::PHINode* node = CreatePHI(value->getType(), 2);
    node->addIncoming(value, from);
    return node;
  }
};

namespace {

using Opcode = llvm::Instruction::BinaryOps;
using Predicate = llvm::CmpInst::Predicate;

Emitter::Builder& builder_of(Reg x) { return x.emitter->builder(); }
Reg like(Reg model, llvm::Value* value) { return {model.emitter, value, model.dtype, model.width}; }
Reg like(Reg model, llvm::Value* value, DType dtype) { return {model.emitter, value, dtype, model.width}; }
bool is_unsigned(DType dtype) { return dtype == bool_ || dtype == uint8; }

/// Both as registers of one width, at least `width`.
std::pair<Reg, Reg> unify(const Input& a, const Input& b, int64_t width = 1) {
  const Reg model = a.reg ? a.reg : b.reg;
  width = std::max({width, a.reg.width, b.reg.width});
  auto widened = [&](const Input& x) {
    return splat(x.reg ? x.reg : model.emitter->constant(x.number, model.dtype), width);
  };
  return {widened(a), widened(b)};
}

Reg binary(const Input& a, const Input& b, Opcode on_signed, Opcode on_unsigned, Opcode on_floating) {
  const auto [x, y] = unify(a, b);
  const Opcode opcode = is_floating(x.dtype) ? on_floating : is_unsigned(x.dtype) ? on_unsigned : on_signed;
  return like(x, builder_of(x).CreateBinOp(opcode, x.value, y.value));
}

Reg bitwise(const Input& a, const Input& b, Opcode opcode) { return binary(a, b, opcode, opcode, opcode); }

Reg compare(const Input& a, const Input& b, Predicate on_signed, Predicate on_unsigned, Predicate on_floating) {
  const auto [x, y] = unify(a, b);
  const Predicate predicate = is_floating(x.dtype) ? on_floating : is_unsigned(x.dtype) ? on_unsigned : on_signed;
  return like(x, builder_of(x).CreateCmp(predicate, x.value, y.value), bool_);
}

Reg intrinsic(llvm::Intrinsic::ID id, Reg x) { return like(x, builder_of(x).CreateUnaryIntrinsic(id, x.value)); }

llvm::Value* pointer(Reg address) {
  return builder_of(address).CreateIntToPtr(address.value, builder_of(address).getPtrTy());
}

}  // namespace

Emitter::Emitter(llvm::Module& module, const std::string& name)
    : builder_(std::make_unique<Builder>(module.getContext())) {
  auto* signature = llvm::FunctionType::get(builder_->getVoidTy(), {builder_->getInt64Ty()}, false);
  builder_->function = llvm::Function::Create(signature, llvm::Function::ExternalLinkage, name, module);
  builder_->function->setDoesNotThrow();
  // Otherwise LLVM halves 512-bit vectors on processors that it believes to slow down for them.
  builder_->function->addFnAttr("prefer-vector-width", "512");
  builder_->SetInsertPoint(builder_->new_block());
  llvm::FastMathFlags flags;
  flags.setAllowContract();
  builder_->setFastMathFlags(flags);
}

Emitter::~Emitter() { builder_->CreateRetVoid(); }

Reg Emitter::word(int64_t index) { return load(Reg{this, builder_->function->getArg(0)} + 8 * index, int64); }

Reg Emitter::constant(Scalar number, DType dtype) {
  llvm::Type* type = builder_->type(dtype, 1);
  if (is_floating(dtype)) return {this, llvm::ConstantFP::get(type, number.rounded_to(dtype).to_double()), dtype};
  return {this, llvm::ConstantInt::get(type, number.rounded_to(dtype).to_int(), !is_unsigned(dtype)), dtype};
}

Reg Emitter::lane_numbers(DType dtype, int64_t width) {
  Regs numbers;
  for (int64_t i = 0; i < width; ++i) numbers.push_back(constant(i, dtype));
  return concatenate(numbers);
}

Reg Emitter::stack(int64_t bytes) {
  llvm::BasicBlock& entry = builder_->function->getEntryBlock();
  llvm::AllocaInst* slot = llvm::IRBuilder<>(&entry, entry.begin())
                               .CreateAlloca(builder_->getInt64Ty(), builder_->getInt64((bytes + 7) / 8));
  slot->setAlignment(llvm::Align(kBufferAlignment));
  return {this, builder_->CreatePtrToInt(slot, builder_->getInt64Ty())};
}

Regs Emitter::loop(Reg end, int64_t step, const Regs& carried, const Body& body) {
  llvm::BasicBlock* before = builder_->GetInsertBlock();
  llvm::BasicBlock* head = builder_->new_block();
  builder_->CreateBr(head);
  builder_->SetInsertPoint(head);
  Regs inside;
  for (Reg initial : carried) inside.push_back(like(initial, builder_->phi(initial.value, before)));
  llvm::PHINode* index = builder_->phi(builder_->getInt64(0), before);

  Regs after = body({this, index}, inside);
  for (size_t i = 0; i < after.size(); ++i) {
    after[i] = splat(after[i], inside[i].width);
    llvm::cast<llvm::PHINode>(inside[i].value)->addIncoming(after[i].value, builder_->GetInsertBlock());
  }
  llvm::Value* next = builder_->CreateNSWAdd(index, builder_->getInt64(step));
  index->addIncoming(next, builder_->GetInsertBlock());
  llvm::BasicBlock* exit = builder_->new_block();
  builder_->CreateCondBr(builder_->CreateICmpSLT(next, end.value), head, exit);
  builder_->SetInsertPoint(exit);
  return after;
}

void Emitter::loop_while(const std::function<Reg(Reg runs)>& condition, const std::function<void()>& body) {
  llvm::BasicBlock* before = builder_->GetInsertBlock();
  llvm::BasicBlock* head = builder_->new_block();
  builder_->CreateBr(head);
  builder_->SetInsertPoint(head);
  llvm::PHINode* runs = builder_->phi(builder_->getInt64(0), before);
  const Reg holds = condition({this, runs});
  llvm::BasicBlock* inside = builder_->new_block();
  llvm::BasicBlock* exit = builder_->new_block();
  builder_->CreateCondBr(holds.value, inside, exit);
  builder_->SetInsertPoint(inside);
  body();
  runs->addIncoming(builder_->CreateAdd(runs, builder_->getInt64(1)), builder_->GetInsertBlock());
  builder_->CreateBr(head);
  builder_->SetInsertPoint(exit);
}

Regs Emitter::branch(Reg condition, const std::function<Regs()>& then, const std::function<Regs()>& otherwise,
                     Likelihood likelihood) {
  llvm::BasicBlock* taken = builder_->new_block();
  llvm::BasicBlock* passed = builder_->new_block();
  llvm::BasicBlock* merged = builder_->new_block();
  llvm::MDBuilder metadata(builder_->getContext());
  builder_->CreateCondBr(condition.value, taken, passed,
                         likelihood == Likelihood::rare ? metadata.createUnlikelyBranchWeights() : nullptr);
  auto emit_side = [&](llvm::BasicBlock*& block, const std::function<Regs()>& side) {
    builder_->SetInsertPoint(block);
    Regs values = side();
    block = builder_->GetInsertBlock();
    builder_->CreateBr(merged);
    return values;
  };
  Regs results = emit_side(taken, then);
  const Regs alternatives = emit_side(passed, otherwise);
  builder_->SetInsertPoint(merged);
  for (size_t i = 0; i < results.size(); ++i) {
    llvm::PHINode* phi = builder_->phi(results[i].value, taken);
    phi->addIncoming(alternatives[i].value, passed);
    results[i].value = phi;
  }
  return results;
}

void Emitter::fence() { builder_->CreateFence(llvm::AtomicOrdering::SequentiallyConsistent); }

Reg Emitter::call(const std::string& symbol, const Regs& arguments) {
  std::vector<llvm::Type*> types;
  for (Reg argument : arguments) types.push_back(argument.value->getType());
  llvm::FunctionType* signature = llvm::FunctionType::get(types[0], types, false);
  if (const llvm::Intrinsic::ID id = llvm::Function::lookupIntrinsicID(symbol))
    signature = llvm::Intrinsic::getType(builder_->getContext(), id);
  std::vector<llvm::Value*> values;
  for (Reg argument : arguments)
    values.push_back(builder_->CreateBitCast(argument.value, signature->getParamType(values.size())));
  llvm::Module& module = *builder_->function->getParent();
  return like(arguments[0], builder_->CreateCall(module.getOrInsertFunction(symbol, signature), values));
}

Reg load(Reg address, DType dtype, int64_t width, Reg mask) {
  Emitter::Builder& builder = builder_of(address);
  llvm::Type* type = builder.type(dtype, width);
  if (!mask) return {address.emitter, builder.CreateAlignedLoad(type, pointer(address), llvm::Align(1)), dtype, width};
  llvm::Value* zeros = llvm::Constant::getNullValue(type);
  return like(mask, builder.CreateMaskedLoad(type, pointer(address), llvm::Align(1), mask.value, zeros), dtype);
}

void store(Reg address, Reg value, Reg mask) {
  if (mask) {
    builder_of(address).CreateMaskedStore(value.value, pointer(address), llvm::Align(1), mask.value);
  } else {
    builder_of(address).CreateAlignedStore(value.value, pointer(address), llvm::Align(1));
  }
}

void stream(Reg address, Reg value) {
  Emitter::Builder& builder = builder_of(address);
  llvm::MDNode* const yes = llvm::MDNode::get(builder.getContext(), llvm::ConstantAsMetadata::get(builder.getInt32(1)));
  builder.CreateAlignedStore(value.value, pointer(address), llvm::Align(kBufferAlignment))
      ->setMetadata(llvm::LLVMContext::MD_nontemporal, yes);
}

Reg entry(Reg table, Reg index) { return load(table + index * sizeof(int64_t), int64); }

void prefetch(Reg address, bool for_writing) {
  Emitter::Builder& builder = builder_of(address);

  llvm::Value* const into_every_cache = builder.getInt32(3);
  llvm::Value* const as_data = builder.getInt32(1);
  builder.CreateIntrinsic(llvm::Intrinsic::prefetch, {builder.getPtrTy()},
                          {pointer(address), builder.getInt32(for_writing ? 1 : 0), into_every_cache, as_data});
}

Reg operator-(Reg x) { return is_floating(x.dtype) ? like(x, builder_of(x).CreateFNeg(x.value)) : 0 - x; }
Reg operator+(Input a, Input b) { return binary(a, b, Opcode::Add, Opcode::Add, Opcode::FAdd); }
Reg operator-(Input a, Input b) { return binary(a, b, Opcode::Sub, Opcode::Sub, Opcode::FSub); }
Reg operator*(Input a, Input b) { return binary(a, b, Opcode::Mul, Opcode::Mul, Opcode::FMul); }
Reg operator/(Input a, Input b) { return binary(a, b, Opcode::SDiv, Opcode::UDiv, Opcode::FDiv); }
Reg operator%(Input a, Input b) { return binary(a, b, Opcode::SRem, Opcode::URem, Opcode::FRem); }
Reg multiply_add(Reg a, Input b, Input c) {
  const auto [x, y] = unify(a, b, c.reg.width);
  const Reg z = unify(x, c).second;
  return like(
      x, builder_of(x).CreateIntrinsic(llvm::Intrinsic::fmuladd, {x.value->getType()}, {x.value, y.value, z.value}));
}

Reg operator~(Reg x) { return like(x, builder_of(x).CreateNot(x.value)); }
Reg operator&(Input a, Input b) { return bitwise(a, b, Opcode::And); }
Reg operator|(Input a, Input b) { return bitwise(a, b, Opcode::Or); }
Reg operator^(Input a, Input b) { return bitwise(a, b, Opcode::Xor); }
Reg operator<<(Input x, Input count) { return bitwise(x, count, Opcode::Shl); }
Reg operator>>(Input x, Input count) { return binary(x, count, Opcode::AShr, Opcode::LShr, Opcode::AShr); }
Reg shift_right_logical(Input x, Input count) { return bitwise(x, count, Opcode::LShr); }

Reg equal(Input a, Input b) { return compare(a, b, Predicate::ICMP_EQ, Predicate::ICMP_EQ, Predicate::FCMP_OEQ); }
Reg operator<(Input a, Input b) { return compare(a, b, Predicate::ICMP_SLT, Predicate::ICMP_ULT, Predicate::FCMP_OLT); }
Reg operator<=(Input a, Input b) {
  return compare(a, b, Predicate::ICMP_SLE, Predicate::ICMP_ULE, Predicate::FCMP_OLE);
}
Reg is_nan(Reg x) { return compare(x, x, Predicate::ICMP_NE, Predicate::ICMP_NE, Predicate::FCMP_UNO); }

Reg any(Reg condition) {
  return condition.width == 1 ? condition
                              : Reg{condition.emitter, builder_of(condition).CreateOrReduce(condition.value), bool_};
}

Reg select(Reg condition, Input a, Input b) {
  const auto [x, y] = unify(a, b, condition.width);
  llvm::Value* chosen = builder_of(x).CreateSelect(splat(condition, x.width).value, x.value, y.value);
  // Otherwise LLVM may branch on the data.
  if (auto* instruction = llvm::dyn_cast<llvm::SelectInst>(chosen); instruction != nullptr && x.width == 1)
    instruction->setMetadata(llvm::LLVMContext::MD_unpredictable,
                             llvm::MDBuilder(chosen->getContext()).createUnpredictable());
  return like(x, chosen);
}

Reg abs(Reg x) { return is_floating(x.dtype) ? intrinsic(llvm::Intrinsic::fabs, x) : select(x < 0, -x, x); }
Reg sqrt(Reg x) { return intrinsic(llvm::Intrinsic::sqrt, x); }
Reg floor(Reg x) { return intrinsic(llvm::Intrinsic::floor, x); }
Reg round_to_even(Reg x) { return intrinsic(llvm::Intrinsic::nearbyint, x); }

Reg copysign(Input magnitude, Input sign) {
  const auto [x, y] = unify(magnitude, sign);
  return like(x, builder_of(x).CreateCopySign(x.value, y.value));
}

Reg cast(Reg x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (dtype == bool_) return ~equal(x, 0);
  Emitter::Builder& builder = builder_of(x);
  llvm::Type* type = builder.type(dtype, x.width);
  const auto opcode = llvm::CastInst::getCastOpcode(x.value, !is_unsigned(x.dtype), type, !is_unsigned(dtype));
  const Reg converted = like(x, builder.CreateCast(opcode, x.value, type), dtype);
  if (!is_floating(x.dtype) || is_floating(dtype)) return converted;
  // LLVM's saturating conversion would go lane by lane.
  const int64_t most = std::numeric_limits<int64_t>::max() >> (64 - 8 * itemsize(dtype) - (is_unsigned(dtype) ? 1 : 0));
  const int64_t least = is_unsigned(dtype) ? 0 : -most - 1;
  const Reg below = select(is_nan(x), 0, x.emitter->constant(least, dtype));
  return select(x >= static_cast<double>(most) + 1, most, select(x > static_cast<double>(least), converted, below));
}

Reg bitcast(Reg x, DType dtype) {
  return like(x, builder_of(x).CreateBitCast(x.value, builder_of(x).type(dtype, x.width)), dtype);
}

Reg from_float16_bits(Reg bits) {
  Emitter::Builder& builder = builder_of(bits);
  llvm::Value* half = builder.CreateBitCast(bits.value, bits.value->getType()->getWithNewType(builder.getHalfTy()));
  return like(bits, builder.CreateFPExt(half, builder.type(float32, bits.width)), float32);
}

Reg to_float16_bits(Reg x) {
  Emitter::Builder& builder = builder_of(x);
  llvm::Value* half = builder.CreateFPTrunc(x.value, x.value->getType()->getWithNewType(builder.getHalfTy()));
  return like(x, builder.CreateBitCast(half, builder.type(int16, x.width)), int16);
}

Reg splat(Reg x, int64_t width) {
  return x.width == width ? x : Reg{x.emitter, builder_of(x).CreateVectorSplat(width, x.value), x.dtype, width};
}

Reg lane(Reg x, int64_t index) {
  return x.width == 1 ? x : Reg{x.emitter, builder_of(x).CreateExtractElement(x.value, index), x.dtype};
}

Reg shuffle(Reg x, const Ints& indices) {
  if (indices.size() == 1) return lane(x, indices[0]);
  if (x.width == 1) return splat(x, std::ssize(indices));
  const std::vector<int> mask(indices.begin(), indices.end());
  return {x.emitter, builder_of(x).CreateShuffleVector(x.value, mask), x.dtype, std::ssize(indices)};
}

Reg concatenate(const Regs& parts) {
  if (parts.size() == 1) return parts[0];
  Emitter::Builder& builder = builder_of(parts[0]);
  Reg whole = parts[0];
  whole.width *= std::ssize(parts);
  if (parts[0].width > 1) {
    std::vector<llvm::Value*> vectors;
    for (Reg part : parts) vectors.push_back(part.value);
    return like(whole, llvm::concatenateVectors(builder, vectors));
  }
  llvm::Value* vector = llvm::Constant::getNullValue(builder.type(whole.dtype, whole.width));
  for (size_t i = 0; i < parts.size(); ++i) vector = builder.CreateInsertElement(vector, parts[i].value, i);
  return like(whole, vector);
}

}  // namespace plait::cpu
