// system.hpp on Linux, macOS and the BSDs.
#ifndef _WIN32

#include <fcntl.h>
#include <signal.h>  // NOLINT(modernize-deprecated-headers): sigaction is not in <csignal>
#include <spawn.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <tenter/core/errors.hpp>

#include "system.hpp"

extern char** environ;  // NOLINT(readability-redundant-declaration): macOS declares it nowhere

namespace tool {
namespace {

std::atomic<int> caught_signal = 0;
std::atomic<pid_t> running_child = 0;

void pass_signal_on(int number) {
  // A second one is for a program that does not heed the first.
  const bool is_first = caught_signal.exchange(number) == 0;
  if (const pid_t child = running_child; child > 0) ::kill(child, is_first ? SIGTERM : SIGKILL);
}

}  // namespace

std::vector<std::string> command_line(int argc, char** argv) { return {argv + (argc > 0 ? 1 : 0), argv + argc}; }

void expand_wildcards(std::vector<std::string>&) {}

std::optional<double> time_of_last_change(const std::string& path) {
  struct stat found {};
  if (::stat(path.c_str(), &found) != 0) return std::nullopt;
  return static_cast<double>(found.st_mtime);
}

/// A run that starts at this instant is not kept out, since it asks for its lock several times.
bool is_locked(const std::string& logdir) {
  const int file = ::open((logdir + "/.lock").c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return false;
  const bool is_held = ::flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  ::close(file);
  return is_held;
}

std::string whole_path(const std::string& path) { return std::filesystem::canonical(path); }

std::error_code link_or_copy(const std::string& from, const std::string& to) {
  std::error_code error;
  std::filesystem::create_hard_link(whole_path(from), to, error);
  if (error) std::filesystem::copy_file(from, to, error);
  return error;
}

ScratchFolder::ScratchFolder()
    : path_(std::filesystem::absolute(std::filesystem::temp_directory_path()) / "tenter-verify-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) throw tenter::IoError("cannot create '{}': {}", path_, std::strerror(errno));
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    struct sigaction action {};
    if (::sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;  // as under nohup
    action.sa_handler = pass_signal_on;
    ::sigaction(number, &action, nullptr);
  }
}

std::string run_program(const std::vector<std::string>& command, const Variables& variables,
                        const std::string& output) {
  if (caught_signal != 0) throw tenter::Error("interrupted by signal {}", caught_signal.load());
  for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
  std::vector<std::string> words = command;
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();

  posix_spawn_file_actions_t streams;
  ::posix_spawn_file_actions_init(&streams);
  ::posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  ::posix_spawn_file_actions_adddup2(&streams, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, arguments[0], &streams, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&streams);
  if (error != 0) throw tenter::IoError("cannot start '{}': {}", command[0], std::strerror(error));

  running_child = child;
  int ending = 0;
  while (::waitpid(child, &ending, 0) < 0 && errno == EINTR) continue;
  running_child = 0;
  if (caught_signal != 0) throw tenter::Error("interrupted by signal {}", caught_signal.load());
  return WIFSIGNALED(ending) ? fmt::format("died of signal {}", WTERMSIG(ending))
                             : fmt::format("exited with {}", WEXITSTATUS(ending));
}

}  // namespace tool

#endif
