// The debugger's prompt: reads lines, finds their commands, and turns every mistake into a hint.
#pragma once

#include <algorithm>
#include <cstdio>
#include <exception>
#include <functional>
#include <istream>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/detail/format.hpp"
#include "tenter/core/detail/suggest.hpp"
#include "tenter/core/detail/terminal_text.hpp"
#include "tenter/debug/detail/command.hpp"
#include "tenter/os/terminal.hpp"

namespace tenter::detail {

struct Command {
  /// The name first, and then its other spellings.
  std::vector<std::string> names{};
  std::string_view arguments{};
  std::string_view help{};
  std::function<void(CommandLine&)> action{};

  std::string usage() const { return arguments.empty() ? names[0] : fmt::format("{} {}", names[0], arguments); }
};

class Console {
 public:
  /// A null stream stands for the standard one.
  Console(std::istream* input, std::ostream* output) : input_(input), output_(output) {}

  /// False where a prompt would wait for nobody: in a batch job, in the background, or with the output in a file.
  bool attended() const {
    if (input_) return true;
    return owns_keyboard() && (output_ || is_terminal(stdout));
  }

  template <class... Args>
  void say(fmt::format_string<Args...> format, Args&&... args) {
    put(escape_controls(fmt::format(format, std::forward<Args>(args)...)) + "\n");
  }

  /// Serves commands until one of them makes `done` true. Returns false if the input ends first.
  bool serve(std::string_view prompt, std::vector<Command> commands, const bool& done) {
    commands.push_back({{"help", "h", "?"}, "", "show this list", [&](CommandLine&) { help(commands); }});
    while (!done) {
      const auto line = read(prompt);
      if (!line) return false;
      obey(*line, commands);
    }
    return true;
  }

  /// For the start of a new session.
  void reopen() { ended_ = false; }

 private:
  void obey(const std::string& text, const std::vector<Command>& commands) {
    const Command* command = nullptr;
    try {
      CommandLine line(text);
      const auto name = line.optional_word();
      if (!name) return;
      command = &find(*name, commands);
      command->action(line);
    } catch (const UsageError& error) {
      say("{}{}", error.what(), command ? "; usage: " + command->usage() : "");
    } catch (const std::exception& error) {
      say("{}", error.what());
    }
  }

  static const Command& find(const std::string& name, const std::vector<Command>& commands) {
    std::vector<std::string> names;
    for (const Command& command : commands) {
      if (std::count(command.names.begin(), command.names.end(), name) > 0) return command;
      names.push_back(command.names[0]);
    }
    throw NotFoundError("no command '{}' ('help' lists them); {}", name, suggest(name, names));
  }

  void help(const std::vector<Command>& commands) {
    for (const Command& command : commands) {
      say("  {:<36}{}{}", command.usage(), command.help, command.names.size() > 1 ? " (" + command.names[1] + ")" : "");
    }
  }

  std::optional<std::string> read(std::string_view prompt) {
    if (ended_) return std::nullopt;
    put(prompt);
    std::string line;
    int letter = 0;
    while ((letter = input_ ? input_->get() : std::getchar()) != EOF && letter != '\n')
      line += static_cast<char>(letter);
    ended_ = letter == EOF && line.empty();
    // A terminal has echoed the line already.
    if (input_ || ended_) say("{}", line);
    return ended_ ? std::nullopt : std::optional(line);
  }

  void put(std::string_view text) {
    if (output_) {
      *output_ << text << std::flush;
    } else {
      write_to_console(stdout, text);
    }
  }

  std::istream* input_;
  std::ostream* output_;
  bool ended_ = false;
};

}  // namespace tenter::detail
