// conformance [DIR]: replays DIR/behaviour.json and DIR/numerics.json, and fails on any mismatch.
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>

#include "conformance/driver.hpp"
#include "conformance/numerics.hpp"

namespace {

namespace fs = std::filesystem;

const char* const project_data = TENTER_SOURCE_DIR "/tests/conformance/data";

nlohmann::json read_json(const fs::path& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  try {
    return nlohmann::json::parse(file);
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error(path.string() + ": " + error.what());
  }
}

/// The expectations that replace recorded ones, by case. Each must be for a case that is recorded beside it.
std::map<std::string, nlohmann::json> read_amendments(const fs::path& data) {
  const nlohmann::json cases = read_json(data / "behaviour.json").at("cases");
  std::map<std::string, nlohmann::json> amendments;
  for (const auto& entry : fs::directory_iterator(data / "amended")) {
    if (entry.path().extension() != ".json") continue;
    const nlohmann::json amendment = read_json(entry.path());
    const auto refuse = [&](const char* why) { throw std::runtime_error(entry.path().string() + why); };
    const auto is_amended = [&](const nlohmann::json& test_case) { return test_case.at("id") == amendment.at("id"); };
    if (amendment.value("reason", "").empty()) refuse(" gives no reason");
    if (std::none_of(cases.begin(), cases.end(), is_amended)) refuse(" has an id that matches no case");
    if (!amendments.emplace(amendment.at("id"), amendment).second) refuse(" has the id of another amendment");
  }
  return amendments;
}

/// Applies the edits to the recorded trace, so that all the rest of it is still checked.
nlohmann::json amended(nlohmann::json events, const nlohmann::json& amendment) {
  const nlohmann::json& edits = amendment.at("edits");
  for (auto edit = edits.rbegin(); edit != edits.rend(); ++edit) {
    const std::ptrdiff_t first = edit->at("event").get<std::ptrdiff_t>() - 1;
    const nlohmann::json& recorded = edit->at("recorded");
    if (first < 0 || first + std::ssize(recorded) > std::ssize(events) ||
        !std::equal(recorded.begin(), recorded.end(), events.begin() + first)) {
      throw std::runtime_error(fmt::format("the amendment does not fit the recorded event {}", first + 1));
    }
    const auto gap = events.erase(events.begin() + first, events.begin() + first + std::ssize(recorded));
    events.insert(gap, edit->at("tenter").begin(), edit->at("tenter").end());
  }
  return events;
}

void expect_trace(const nlohmann::json& setup, const nlohmann::json& expected, const std::string& which = "") {
  const auto difference = behaviour::first_difference(expected, behaviour::play(setup));
  if (difference) throw std::runtime_error(which + *difference);
}

void replay_amended(const nlohmann::json& test_case, const nlohmann::json& amendment) {
  expect_trace(test_case.at("setup"), amended(test_case.at("expect"), amendment));
  for (const nlohmann::json& variant : amendment.value("variants", nlohmann::json::array())) {
    expect_trace(test_case.at("setup").patch(variant.at("patch")), variant.value("expect", test_case.at("expect")),
                 variant.at("about").get<std::string>() + " ");
  }
}

struct Tally {
  template <class Check>
  void count(const nlohmann::json& test_case, Check check) {
    try {
      check();
      ++passed;
    } catch (const std::exception& error) {
      fmt::print("FAILED {}: {}\n", test_case.value("id", "a case without an id"), error.what());
      ++failed;
    }
  }

  int passed = 0;
  int failed = 0;
};

Tally replay(const fs::path& data) {
  const nlohmann::json behaviours = read_json(data / "behaviour.json");
  const nlohmann::json numerics = read_json(data / "numerics.json");
  const auto amendments = read_amendments(fs::is_directory(data / "amended") ? data : project_data);
  Tally tally;
  for (const nlohmann::json& test_case : behaviours.at("cases")) {
    tally.count(test_case, [&] {
      const auto amendment = amendments.find(test_case.at("id"));
      if (amendment != amendments.end()) return replay_amended(test_case, amendment->second);
      expect_trace(test_case.at("setup"), test_case.at("expect"));
    });
  }
  for (const nlohmann::json& test_case : numerics.at("cases")) {
    tally.count(test_case, [&] { conformance::replay_numerics_case(test_case, numerics.at("tolerance")); });
  }
  return tally;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc > 2) throw std::runtime_error("usage: conformance [DIR]");
    const Tally tally = replay(argc > 1 ? argv[1] : project_data);
    // Nothing is ever skipped: a case that cannot be played fails.
    fmt::print("{} passed, {} failed, 0 skipped\n", tally.passed, tally.failed);
    return tally.failed == 0 && tally.passed > 0 ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "conformance: {}\n", error.what());
    return 2;
  }
}
