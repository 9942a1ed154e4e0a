#include "runtime/Files.h"

#include "runtime/Error.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <random>

namespace fs = std::filesystem;

namespace tenon {
namespace {

constexpr size_t kGuardBytes = 4096;

[[noreturn]] void failOn(std::string_view action, const fs::path &path) {
  const char *reason = std::strerror(errno);
  fail("cannot {} '{}': {}", action, path.string(), reason);
}

struct InputFile {
  explicit InputFile(const fs::path &path) : descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor < 0)
      failOn("read", path);
  }
  InputFile(const InputFile &) = delete;
  InputFile &operator=(const InputFile &) = delete;
  ~InputFile() { close(descriptor); }

  int descriptor;
};

fs::path environmentPath(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

} // namespace

fs::path cacheFolder() {
  if (fs::path own = environmentPath("TENON_CACHE_DIR"); !own.empty())
    return own;
  if (fs::path xdg = environmentPath("XDG_CACHE_HOME"); !xdg.empty())
    return xdg / "tenon";
  if (fs::path home = environmentPath("HOME"); !home.empty())
    return home / ".cache" / "tenon";
  fail("cannot find a cache folder: set TENON_CACHE_DIR or HOME");
}

std::string readFile(const fs::path &path) {
  InputFile file(path);
  std::string bytes;
  std::array<char, 65536> piece;
  while (ssize_t count = read(file.descriptor, piece.data(), piece.size())) {
    if (count > 0)
      bytes.append(piece.data(), count);
    else if (errno != EINTR)
      failOn("read", path);
  }
  return bytes;
}

void writeFileAtomically(const fs::path &path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

OutputFile::OutputFile(const fs::path &path) : path(path) {
  struct stat status;
  bool exists = stat(path.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    // Write through a link: /dev/stdout is one.
    if (exists)
      this->path = fs::canonical(path);
    temporary = std::format("{}.{:08x}.partial", this->path.string(), std::random_device()());
    descriptor = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }
  if (descriptor < 0)
    failOn("write", path);
}

OutputFile::~OutputFile() {
  if (descriptor >= 0)
    close(descriptor);
  if (!temporary.empty())
    unlink(temporary.c_str());
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count >= 0)
      bytes.remove_prefix(count);
    else if (errno != EINTR)
      failOn("write", path);
  }
}

void OutputFile::commit(bool durable) {
  if (durable && !temporary.empty() && fsync(descriptor) != 0)
    failOn("write", path);
  if (close(std::exchange(descriptor, -1)) != 0 ||
      (!temporary.empty() && rename(temporary.c_str(), path.c_str()) != 0))
    failOn("write", path);
  temporary.clear();
}

MappedFile::MappedFile(const fs::path &path) {
  InputFile file(path);
  struct stat status;
  if (fstat(file.descriptor, &status) != 0)
    failOn("read", path);
  if (!S_ISREG(status.st_mode))
    fail("cannot read '{}': it is not a regular file", path.string());
  size = status.st_size;
  stamp = std::format("{} {} {} {}.{};", status.st_dev, status.st_ino, size, status.st_mtim.tv_sec,
                      status.st_mtim.tv_nsec);
  void *range = mmap(nullptr, size + kGuardBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (range == MAP_FAILED)
    failOn("map", path);
  if (size > 0 &&
      mmap(range, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, file.descriptor, 0) == MAP_FAILED) {
    munmap(range, size + kGuardBytes);
    failOn("map", path);
  }
  start = static_cast<char *>(range);
}

MappedFile::~MappedFile() { munmap(start, size + kGuardBytes); }

} // namespace tenon
