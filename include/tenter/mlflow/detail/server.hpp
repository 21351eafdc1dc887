// Where the tracking server is and how to sign in, from its URI, the variables and the file that MLflow's client reads.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <map>
#include <span>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/clock.hpp"
#include "tenter/core/errors.hpp"
#include "tenter/io/detail/parse_number.hpp"
#include "tenter/mlflow/detail/url.hpp"
#include "tenter/os/file.hpp"
#include "tenter/os/process.hpp"

namespace tenter::detail::mlflow {

/// Empty if it is not set.
inline std::string variable(const char* name) { return environment_variable(name); }

inline std::string lower_case(std::string text) {
  for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return text;
}

inline std::string trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
  return std::string(text.substr(0, text.find_last_not_of(" \t\r\n") + 1));
}

/// A variable whose value goes into a header.
inline std::string one_line_variable(const char* name) {
  std::string value = trimmed(variable(name));
  if (value.find_first_of("\r\n") != std::string::npos) throw ValueError("{} has a line break in it", name);
  return value;
}

/// The section [mlflow] of ~/.mlflow/credentials, as Python's configparser reads it: names are in lower case, and "%%"
/// is one '%'. A file that cannot be read holds nothing.
inline std::map<std::string, std::string> stored_credentials() {
  constexpr std::size_t longest = std::size_t{64} << 10U;
  std::string text(longest, '\0');
  try {
    const std::string path = variable("HOME") + "/.mlflow/credentials";
    if (!file_exists(path)) return {};
    text.resize(File(path, OpenMode::read).read(0, std::as_writable_bytes(std::span(text))));
  } catch (const IoError&) {
    return {};
  }
  std::map<std::string, std::string> entries;
  std::istringstream lines(text);
  std::string section;
  for (std::string line; std::getline(lines, line);) {
    line = trimmed(line);
    if (line.starts_with('[')) section = line.substr(0, line.find(']') + 1);
    const std::size_t sign = line.find_first_of("=:");
    if (section != "[mlflow]" || sign == std::string::npos) continue;
    std::string value = trimmed(line.substr(sign + 1));
    for (auto at = value.find("%%"); at != std::string::npos; at = value.find("%%", at + 1)) value.erase(at, 1);
    entries[lower_case(trimmed(line.substr(0, sign)))] = value;
  }
  return entries;
}

inline std::string base64(std::string_view bytes) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (std::size_t i = 0; i < bytes.size(); i += 3) {
    const std::string_view group = bytes.substr(i, 3);
    unsigned bits = 0;
    for (std::size_t k = 0; k < 3; ++k) bits = bits << 8U | (k < group.size() ? group[k] & 0xFFU : 0U);
    for (std::size_t k = 0; k < 4; ++k) text += k <= group.size() ? digits[bits >> (18 - 6 * k) & 63U] : '=';
  }
  return text;
}

class Server {
 public:
  /// Throws a `ValueError` that quotes no credential.
  explicit Server(std::string_view uri) {
    const TrackingUri parts(trimmed(uri));
    url = parts.address;
    sign_in(parts);
    for (const char* name : {"MLFLOW_TRACKING_SERVER_CERT_PATH", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}) {
      if (trusted_certificates.empty()) trusted_certificates = variable(name);
    }
    if (const std::string text = variable("MLFLOW_HTTP_REQUEST_TIMEOUT"); !text.empty()) {
      timeout = Seconds(std::min(parse_number(text).value_or(0), 1e6));
      if (timeout <= Seconds(0)) throw ValueError("MLFLOW_HTTP_REQUEST_TIMEOUT must be a positive number of seconds");
    }
    const std::string insecure = lower_case(variable("MLFLOW_TRACKING_INSECURE_TLS"));
    verify_tls = insecure != "true" && insecure != "1";
  }

  /// For text that is about to be shown or sent, and that others wrote.
  std::string without_secrets(std::string text) const {
    for (const std::string& secret : secrets_) {
      for (auto at = text.find(secret); at != std::string::npos; at = text.find(secret, at + 3)) {
        text.replace(at, secret.size(), "***");
      }
    }
    return text;
  }

  /// With no credentials in it, and no closing '/'.
  std::string url;
  /// The value of that header, if there is to be one.
  std::string authorization;
  std::string workspace = one_line_variable("MLFLOW_WORKSPACE");
  Seconds timeout{120};
  bool verify_tls = true;
  /// A file or a folder, in place of the system's.
  std::string trusted_certificates;
  std::string client_certificate = variable("MLFLOW_TRACKING_CLIENT_CERT_PATH");

 private:
  /// The URI's credentials come first, then a name with a password, then a token. A variable wins over the file.
  void sign_in(const TrackingUri& uri) {
    std::map<std::string, std::string> stored = stored_credentials();
    const auto credential = [&](const char* name) {
      return variable(name).empty() ? stored[lower_case(name)] : variable(name);
    };
    const std::string user = credential("MLFLOW_TRACKING_USERNAME");
    const std::string password = credential("MLFLOW_TRACKING_PASSWORD");
    const std::string token = one_line_variable("MLFLOW_TRACKING_TOKEN");

    std::string basic;
    if (!user.empty() && !password.empty()) basic = base64(user + ":" + password);
    if (!uri.secret_as_written.empty()) basic = base64(uri.user + ":" + uri.password);
    authorization = !basic.empty() ? "Basic " + basic : !token.empty() ? "Bearer " + token : "";

    const std::string in_uri = uri.password.empty() ? uri.user : uri.password;
    for (const std::string& secret :
         {password, token, in_uri, uri.secret_as_written, basic.substr(0, basic.find('='))}) {
      if (!secret.empty()) secrets_.insert(secrets_.end(), {secret, percent_encoded(secret)});
    }
    // The longest first, since one may hold another.
    std::sort(secrets_.begin(), secrets_.end(), [](const auto& a, const auto& b) { return a.size() > b.size(); });
  }

  std::vector<std::string> secrets_;
};

}  // namespace tenter::detail::mlflow
