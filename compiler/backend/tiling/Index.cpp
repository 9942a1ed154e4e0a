#include "compiler/backend/tiling/Index.h"

#include <mlir/IR/Matchers.h>

#include <numeric>

namespace tenon::backend {

/// A value, or the quotient or remainder of an index. It lies in [0, largest].
struct Index::Atom {
  enum Kind : uint8_t { Leaf, Quotient, Remainder } kind;
  int64_t largest;
  Val value;
  Index dividend;
  int64_t divisor = 0;

  bool dividesLike(const Atom &other) const {
    return divisor == other.divisor && dividend.constant == other.dividend.constant &&
           dividend.runsBeside(other.dividend);
  }

  bool equals(const Atom &other) const {
    return this == &other ||
           (kind == other.kind && Value(value) == Value(other.value) && dividesLike(other));
  }
};

Index::Index(Atom atom) {
  if (atom.largest > 0)
    terms.push_back({std::make_shared<const Atom>(std::move(atom)), 1});
}

Index::Index(Val value, int64_t bound) {
  APInt known;
  if (bound > 1 && matchPattern(Value(value), m_ConstantInt(&known)))
    constant = known.getSExtValue();
  else
    *this = Index(Atom{Atom::Leaf, bound - 1, value});
}

void Index::add(const Term &term) {
  for (Term *mine = terms.begin(); mine != terms.end(); ++mine) {
    if (mine->atom->equals(*term.atom)) {
      if ((mine->factor += term.factor) == 0)
        terms.erase(mine);
      return;
    }
    // d * (x / d) + x % d is x. This undoes splitting an index into coordinates.
    auto [quotient, remainder] =
        term.atom->kind == Atom::Quotient ? std::pair(term, *mine) : std::pair(*mine, term);
    if (quotient.atom->kind == Atom::Quotient && remainder.atom->kind == Atom::Remainder &&
        quotient.factor == remainder.factor * quotient.atom->divisor &&
        quotient.atom->dividesLike(*remainder.atom)) {
      terms.erase(mine);
      *this = *this + quotient.atom->dividend * remainder.factor;
      return;
    }
  }
  terms.push_back(term);
}

Index operator+(Index lhs, const Index &rhs) {
  lhs.constant += rhs.constant;
  for (const Index::Term &term : rhs.terms)
    lhs.add(term);
  return lhs;
}

Index operator*(Index lhs, int64_t factor) {
  if (factor == 0)
    return 0;
  lhs.constant *= factor;
  for (Index::Term &term : lhs.terms)
    term.factor *= factor;
  return lhs;
}

std::pair<int64_t, int64_t> Index::range() const {
  int64_t low = constant, high = constant;
  for (const Term &term : terms)
    (term.factor < 0 ? low : high) += term.factor * term.atom->largest;
  return {low, high};
}

std::pair<Index, Index> Index::divide(int64_t divisor) const {
  // Whole multiples of the divisor go straight to the quotient.
  Index quotient = llvm::divideFloorSigned(constant, divisor), rest = llvm::mod(constant, divisor);
  for (const Term &term : terms) {
    if (term.factor % divisor == 0)
      quotient.terms.push_back({term.atom, term.factor / divisor});
    else
      rest.terms.push_back(term);
  }
  if (int64_t low = rest.range().first; low < 0) {
    quotient.constant -= ceilDiv(-low, divisor);
    rest.constant += roundUp(-low, divisor);
  }
  if (rest.range().second < divisor)
    return {quotient, rest};

  // With rest = unit * coarse + fine and fine < unit, only `coarse` needs dividing. The largest
  // such unit leaves the lanes of a vector with the same quotient.
  Index coarse, fine;
  int64_t unit = divisor;
  auto trySplit = [&] {
    coarse = rest.constant / unit, fine = rest.constant % unit;
    for (const Term &term : rest.terms) {
      if (term.factor % unit == 0)
        coarse.terms.push_back({term.atom, term.factor / unit});
      else
        fine.terms.push_back(term);
    }
    return fine.range().first >= 0 && fine.range().second < unit;
  };
  SmallVector<int64_t> units = {1};
  for (const Term &term : rest.terms)
    units.push_back(std::gcd(divisor, term.factor));
  units.push_back(std::gcd(divisor, rest.grain()));
  llvm::sort(units, std::greater());
  for (int64_t candidate : units)
    if (unit = candidate; trySplit())
      break;
  divisor /= unit;
  return {quotient +
              Index(Atom{Atom::Quotient, coarse.range().second / divisor, {}, coarse, divisor}),
          Index(Atom{Atom::Remainder, divisor - 1, {}, coarse, divisor}) * unit + fine};
}

bool Index::runsBeside(const Index &other) const {
  return terms.size() == other.terms.size() && llvm::all_of(terms, [&](const Term &mine) {
           return llvm::any_of(other.terms, [&](const Term &theirs) {
             return mine.factor == theirs.factor && mine.atom->equals(*theirs.atom);
           });
         });
}

int64_t Index::grain() const {
  int64_t grain = 0;
  for (const Term &term : terms)
    grain = std::gcd(grain, term.factor);
  return grain;
}

Val Index::emit(Builder &b) const {
  Val total;
  for (const auto &[atom, factor] : terms) {
    Val value = atom->value;
    if (atom->kind != Atom::Leaf)
      value = apply(atom->kind == Atom::Quotient ? Binary::Div : Binary::Rem,
                    atom->dividend.emit(b), atom->divisor);
    if (factor != 1)
      value = value * factor;
    total = total ? total + value : value;
  }
  return !total ? b.i32(constant) : constant ? total + constant : total;
}

Columns adjacent(const Index &first, int64_t lanes) {
  Columns columns;
  for (int64_t lane = 0; lane < lanes; ++lane)
    columns.push_back(first + lane);
  return columns;
}

Val emitLanes(Builder &b, ArrayRef<Index> columns) {
  return join(llvm::map_to_vector(columns, [&](const Index &column) { return column.emit(b); }));
}

} // namespace tenon::backend
