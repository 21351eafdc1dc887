// The command line of `tenter`.
#include <CLI/CLI.hpp>
#include <cstdint>
#include <exception>
#include <string>
#include <tenter/version.hpp>

#include "commands.hpp"
#include "system.hpp"

namespace {

constexpr const char* overview = R"(Examples:
  tenter verify -- ./train --data small
  tenter status runs/*
  tenter plot runs/a runs/b -o curves.svg
`tenter COMMAND --help` says more. A command that cannot do its work exits with 3.)";

constexpr const char* verify_help = R"(Example:
  tenter verify --steps 500 -- ./train --data small

It runs the program twice unbroken, and then with several stops and resumes, and compares every step.
Whatever tenter would write goes to a scratch folder, and no sink or tracker gets a record.
Exit codes: 0 exact, 1 a resume differs, 2 two unbroken runs differ, 3 it could not try.)";

constexpr const char* status_help = R"(Examples:
  tenter status runs/*                a table
  tenter status runs/a --watch        one run with its curves, until it ends
  tenter status runs/* --json | jq '.[] | select(.state == "killed") | .run')";

constexpr const char* plot_help = R"(Examples:
  tenter plot runs/* -o curves.svg
  tenter plot runs/a runs/b --metric loss --log -o loss.svg)";

constexpr const char* fork_help = R"(Example:
  tenter fork runs/a/checkpoints/step-4300.safetensors runs/b
  ./train --logdir runs/b --rate 0.001)";

constexpr const char* show_help = R"(Example:
  tenter show runs/a/checkpoints/step-4300.safetensors

It exits with 1 if the file is damaged, or a weight is not finite.)";

int run(int argc, char** argv) {
  CLI::App app("Checks that a training resumes exactly, and shows its runs.", "tenter");
  app.set_version_flag("--version", "tenter " + std::to_string(TENTER_VERSION_MAJOR) + "." +
                                        std::to_string(TENTER_VERSION_MINOR) + "." +
                                        std::to_string(TENTER_VERSION_PATCH));
  app.require_subcommand(0, 1);
  app.allow_windows_style_options(false);  // "/runs" is a path
  const auto add_command = [&](const char* name, const char* purpose, const char* examples) {
    return app.add_subcommand(name, purpose)->footer(examples);
  };

  tool::VerifyOptions rehearsal;
  CLI::App* verify = add_command("verify", "Rehearse resumes of a program, and compare every step", verify_help);
  verify->add_option("--steps", rehearsal.steps, "How many steps to rehearse")
      ->check(CLI::Range(2, INT32_MAX).description(""))
      ->capture_default_str();
  verify->add_option("COMMAND", rehearsal.command, "The program and its arguments, after --")->required();

  tool::StatusOptions table;
  CLI::App* status = add_command("status", "Show the state, the step and the metrics of runs", status_help);
  status->add_option("RUN", table.runs, "Log directories")->required();
  status->add_option("-m,--metric", table.metrics, "Show this metric; may be repeated")->allow_extra_args(false);
  status->add_flag("--watch", table.watch, "Show it again as it changes, until every run has ended");
  status->add_flag("--json", table.json, "Print a JSON array on one line, with an object for each run");

  tool::PlotOptions figure;
  CLI::App* plot = add_command("plot", "Draw the curves of runs over each other", plot_help);
  plot->add_option("RUN", figure.runs, "Log directories")->required();
  plot->add_option("-o,--output", figure.output, "The SVG file to write")->required();
  plot->add_option("-m,--metric", figure.metrics, "Draw this metric; may be repeated")->allow_extra_args(false);
  plot->add_flag("--log", figure.logarithmic, "Give the curves that are above zero a logarithmic axis");

  std::string first;
  std::string second;
  CLI::App* diff = add_command("diff", "Compare the settings, the results and the curves of two runs",
                               "Example:\n  tenter diff runs/a runs/b");
  diff->add_option("A", first, "A log directory")->required();
  diff->add_option("B", second, "Another")->required();

  CLI::App* fork = add_command("fork", "Make a log directory whose run branches from a checkpoint", fork_help);
  fork->add_option("CHECKPOINT", first, "A checkpoint, or a run for its newest")->required();
  fork->add_option("FOLDER", second, "The new log directory")->required();

  bool all = false;
  CLI::App* show = add_command("show", "List the tensors of a file, and say whether it is sound", show_help);
  show->add_option("FILE", first, "A checkpoint, another safetensors file, or a run for its newest")->required();
  show->add_flag("--all", all, "Also list each entry of the hooks and the engine");

  app.footer(overview);
  try {
    const std::vector<std::string> arguments = tool::command_line(argc, argv);
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));  // CLI11 takes them from the back
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    tool::complain(std::string(error.what()) + "; see --help");
    return tool::could_not_try;
  }
  tool::expand_wildcards(table.runs);
  tool::expand_wildcards(figure.runs);
  if (*verify) return tool::verify(rehearsal);
  if (*status) return tool::status(table);
  if (*plot) return tool::plot(figure);
  if (*diff) return tool::diff(first, second);
  if (*fork) return tool::fork_run(first, second);
  if (*show) return tool::show(first, all);
  app.exit(CLI::CallForHelp());
  return tool::could_not_try;
}

}  // namespace

int main(int argc, char** argv) try { return run(argc, argv); } catch (const std::exception& error) {
  tool::complain(error.what());
  return tool::could_not_try;
}
