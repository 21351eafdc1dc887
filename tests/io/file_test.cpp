#include "tenter/os/file.hpp"

#ifdef __linux__
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <random>

#include "support/catch.hpp"
#include "support/faulty_disk.hpp"
#include "support/temp_dir.hpp"
#include "tenter/io/atomic_file.hpp"
#include "tenter/io/crc32c.hpp"

namespace file_test {
using namespace tenter;
using detail::AtomicFile;
using detail::File;
using detail::path_text;
using support::Call;
using support::FaultyDisk;

auto count_files(const support::TempDir& dir) {
  return std::distance(std::filesystem::directory_iterator(dir.path()), {});
}

TEST_CASE("a file writes, truncates and reads at an offset") {
  const support::TempDir dir;
  File file(path_text(dir / "a"), File::Mode::update);
  file.write(0, "hello world");
  file.truncate(5);
  file.write(5, "!");
  std::string text(10, '.');
  CHECK(file.read(3, std::as_writable_bytes(std::span(text))) == 3);
  CHECK(text == "lo!.......");
  CHECK(file.size() == 6);
}

TEST_CASE("a file error names the path and the reason") {
  const support::TempDir dir;
  CHECK_ERROR(File(path_text(dir / "gone"), File::Mode::read), IoError, "gone': No such file or directory");
  support::write_file(dir / "plain", "");
  CHECK_ERROR(detail::create_folder(path_text(dir / "plain/sub")), IoError,
              detail::is_windows ? "plain/sub': No such file" : "plain/sub': Not a directory");
}

TEST_CASE("an interrupted system call is made again at once, however often") {
  const support::TempDir dir;
  int calls = 0;
  const FaultyDisk disk([&](Call) { return ++calls % 10 != 0 ? EINTR : 0; });
  File(path_text(dir / "a"), File::Mode::write).write(0, "whole");
  CHECK(support::read_file(dir / "a") == "whole");
  CHECK(disk.milliseconds_paused == 0);
}

TEST_CASE("an atomic write outlasts a call that fails once", "[promise11]") {
  const Call failing = GENERATE(Call::open, Call::write, Call::sync, Call::close, Call::rename, Call::inspect);
  const support::TempDir dir;
  const FaultyDisk disk(support::once(failing, GENERATE(EIO, ENOSPC, ETIMEDOUT)));
  detail::write_atomically(path_text(dir / "a"), "new");
  CHECK(support::read_file(dir / "a") == "new");
  CHECK(count_files(dir) == 1);
}

TEST_CASE("an atomic write that keeps failing soon gives up, and keeps the old file and no temporary") {
  const Call failing = GENERATE(Call::open, Call::write, Call::sync, Call::close, Call::rename);
  const support::TempDir dir;
  detail::write_atomically(path_text(dir / "a"), "old");
  const FaultyDisk disk(support::always(failing, ENOSPC));
  CHECK_ERROR(detail::write_atomically(path_text(dir / "a"), "new"), IoError, "No space left on device");
  CHECK(disk.milliseconds_paused == 1110);
  CHECK(support::read_file(dir / "a") == "old");
  CHECK(count_files(dir) == 1);
}

TEST_CASE("an error from the system is never taken for a missing file or an empty folder") {
  const support::TempDir dir;
  CHECK_FALSE(detail::file_exists(path_text(dir / "a")));
  CHECK(detail::list_folder(path_text(dir / "a")).empty());
  const FaultyDisk disk([](Call) { return EIO; });
  CHECK_ERROR(detail::file_exists(path_text(dir / "a")), IoError, "Input/output error");
  CHECK_ERROR(detail::list_folder(path_text(dir / "a")), IoError, "Input/output error");
}

TEST_CASE("a file may have the longest name that its folder allows") {
  const support::TempDir dir;
  detail::write_atomically(path_text(dir / "new/" / std::string(255, 'a')), "whole");
  CHECK(File(path_text(dir / "new" / std::string(255, 'a')), File::Mode::read).size() == 5);
}

#ifndef _WIN32  // which has no process 1
TEST_CASE("only the temporaries of unfinished atomic writes count as leftovers") {
  const support::TempDir dir;
  support::write_file(dir / "notes.tmp", "mine");
  const AtomicFile first(path_text(dir / "a"));
  const AtomicFile second(path_text(dir / "a"));
  support::write_file(dir / "of a live process.1-0.tenter-tmp", "");
  CHECK(count_files(dir) == 4);
  detail::remove_leftovers(path_text(dir.path()));
  CHECK(count_files(dir) == 2);
}
#endif

#ifdef __linux__
TEST_CASE("a writer that has ended counts as gone before anybody has collected it") {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(0);
  siginfo_t info{};
  REQUIRE(::waitid(P_PID, child, &info, WEXITED | WNOWAIT) == 0);
  const support::TempDir dir;
  support::write_file(dir / fmt::format("a.{}-0.tenter-tmp", child), "");
  detail::remove_leftovers(path_text(dir.path()));
  CHECK(count_files(dir) == 0);
  ::waitpid(child, nullptr, 0);
}
#endif

TEST_CASE("crc32c gives the published values") {
  CHECK(detail::crc32c("") == 0);
  CHECK(detail::crc32c("123456789") == 0xE3069283);
  CHECK(detail::crc32c(std::string(32, '\0')) == 0x8A9136AA);
}

TEST_CASE("crc32c is the same in pieces, at any alignment and without the processor's instruction") {
  std::mt19937 random(1);
  std::vector<std::byte> data(100);
  for (auto& byte : data) byte = static_cast<std::byte>(random());
  const std::span<const std::byte> all(data);
  for (std::size_t cut = 0; cut <= all.size(); ++cut) {
    CHECK(detail::crc32c(all.subspan(cut), detail::crc32c_portable(all.first(cut))) == detail::crc32c(all));
    CHECK(detail::crc32c_portable(all.subspan(cut), detail::crc32c(all.first(cut))) == detail::crc32c(all));
  }
}

}  // namespace file_test
