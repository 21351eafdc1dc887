// The rules for Windows that any system can check.
#ifndef _WIN32
#include <fnmatch.h>
#endif

#include <random>

#include "support/catch.hpp"
#include "tenter/os/path.hpp"
#include "tenter/os/windows/pattern.hpp"

namespace windows_rules_test {
using namespace tenter::detail;

TEST_CASE("a path is forbidden on Windows if any of its names is") {
  for (const char* path : {"runs/a", "C:\\runs\\a", "//server/share/a", R"(\\?\C:\a)", "../a/./.lock", "null", "com10",
                           "a/", "caf\xC3\xA9"}) {
    CAPTURE(path);
    CHECK(windows_allows(path));
  }
  for (const char* path : {"runs/12:30/a", "C:/a:b", "a?", "a*", "a\"", "<a>", "a|b", "a\tb", "a./b", "a /b",
                           "runs/Nul", "com1.txt", "AUX\\a"}) {
    CAPTURE(path);
    CHECK_FALSE(windows_allows(path));
  }
}

#ifndef _WIN32
TEST_CASE("the patterns of Windows's side agree with fnmatch") {
  const std::vector<std::string> elements{"a", "b", "/", "*", "*", "?", "[ab]", "[!a]", "[a-c]", "[]a]", "[a-]", "\\*"};
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  int matched = 0;
  for (int i = 0; i < 5000; ++i) {
    std::string pattern;
    std::string name;
    for (auto count = random() % 5; count > 0; --count) pattern += elements[random() % elements.size()];
    for (auto count = random() % 5; count > 0; --count) name += "aabc/*]-"[random() % 8];
    const bool expected = ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
    if (matches_without_fnmatch(pattern, name) != expected) FAIL(pattern << " on " << name);
    matched += expected ? 1 : 0;
  }
  CHECK(matched > 300);
}
#endif

}  // namespace windows_rules_test
