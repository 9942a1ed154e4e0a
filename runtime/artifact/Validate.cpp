#include "runtime/Sizes.h"
#include "runtime/artifact/Abi.h"
#include "runtime/artifact/ArtifactFile.h"
#include "runtime/artifact/Tensors.h"

namespace tenon {
namespace {

template <typename List>
void checkIndex(int64_t index, const List &list, std::string_view what) {
  if (index < 0 || index >= std::ssize(list))
    fail("{} {} is used, but there are only {}", what, index, list.size());
}

void checkAtLeast(int64_t value, int64_t least, std::string_view what) {
  if (value < least)
    fail("{} is {}, but must be at least {}", what, value, least);
}

void checkCache(const fb::ArtifactT &artifact, const fb::CacheT &cache) {
  for (int64_t bytes : cache.planes)
    checkAtLeast(bytes, 1, "the size of a cache row");
  checkAtLeast(cache.ratio, 1, "a cache's ratio");
  checkAtLeast(cache.window, 0, "a ring's window");
  checkAtLeast(cache.capacity, cache.window, "a ring's capacity");
  if (cache.capacity == 0 && (artifact.page_tokens == 0 || artifact.page_tokens % cache.ratio != 0))
    fail("pages of {} tokens do not suit cache '{}', whose ratio is {}", artifact.page_tokens,
         cache.name, cache.ratio);
}

void checkWeight(const fb::TargetT &target, const fb::WeightT &weight) {
  checkAtLeast(weight.slices, 1, "a weight's count of slices");
  checkAtLeast(std::ssize(weight.sources), 1, "a weight's count of sources");
  checkedProduct(weight.slices, weight.slice_bytes);
  for (const auto &source : weight.sources) {
    int64_t bytes = sourceBytes(*source);
    if (!source->values.empty() && 4 * std::ssize(source->values) != bytes)
      fail("the seeded values of '{}' do not fill it", source->name);
    if (source->element == fb::Element::QuantState)
      checkAtLeast(std::ssize(source->shape), 3, "the rank of a quantization state");
  }
  if (weight.pack_kernel != -1) {
    checkIndex(weight.pack_kernel, target.kernels, "kernel");
    checkAtLeast(weight.pack_blocks, 1, "a pack kernel's grid");
    return;
  }
  if (weight.sources.size() != 1)
    fail("weight '{}' has several sources and no pack kernel", weight.sources[0]->name);
  checkAtLeast(weight.slice_bytes, sourceBytes(*weight.sources[0]), "the size of a weight's slice");
}

void checkBuffer(const fb::ArtifactT &artifact, const fb::TargetT &target,
                 const fb::ProgramT &program, const fb::Buffer &buffer) {
  switch (buffer.space()) {
  case fb::Space::Weight:
    return checkIndex(buffer.index(), target.weights, "weight");
  case fb::Space::Constant:
    return checkIndex(buffer.index(), target.constants, "constant");
  case fb::Space::Cache:
    checkIndex(buffer.index(), artifact.caches, "cache");
    return checkIndex(buffer.plane(), artifact.caches[buffer.index()]->planes, "plane");
  case fb::Space::Input:
    return checkIndex(buffer.index(), artifact.inputs, "input");
  case fb::Space::Output:
    return checkIndex(buffer.index(), artifact.outputs, "output");
  case fb::Space::Arena:
    if (buffer.offset() < 0 || buffer.offset() > program.arena_bytes ||
        buffer.offset_per_row() < 0 || buffer.offset_per_row() > program.arena_bytes_per_row)
      fail("a buffer of program '{}' lies outside its arena", program.name);
    return;
  case fb::Space::Signals:
    if (buffer.plane() < 0 || buffer.plane() >= abi::kSignalPlanes)
      fail("a buffer of program '{}' lies outside the signals", program.name);
    return;
  case fb::Space::Notes:
  case fb::Space::Rows:
  case fb::Space::Sampling:
  case fb::Space::Pages:
  case fb::Space::Slab:
    return;
  }
  fail("buffer space {} is unknown", static_cast<int>(buffer.space()));
}

void checkProgram(const fb::ArtifactT &artifact, const fb::TargetT &target,
                  const fb::ProgramT &program) {
  checkAtLeast(program.max_rows, 0, "a program's row limit");
  checkedProduct(program.arena_bytes, 1);
  checkedProduct(program.arena_bytes_per_row, 1);
  for (const auto &launch : program.launches) {
    checkIndex(launch->kernel, target.kernels, "kernel");
    checkAtLeast(launch->reach, -1, "a launch's reach");
    if (program.max_rows > 0 && launch->reach != -1)
      fail("program '{}' has both a row limit and a reach", program.name);
    for (const fb::Buffer &buffer : launch->buffers)
      checkBuffer(artifact, target, program, buffer);
    for (const fb::GridTerm &term : launch->grid) {
      checkAtLeast(std::min({term.blocks(), term.scale(), term.extra()}), 0, "a grid term");
      checkAtLeast(term.tile(), 1, "a grid's tile");
    }
  }
  int64_t next = 0;
  for (const fb::Slab &slab : program.slabs) {
    checkAtLeast(slab.first(), next, "a slab's first launch");
    checkAtLeast(std::min({slab.count(), slab.ratio(), slab.max_entries(), slab.entry_bytes()}), 1,
                 "a slab's size");
    next = int64_t{slab.first()} + slab.count();
    checkIndex(next - 1, program.launches, "launch");
  }
}

void checkTarget(const fb::ArtifactT &artifact, const fb::TargetT &target) {
  for (const auto &kernel : target.kernels) {
    checkIndex(kernel->module_, target.modules, "module");
    checkAtLeast(std::min(kernel->threads, kernel->scratch_bytes), 0, "a kernel's size");
    for (const fb::Cost &cost : kernel->costs) {
      checkAtLeast(std::min({cost.ratio(), cost.limit(), cost.picks()}), 1, "a cost's extent");
      if (cost.measure() > fb::Measure::MAX || cost.per() > fb::Per::MAX)
        fail("a cost of kernel '{}' is of an unknown kind", kernel->name);
    }
  }
  for (const auto &weight : target.weights)
    checkWeight(target, *weight);
  if (!target.weights.empty())
    checkIndex(target.fill_kernel, target.kernels, "kernel");
  checkAtLeast(std::ssize(target.programs), 1, "the count of programs");
  for (const auto &program : target.programs)
    checkProgram(artifact, target, *program);
}

} // namespace

void validateArtifact(const fb::ArtifactT &artifact) {
  checkAtLeast(artifact.vocabulary, 0, "the vocabulary");
  checkAtLeast(artifact.max_context, 0, "the longest context");
  checkAtLeast(artifact.page_tokens, 0, "the page size");
  for (const auto &cache : artifact.caches)
    checkCache(artifact, *cache);
  for (const auto *ports : {&artifact.inputs, &artifact.outputs})
    for (const auto &port : *ports)
      checkAtLeast(rowBytes(*port), 1, "the size of a port's row");
  checkAtLeast(std::ssize(artifact.targets), 1, "the count of targets");
  for (const auto &target : artifact.targets)
    checkTarget(artifact, *target);
}

} // namespace tenon
