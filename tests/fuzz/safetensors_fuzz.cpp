// libFuzzer: any bytes are refused with a typed error, or read as tensors that survive being written again.
#include <sys/mman.h>

#include <cstdlib>

#include "../support/temp_dir.hpp"
#include "tenter/io/checkpoint.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tenter;
  static const std::filesystem::path path = fmt::format("/proc/self/fd/{}", ::memfd_create("input", 0));
  // An input that starts like a header is given its length, which a fuzzer could hardly keep right by itself.
  std::string input(reinterpret_cast<const char*>(data), size);
  const std::uint64_t length = input.rfind('}') + 1;
  if (input.starts_with('{')) input.insert(0, reinterpret_cast<const char*>(&length), sizeof(length));
  detail::File(path, detail::File::Mode::write).write(0, input);

  StateDict tensors;
  try {
    const SafetensorsReader reader(path);
    tensors = reader.read_all();
    if (detail::is_checkpoint(reader)) read_checkpoint(path);
  } catch (const DataLossError&) {
    return 0;
  } catch (const ValueError&) {
    return 0;
  }
  static const support::TempDir dir;
  write_safetensors(dir / "copy", tensors);
  if (read_safetensors(dir / "copy") != tensors) std::abort();
  return 0;
}
