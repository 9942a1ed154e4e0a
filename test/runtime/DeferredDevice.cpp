#include "test/runtime/Toy.h"

#include <deque>

namespace tenon::toy {
namespace {

class DeferredDevice final : public Device {
public:
  explicit DeferredDevice(std::unique_ptr<Device> cpu) : cpu(std::move(cpu)) {}

  std::string name() const override { return "deferred"; }
  bool isHost() const override { return false; }
  int64_t freeBytes() override { return cpu->freeBytes(); }

  Memory allocate(int64_t bytes) override {
    Memory memory = cpu->allocate(bytes);
    auto free = [this, free = memory.get_deleter()](char *owned) {
      finish();
      free(owned);
    };
    return {memory.release(), free};
  }
  Memory allocateStaging(int64_t bytes) override { return allocate(bytes); }

  void upload(char *to, const char *staging, int64_t bytes) override { copy(to, staging, bytes); }
  void download(char *staging, const char *from, int64_t bytes) override {
    copy(staging, from, bytes);
  }
  void copy(char *to, const char *from, int64_t bytes) override {
    queue.emplace_back([=, this] { cpu->copy(to, from, bytes); });
  }
  void uploadNow(char *to, const char *staging, int64_t bytes) override {
    cpu->copy(to, staging, bytes);
  }
  void downloadNow(char *staging, const char *from, int64_t bytes) override {
    cpu->copy(staging, from, bytes);
  }
  void launch(const KernelCall &call) override {
    queue.emplace_back([this, call = call] { cpu->launch(call); });
  }
  std::function<void()> record(std::vector<KernelCall> calls) override {
    return [this, replay = cpu->record(std::move(calls))] { queue.push_back(replay); };
  }

  std::unique_ptr<Event> makeEvent() override { return std::make_unique<Mark>(*this); }
  void finish() override { runUntil(done + queue.size()); }

private:
  struct Mark final : Event {
    explicit Mark(DeferredDevice &device) : device(device) {}

    void record() override { place = device.done + device.queue.size(); }
    void wait() override { device.runUntil(place); }

    DeferredDevice &device;
    size_t place = 0;
  };

  void runUntil(size_t place) {
    for (; done < place; ++done) {
      queue.front()();
      queue.pop_front();
    }
  }

  std::unique_ptr<Device> cpu;
  std::deque<std::function<void()>> queue;
  size_t done = 0;
};

} // namespace

OpenDevice openDeferredDevice(const fb::ArtifactT &artifact) {
  OpenDevice opened = openDevice(artifact, "cpu", 1);
  return {opened.target, std::make_unique<DeferredDevice>(std::move(opened.device))};
}

} // namespace tenon::toy
