#include "test/runtime/Toy.h"

#include "runtime/checkpoint/Synth.h"

#include <cstring>
#include <random>

namespace fs = std::filesystem;

namespace tenon::toy {
namespace {

using fb::Space;

enum Kernel : uint8_t { Fill, Pack, Commit, Score, Total, Head, Flush };

constexpr uint32_t kInitialState = 5;

template <typename T>
T &append(std::vector<std::unique_ptr<T>> &list) {
  return *list.emplace_back(std::make_unique<T>());
}

fb::Buffer at(Space space, int index = 0) { return {space, index, 0, 0, 0}; }

void addProgram(fb::TargetT &target, int maxRows) {
  fb::ProgramT &program = append(target.programs);
  program.name = maxRows > 0 ? "decode" : "prefill";
  program.max_rows = maxRows;
  program.arena_bytes = 256;
  program.arena_bytes_per_row = 64;
  fb::Buffer states(Space::Arena, 0, 0, 256, 32);
  fb::Buffer tokens = at(Space::Input);
  fb::Buffer history = at(Space::Cache, 0);
  fb::Buffer ring = at(Space::Cache, 1);
  auto launch = [&](Kernel kernel, int reach, std::vector<fb::Buffer> buffers) {
    fb::LaunchT &added = append(program.launches);
    added.kernel = kernel;
    added.reach = maxRows > 0 ? -1 : reach;
    added.overlaps = true;
    added.grid = {fb::GridTerm(1, 1, 1, 0)};
    added.buffers = std::move(buffers);
    added.buffers.insert(added.buffers.begin(), at(Space::Rows));
  };
  launch(Commit, -1, {tokens, at(Space::Weight, 0), at(Space::Pages), history});
  launch(Score, 0, {at(Space::Pages), history, at(Space::Slab)});
  launch(Total, 0, {at(Space::Slab), at(Space::Weight, 1), at(Space::Constant), states});
  launch(Head, 0,
         {states, tokens, ring, at(Space::Output, 0), at(Space::Sampling), at(Space::Output, 1)});
  launch(Flush, kWindow - 1, {tokens, ring});
  program.slabs = {fb::Slab(1, 2, 1, kMostEntries, 4)};
}

void addTarget(fb::ArtifactT &artifact) {
  fb::TargetT &target = append(artifact.targets);
  target.name = "cpu";
  target.architecture = "x86-64";
  std::string code = readFile(TOY_KERNELS);
  append(target.modules).code.assign(code.begin(), code.end());
  for (const char *name : {"fill", "pack", "commit", "score", "total", "head", "flush"})
    append(target.kernels).name = std::string("toy_") + name;
  using fb::Measure, fb::Per;
  target.kernels[Score]->costs = {fb::Cost(Measure::CacheBytes, Per::Entry, 4, 1, 100, 100)};
  target.kernels[Head]->costs = {fb::Cost(Measure::WeightBytes, Per::Slice, 500, 1, 1, 1),
                                 fb::Cost(Measure::CacheBytes, Per::Entry, 4, 1, kWindow, 1)};
  target.fill_kernel = Fill;
  append(target.constants).data = {kInitialState, 0, 0, 0};

  target.weights.push_back(plainWeight("embed", fb::Element::I32, {kVocabulary}));
  auto mix = plainWeight("mix.{}.a", fb::Element::I32, {kSliceLength});
  mix->sources.push_back(
      std::move(plainWeight("mix.{}.b", fb::Element::I32, {kSliceLength})->sources[0]));
  mix->slices = kSlices;
  mix->pack_kernel = Pack;
  mix->pack_blocks = kSliceLength;
  target.weights.push_back(std::move(mix));

  addProgram(target, 8);
  addProgram(target, 0);
}

void addPort(std::vector<std::unique_ptr<fb::PortT>> &ports, const char *name, fb::Element element,
             Shape shape) {
  fb::PortT &port = append(ports);
  port.name = name;
  port.element = element;
  port.shape = std::move(shape);
}

void addCache(fb::ArtifactT &artifact, const char *name, int window, int capacity) {
  fb::CacheT &cache = append(artifact.caches);
  cache.name = name;
  cache.owner = "layer";
  cache.format = "i32";
  cache.planes = {4};
  cache.window = window;
  cache.capacity = capacity;
}

uint32_t wordOf(const Checkpoint &checkpoint, const std::string &name, size_t index) {
  uint32_t word = 0;
  std::memcpy(&word, &checkpoint.data(*checkpoint.find(name))[index * sizeof word], sizeof word);
  return word;
}

} // namespace

std::unique_ptr<fb::WeightT> plainWeight(std::string name, fb::Element element, Shape shape,
                                         float mean, float deviation) {
  auto weight = std::make_unique<fb::WeightT>();
  fb::SourceT &source = append(weight->sources);
  source.name = std::move(name);
  source.element = element;
  source.shape = std::move(shape);
  source.mean = mean;
  source.deviation = deviation;
  weight->slice_bytes = sourceBytes(source);
  return weight;
}

Tokens someTokens(int count, uint32_t salt) {
  Tokens tokens(count);
  for (int i = 0; i < count; ++i)
    tokens[i] = static_cast<int32_t>(abi::fillHash<uint32_t>(salt, i) % kVocabulary);
  return tokens;
}

std::vector<float> asFloats(std::string_view bytes) {
  std::vector<float> values(bytes.size() / sizeof(float));
  std::ranges::copy(bytes, reinterpret_cast<char *>(values.data()));
  return values;
}

FolderTest::FolderTest()
    : folder(fs::path(testing::TempDir()) / std::format("tenon-{:x}", std::random_device()())) {
  fs::create_directories(folder);
}

FolderTest::~FolderTest() {
  std::error_code ignored;
  fs::remove_all(folder, ignored);
}

fb::ArtifactT toyArtifact(const fs::path &folder) {
  fb::ArtifactT artifact;
  artifact.model = "toy";
  artifact.numerics = "exact";
  artifact.weights_path = folder / "weights";
  artifact.vocabulary = kVocabulary;
  artifact.max_context = 1000;
  artifact.page_tokens = kPageTokens;
  addCache(artifact, "history", 0, 0);
  addCache(artifact, "recent", kWindow, kRingCapacity);
  addPort(artifact.inputs, "tokens", fb::Element::I32, {});
  addPort(artifact.outputs, "logits", fb::Element::F32, {kVocabulary});
  addPort(artifact.outputs, "sampled", fb::Element::I32, {});
  addTarget(artifact);
  writeSeededCheckpoint(artifact.weights_path, artifact.targets[0]->weights, kSeed);
  return artifact;
}

std::vector<float> ToyTest::plainLogits(const Tokens &tokens, size_t wanted) const {
  Checkpoint checkpoint(folder / "weights");
  uint32_t total = kInitialState;
  for (int i = 0; i < kSlices * kSliceLength; ++i) {
    std::string slice = std::format("mix.{}.", i / kSliceLength);
    total += (i + 1) * (wordOf(checkpoint, slice + "a", i % kSliceLength) -
                        wordOf(checkpoint, slice + "b", i % kSliceLength));
  }
  std::vector<float> logits;
  for (int position = 0; position < std::ssize(tokens); ++position) {
    total += wordOf(checkpoint, "embed", tokens[position]) * (position + 1);
    uint32_t state = total;
    for (int i = std::max(0, position - kWindow + 1); i <= position; ++i)
      state = state * 31 + tokens[i];
    if (tokens.size() - position <= wanted)
      for (int i = 0; i < kVocabulary; ++i)
        logits.push_back(logit(state, i));
  }
  return logits;
}

Tokens ToyTest::plainContinuation(Tokens tokens, int count, const abi::Sampling &sampling) const {
  for (int i = 0; i < count; ++i)
    tokens.push_back(
        draw(plainLogits(tokens, 1).data(), static_cast<int32_t>(tokens.size()) - 1, sampling));
  return {tokens.end() - count, tokens.end()};
}

} // namespace tenon::toy
