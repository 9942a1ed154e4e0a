// Reading whole files, and writing them so that nobody sees half of one.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace tenon {

/// `$TENON_CACHE_DIR`, else `tenon` in the XDG cache folder. It may not exist yet.
std::filesystem::path cacheFolder();

std::string readFile(const std::filesystem::path &path);

/// Editors on Windows start UTF-8 with one.
inline std::string_view withoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

void writeFileAtomically(const std::filesystem::path &path, std::string_view bytes);

/// A file that appears under its name on `commit`, or not at all.
class OutputFile {
public:
  explicit OutputFile(const std::filesystem::path &path);
  OutputFile(const OutputFile &) = delete;
  OutputFile &operator=(const OutputFile &) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  /// If `durable`, its bytes reach the disk before it takes the name.
  void commit(bool durable = false);

private:
  std::filesystem::path path;
  /// Empty for a pipe or a device, which must not be replaced.
  std::filesystem::path temporary;
  int descriptor = -1;
};

/// A read-only mapping. A page of zeros follows it, since kernels may load past a buffer's end.
class MappedFile {
public:
  explicit MappedFile(const std::filesystem::path &path);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {start, size}; }

  /// Differs once the file has been changed or replaced.
  std::string stamp;

private:
  char *start = nullptr;
  size_t size = 0;
};

} // namespace tenon
