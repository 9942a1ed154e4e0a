// Which candidate a schedule gets when it has a choice.
#pragma once

#include <llvm/ADT/SmallVector.h>
#include <mlir/IR/BuiltinAttributes.h>

#include <map>

namespace tenon::backend {

/// On a module: for the key of a schedule, a dictionary of the choices that tuning made.
constexpr llvm::StringLiteral kTuningAttr = "tenon.tuning";
/// On a module: `tenon-tile` is to add the programs that `tenon tune` times.
constexpr llvm::StringLiteral kCandidatesAttr = "tenon.candidates";

/// The choices of one fused op's schedule.
class Choices {
public:
  using Values = std::map<std::string, int64_t>;

  Choices() = default;
  /// `tuned` may be null.
  explicit Choices(mlir::DictionaryAttr tuned);

  /// The value asked for under this name if it is a candidate, and otherwise the first candidate.
  int64_t choose(llvm::StringRef name, llvm::ArrayRef<int64_t> candidates);

  /// What differs from the cost model's choices.
  mlir::DictionaryAttr describe(mlir::MLIRContext *context) const;

  /// Each differs from these in one choice.
  std::vector<Choices> alternatives() const;

private:
  Values asked, taken;
  llvm::SmallVector<std::pair<std::string, int64_t>> passedOver;
};

} // namespace tenon::backend
