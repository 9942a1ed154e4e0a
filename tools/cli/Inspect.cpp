#include "runtime/artifact/ArtifactFile.h"
#include "runtime/artifact/TuningFile.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Console.h"

#include <nlohmann/json.hpp>

#include <numeric>
#include <set>

using Json = nlohmann::ordered_json;

namespace tenon::cli {
namespace {

Json describePorts(const std::vector<std::unique_ptr<fb::PortT>> &ports) {
  Json list = Json::array();
  for (const auto &port : ports) {
    StoredType type = storedType(port->element, port->shape);
    list.push_back({{"name", port->name}, {"dtype", type.dtype}, {"shape", type.shape}});
  }
  return list;
}

Json describeWeights(const fb::TargetT &target) {
  Json list = Json::array();
  std::set<std::string> seen;
  for (const auto &weight : target.weights)
    for (const auto &source : weight->sources) {
      if (!seen.insert(source->name).second)
        continue;
      StoredType type = storedType(source->element, source->shape);
      list.push_back({{"name", source->name},
                      {"dtype", type.dtype},
                      {"shape", type.shape},
                      {"slices", weight->slices},
                      {"bytes", weight->slices * sourceBytes(*source)}});
    }
  return list;
}

Json describeCaches(const fb::ArtifactT &artifact, const MemoryPlan &plan) {
  Json list = Json::array();
  for (const auto &cache : artifact.caches)
    list.push_back({{"name", cache->name},
                    {"owner", cache->owner},
                    {"readers", cache->readers},
                    {"kind", cache->capacity > 0 ? "ring" : "append"},
                    {"window", cache->window},
                    {"capacity", cache->capacity},
                    {"ratio", cache->ratio},
                    {"format", cache->format},
                    {"planes", cache->planes},
                    {"row_bytes", std::reduce(cache->planes.begin(), cache->planes.end())},
                    {"bytes", plan.cacheBytes(*cache)}});
  return list;
}

Json describeKernels(const fb::TargetT &target) {
  Json list = Json::array();
  for (const auto &kernel : target.kernels)
    list.push_back({{"name", kernel->name},
                    {"fused", kernel->fused},
                    {"threads", kernel->threads},
                    {"scratch_bytes", kernel->scratch_bytes}});
  return list;
}

Json describePrograms(const fb::TargetT &target) {
  Json list = Json::array();
  for (const auto &program : target.programs) {
    Json launches = Json::array();
    for (const auto &launch : program->launches)
      launches.push_back({{"kernel", target.kernels[launch->kernel]->name},
                          {"reach", launch->reach},
                          {"overlaps", launch->overlaps},
                          {"weight_bytes", launch->weight_bytes}});
    list.push_back({{"name", program->name},
                    {"max_rows", program->max_rows},
                    {"candidate", program->candidate},
                    {"choices", choicesOf(*program)},
                    {"launches", std::move(launches)}});
  }
  return list;
}

Json describeMemory(const MemoryPlan &plan) {
  return {{"weights", plan.weights}, {"caches", plan.caches}, {"page_table", plan.pageTable},
          {"arena", plan.arena},     {"slab", plan.slab},     {"signals", plan.signals},
          {"notes", plan.notes},     {"step", plan.step},     {"outputs", plan.outputs},
          {"loading", plan.loading}, {"total", plan.total()}};
}

Json describe(const fb::ArtifactT &artifact, const fb::TargetT &target, const MemoryPlan &plan) {
  Json targets = Json::array();
  for (const auto &each : artifact.targets)
    targets.push_back(each->name);
  int64_t weights = 0;
  for (const auto &weight : target.weights)
    weights += weightBytes(*weight);
  return {{"model", artifact.model},
          {"compiler_version", artifact.compiler_version},
          {"numerics", artifact.numerics},
          {"revision", artifact.revision},
          {"weights_path", artifact.weights_path},
          {"vocabulary", artifact.vocabulary},
          {"max_context", artifact.max_context},
          {"targets", std::move(targets)},
          {"target", target.name},
          {"architecture", target.architecture},
          {"decode_launches", pickProgram(target, 1).launches.size()},
          {"rank_weight_bytes", Json::array({weights})},
          {"context", plan.limits.context},
          {"batch", plan.limits.sequences},
          {"chunk", plan.limits.chunk},
          {"memory", describeMemory(plan)},
          {"inputs", describePorts(artifact.inputs)},
          {"outputs", describePorts(artifact.outputs)},
          {"weights", describeWeights(target)},
          {"caches", describeCaches(artifact, plan)},
          {"kernels", describeKernels(target)},
          {"programs", describePrograms(target)}};
}

/// A string without its quotes, or a list without its brackets.
std::string plain(const Json &value) {
  if (!value.is_array())
    return value.is_string() ? value.get<std::string>() : value.dump();
  return joined(value | std::views::transform(plain));
}

std::string typeOf(const Json &tensor) {
  return StoredType{tensor["dtype"], tensor["shape"]}.describe();
}

/// `layers.12.experts.{}.w1` becomes `layers.*.experts.*.w1`.
std::string namePattern(std::string_view name) {
  auto general = [](auto letters) {
    std::string_view part(letters);
    return part.find_first_not_of("0123456789{}") == std::string_view::npos ? "*" : part;
  };
  return joined(name | std::views::split('.') | std::views::transform(general), ".");
}

void printSection(std::string_view title, const Table &table, std::string_view alignment) {
  printLine("\n{}", title);
  printTable(table, alignment);
}

void printSummary(const Json &report) {
  Table table;
  for (const char *key : {"compiler_version", "numerics", "revision", "weights_path", "targets",
                          "target", "architecture", "vocabulary", "max_context"})
    if (std::string value = plain(report[key]); !value.empty())
      table.push_back({key, value});
  for (const char *key : {"inputs", "outputs"})
    for (const Json &port : report[key])
      table.push_back(
          {&port == &report[key][0] ? key : "", plain(port["name"]) + " " + typeOf(port)});
  printLine("{}", plain(report["model"]));
  printTable(table, "<<");
}

void printWeights(const Json &weights) {
  struct Total {
    int64_t tensors = 0, bytes = 0;
  };
  std::map<std::pair<std::string, std::string>, Total> groups;
  for (const Json &weight : weights) {
    Total &total = groups[{namePattern(plain(weight["name"])), typeOf(weight)}];
    total.tensors += weight["slices"].get<int64_t>();
    total.bytes += weight["bytes"].get<int64_t>();
  }
  Table table = {{"name", "type", "tensors", "size"}};
  for (const auto &[key, total] : groups)
    table.push_back(
        {key.first, key.second, std::to_string(total.tensors), formatBytes(total.bytes)});
  printSection("Weights", table, "<<>>");
}

void printCaches(const Json &caches) {
  Table table = {{"name", "kind", "format", "row bytes", "size", "owner", "readers"}};
  for (const Json &cache : caches) {
    std::string kind = cache["kind"] == "ring" ? "ring, window " + plain(cache["window"])
                                               : "append, ratio " + plain(cache["ratio"]);
    table.push_back({cache["name"], kind, cache["format"], plain(cache["row_bytes"]),
                     formatBytes(cache["bytes"]), cache["owner"], plain(cache["readers"])});
  }
  printSection("Caches", table, "<<<>><<");
}

void printKernels(const Json &report) {
  Table kernels = {{"name", "fused"}};
  for (const Json &kernel : report["kernels"])
    kernels.push_back({kernel["name"], plain(kernel["fused"])});
  printSection("Kernels", kernels, "<<");

  Table programs = {{"name", "rows", "launches"}};
  for (const Json &program : report["programs"])
    programs.push_back({program["name"],
                        program["max_rows"] == 0 ? "any" : "up to " + plain(program["max_rows"]),
                        std::to_string(program["launches"].size())});
  printSection("Programs", programs, "<<>");
}

void printMemory(const Json &report) {
  Table table;
  for (const auto &[name, bytes] : report["memory"].get_ref<const Json::object_t &>())
    table.push_back(
        {name, formatBytes(bytes), name == "loading" ? "freed before the first step" : ""});
  printSection(std::format("Memory for {} x {} tokens, in chunks of {}", plain(report["batch"]),
                           plain(report["context"]), plain(report["chunk"])),
               table, "<><");
}

} // namespace

void inspect(const InspectArguments &arguments) {
  auto artifact = readArtifact(arguments.artifact);
  const fb::TargetT &target = findTarget(*artifact, arguments.target);
  Json report = describe(*artifact, target, MemoryPlan(*artifact, target, arguments.limits));
  if (arguments.json)
    return printJson(report);
  printSummary(report);
  printWeights(report["weights"]);
  printCaches(report["caches"]);
  printKernels(report);
  printMemory(report);
}

} // namespace tenon::cli
