// Indexing maps may hold any quotient or remainder, so this follows every point through them.
#include "compiler/backend/fusion/Segments.h"

#include <numeric>

namespace tenon::backend {
namespace {

/// A column for each point of an op's loops, or one for all of them.
struct Points {
  explicit Points(int64_t same) : values(1, same) {}

  template <typename F>
  Points each(F transform) const {
    Points result = *this;
    for (int64_t *value = result.values.data(), *end = value + values.size(); value != end; ++value)
      *value = transform(*value);
    return result;
  }

  Points operator*(int64_t n) const {
    return each([n](int64_t x) { return x * n; });
  }
  Points operator%(int64_t n) const {
    return each([n](int64_t x) { return (x % n + n) % n; });
  }
  Points operator/(int64_t n) const {
    return each([n](int64_t x) { return x / n - (x % n < 0); });
  }
  Points operator+(const Points &other) const {
    if (other.values.size() > values.size())
      return other + *this;
    const int64_t *next = other.values.data();
    ptrdiff_t step = other.values.size() > 1;
    return each([&](int64_t x) { return x + *((next += step) - step); });
  }

  std::vector<int64_t> values;
};

Points countTo(int64_t count) {
  Points points(0);
  points.values.resize(count);
  std::iota(points.values.begin(), points.values.end(), 0);
  return points;
}

/// For each point, the column that the owner of `read` writes and the column that it reads.
std::pair<Points, Points> footprint(OpOperand &read) {
  Operation *op = read.getOwner();
  if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
    Points all = countTo(workOf(op)), written = all / reducedLength(generic);
    SmallVector<Points, 0> loops = coordinatesOf(op->getResult(0), written);
    loops.push_back(all % reducedLength(generic));
    return {written, columnAt<Points>(read.get(), generic.getMatchingIndexingMap(&read), loops)};
  }
  if (auto gather = dyn_cast<GatherOp>(op)) {
    Points all = countTo(workOf(op));
    return {all, all / widthOf(gather.getTable())};
  }
  return {countTo(widthOf(read.get())), countTo(widthOf(read.get()))};
}

} // namespace

int64_t SegmentAnalysis::segmentsOf(OpOperand &read, int64_t runs) {
  Operation *op = read.getOwner();
  Value result = isa<CommitOp, OutputOp>(op) ? read.get() : op->getResult(0), source = read.get();
  SmallVector<Operation *> views;
  SmallVector<const void *> question = {op->getName().getAsOpaquePointer(),
                                        result.getType().getAsOpaquePointer(),
                                        source.getType().getAsOpaquePointer()};
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    question.push_back(generic.getMatchingIndexingMap(&read).getAsOpaquePointer());
  while (isView(source.getDefiningOp())) {
    views.push_back(source.getDefiningOp());
    source = views.back()->getOperand(0);
    llvm::append_values(question, views.back()->getPropertiesAsAttribute().getAsOpaquePointer(),
                        source.getType().getAsOpaquePointer());
  }
  std::string key;
  llvm::raw_string_ostream stream(key);
  llvm::interleaveComma(question, stream);
  stream << ' ' << runs << ' ' << runsOf(source) << ' ' << workOf(op);
  auto [answer, isNew] = answers.try_emplace(key, 1);
  if (!isNew)
    return answer->second;

  auto [written, columns] = footprint(read);
  for (Operation *view : views)
    columns = columnBehind(view, columns);
  columns = columns + written * 0;
  int64_t writtenRun = widthOf(result) / runs, readRun = widthOf(source) / runsOf(source);
  int64_t finest = std::gcd(writtenRun, readRun);
  for (int64_t count = finest; count > 1; --count) {
    if (finest % count == 0 &&
        llvm::equal(written.values, columns.values, [&](int64_t to, int64_t from) {
          return to % writtenRun / (writtenRun / count) == from % readRun / (readRun / count);
        }))
      return answer->second = count;
  }
  return 1;
}

} // namespace tenon::backend
