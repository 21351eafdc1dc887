// What only Windows does: its paths, its files that readers hold, and its console.
#include <fcntl.h>
#include <io.h>
#include <windows.h>

#include <cstdlib>
#include <memory>
#include <tenter/os/c_random.hpp>
#include <tenter/os/machine.hpp>
#include <tenter/os/process.hpp>
#include <tenter/os/terminal.hpp>
#include <tenter/tenter.hpp>
#include <thread>

#include "support/catch.hpp"
#include "support/rig.hpp"
#include "support/temp_dir.hpp"

namespace {

using namespace tenter;
using namespace support;
using detail::list_folder;
using detail::path_text;
using B = Loop<>;
using OwnedHandle = std::unique_ptr<void, decltype(&::CloseHandle)>;

/// As Python's `open` does, and so TensorBoard: others may write, but not rename or remove.
OwnedHandle hold(const std::filesystem::path& path) {
  const HANDLE file =
      ::CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr, OPEN_EXISTING, 0, nullptr);
  REQUIRE(file != INVALID_HANDLE_VALUE);
  return {file, &::CloseHandle};
}

/// Each step sets a new best score.
struct Launch : Rig<B> {
  Launch(const std::filesystem::path& logdir, std::int64_t steps, const std::string& metric = "score")
      : trainer(backend, "train", {.session = {.clock = clock, .log = log}, .max_steps = steps}) {
    trainer.add(Recorder<B>([this, metric](const std::string& event, SessionRunContext<B>& context) {
      if (event == "after_step") context.metrics().scalar(metric, w);
    }));
    trainer.add<MaxSaver>({.logdir = logdir, .metric = metric});
    add_defaults(trainer, {.logdir = logdir, .checkpoint_every = {.steps = 2}});
  }
  Trainer<B> trainer;
};

std::vector<std::filesystem::path> event_files(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  for (const std::string& name : list_folder(path_text(folder))) {
    if (name.starts_with("events.")) files.push_back(folder / name);
  }
  return files;
}

/// Runs the handlers on a new thread, through the function with which Windows does that.
OwnedHandle send(DWORD event) {
  const FARPROC routine = ::GetProcAddress(::GetModuleHandleW(L"kernel32.dll"), "CtrlRoutine");
  REQUIRE(routine != nullptr);
  const auto start = reinterpret_cast<LPTHREAD_START_ROUTINE>(reinterpret_cast<void (*)()>(routine));
  OwnedHandle thread(::CreateThread(nullptr, 0, start, reinterpret_cast<void*>(std::uintptr_t{event}), 0, nullptr),
                     &::CloseHandle);
  while (detail::SignalCatcher::caught == 0) std::this_thread::yield();
  return thread;
}

TEST_CASE("a run resumes in a folder whose path is long, has backslashes, and fits no code page") {
  const TempDir dir;
  const std::wstring name = L"\u8a13\u7df4 \u00e9\u03b1\U0001F600" + std::wstring(70, L'x');
  const std::filesystem::path logdir = dir.path() / name / name / name / name;
  REQUIRE(logdir.native().size() > MAX_PATH);
  Launch(logdir, 3).trainer.train();
  Launch again(logdir, 5);
  CHECK(again.trainer.step() == 3);
  CHECK(again.trainer.train().ok());
  CHECK(std::filesystem::directory_iterator(dir.path())->path().filename() == name);
  CHECK(read_checkpoint(list_checkpoints(logdir).back().path).at("w").scalar() == 5);
  CHECK_THAT(again.log->text(), !has("warning"));
}

TEST_CASE("a name that Windows forbids is refused in a folder, and changed for a metric") {
  const TempDir dir;
  const std::string name = GENERATE("12:30", "nul", "run.");
  CHECK_ERROR(Launch(path_text(dir.path()) + "/" + name, 1).trainer.train(), IoError, "Windows allows no name");
  CHECK(list_folder(path_text(dir.path())).empty());

  Launch(dir.path(), 1, "top:1\\all?").trainer.train();
  CHECK(SafetensorsReader(dir / "max-top_1_all_.safetensors").metadata().at("metric") == "top:1\\all?");
}

TEST_CASE("two savers whose files differ only in case are refused") {
  const TempDir dir;
  Launch launch(dir.path(), 1);
  launch.trainer.add<MaxSaver>({.logdir = dir.path(), .metric = "Score"});
  CHECK_ERROR(launch.trainer.train(), ValueError, "would both write");
}

TEST_CASE("a drive that does not exist is an error") {
  REQUIRE((::GetLogicalDrives() & 1U << ('Q' - 'A')) == 0);
  CHECK_ERROR(detail::create_folder("Q:/runs/a"), IoError, "cannot create the folder 'Q:/'");
}

TEST_CASE("a fresh start sets aside the event file that TensorBoard holds") {
  const TempDir dir;
  Launch(dir.path(), 3).trainer.train();
  const std::filesystem::path held = event_files(dir.path()).at(0);
  const std::string records = read_file(held);
  const OwnedHandle reader = hold(held);
  for (int start = 0; start < 2; ++start) {  // the second finds the emptied file, and cannot remove it
    std::filesystem::remove_all(dir / "checkpoints");
    Launch fresh(dir.path(), 2);
    CHECK(fresh.trainer.train().ok());
    CHECK_THAT(fresh.log->text(), !has("warning"));
  }
  CHECK(read_file(dir / "earlier-1" / held.filename()) == records);
  CHECK(read_file(held).empty());
}

TEST_CASE("a resume goes back to its checkpoint while readers hold the metric files") {
  const TempDir dir;
  Launch(dir.path(), 3).trainer.train();
  std::filesystem::remove(dir / "checkpoints/step-3.safetensors");
  const std::filesystem::path held = event_files(dir.path()).at(0);
  const OwnedHandle readers[] = {hold(held), hold(dir / "metrics.csv")};
  Launch again(dir.path(), 4);
  CHECK(again.trainer.step() == 2);
  CHECK(again.trainer.train().ok());
  CHECK(read_file(held).empty());
  CHECK_THAT(read_file(dir / "metrics.csv"), has("4,\"score\",4") && !has("\r"));
}

TEST_CASE("the best weights wait for a program that has their file open, while training goes on") {
  const TempDir dir;
  Launch launch(dir.path(), 4);
  OwnedHandle reader(nullptr, &::CloseHandle);
  launch.during_train = [&] {
    while (launch.w == 2 && !std::filesystem::exists(dir / "checkpoints/step-2.safetensors")) std::this_thread::yield();
    if (launch.w == 2) reader = hold(dir / "max-score.safetensors");
  };
  launch.trainer.add(Recorder<B>([&](const std::string&, SessionRunContext<B>&) {
    if (launch.log->text().find("close that program") != std::string::npos) reader.reset();
  }));
  CHECK(launch.trainer.train().ok());
  CHECK_THAT(launch.log->text(), has("a file is in use") && has("max-score.safetensors") && has("the file is free"));
  CHECK(read_safetensors(dir / "max-score.safetensors").at("w").scalar() == 4);
}

TEST_CASE("the state of rand() is read without disturbing it, and set") {
  std::srand(GENERATE(1U, 12345U, 0xFFFFFFFFU));
  const std::string state = detail::c_random_state();
  const std::vector<int> draws{std::rand(), std::rand(), std::rand()};
  CHECK(detail::c_random_state() != state);
  detail::set_c_random_state(state);
  CHECK(std::vector<int>{std::rand(), std::rand(), std::rand()} == draws);
  std::srand(1);
  detail::c_random_state();
  CHECK(std::rand() == 41);
}

TEST_CASE("the machine tells its name and its memory, and a variable keeps its characters") {
  CHECK_FALSE(detail::host_name().empty());
  CHECK(detail::resident_memory().value() < detail::memory_size());
  CHECK_FALSE(detail::device_memory());
  const std::wstring value = L"\u8a13" + std::wstring(300, L'x');
  ::SetEnvironmentVariableW(L"TENTER_TEST", value.c_str());
  CHECK(detail::environment_variable("TENTER_TEST") == "\xE8\xA8\x93" + std::string(300, 'x'));
}

TEST_CASE("a process counts as gone once it has ended, though a handle to it is open") {
  STARTUPINFOW options{};
  options.cb = sizeof options;
  PROCESS_INFORMATION child{};
  std::wstring command = L"cmd.exe";
  REQUIRE(::CreateProcessW(nullptr, command.data(), nullptr, nullptr, FALSE, CREATE_SUSPENDED, nullptr, nullptr,
                           &options, &child));
  const OwnedHandle handles[] = {{child.hProcess, &::CloseHandle}, {child.hThread, &::CloseHandle}};
  CHECK(detail::process_is_alive(static_cast<int>(child.dwProcessId)));
  ::TerminateProcess(child.hProcess, 1);
  ::WaitForSingleObject(child.hProcess, INFINITE);
  CHECK_FALSE(detail::process_is_alive(static_cast<int>(child.dwProcessId)));
}

// It needs a console, which under_wine.py gives it.
TEST_CASE("a console shows UTF-8 whatever its code page, and is asked to heed escape sequences", "[.console]") {
  const HANDLE screen =
      ::CreateConsoleScreenBuffer(GENERIC_READ | GENERIC_WRITE, 0, nullptr, CONSOLE_TEXTMODE_BUFFER, nullptr);
  REQUIRE(screen != INVALID_HANDLE_VALUE);
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(
      ::_fdopen(::_open_osfhandle(reinterpret_cast<std::intptr_t>(screen), _O_WRONLY), "w"), &std::fclose);
  ConsoleLog log(stream.get());
  CONSOLE_SCREEN_BUFFER_INFO size{};
  DWORD mode = 0;
  REQUIRE((::GetConsoleScreenBufferInfo(screen, &size) && ::GetConsoleMode(screen, &mode)));
  CHECK((mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0);
  CHECK(log.columns() == size.srWindow.Right - size.srWindow.Left + 1);
  log.info("\xCE\xB1 \xE2\x96\x88");
  std::wstring shown(3, L'\0');
  DWORD count = 0;
  REQUIRE(::ReadConsoleOutputCharacterW(screen, shown.data(), 3, {0, 0}, &count));
  CHECK(shown == L"\u03b1 \u2588");

  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> nothing(std::fopen("NUL", "w"), &std::fclose);
  CHECK_FALSE(detail::is_terminal(nothing.get()));
}

// Last, since the handler of a closing console never returns.
TEST_CASE("Ctrl-C, Ctrl-Break and the closing of the console preempt, and the last waits for the process to exit") {
  const DWORD event = GENERATE(CTRL_C_EVENT, CTRL_BREAK_EVENT, CTRL_CLOSE_EVENT);
  const TempDir dir;
  Launch launch(dir.path(), 10);
  OwnedHandle handler(nullptr, &::CloseHandle);
  launch.during_train = [&] {
    if (launch.w == 2) handler = send(event);
  };
  CHECK(launch.trainer.train().exit_code() == 75);
  CHECK(list_checkpoints(dir.path()).back().step == 3);
  const bool closes = event == CTRL_CLOSE_EVENT;
  CHECK(::WaitForSingleObject(handler.get(), closes ? 100 : INFINITE) == (closes ? WAIT_TIMEOUT : WAIT_OBJECT_0));
}

}  // namespace
