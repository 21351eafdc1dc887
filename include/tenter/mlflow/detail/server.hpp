// Where the tracking server is and how to sign in, from its URI and the MLFLOW_* variables.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/clock.hpp"
#include "tenter/core/errors.hpp"
#include "tenter/io/detail/parse_number.hpp"

namespace tenter::detail::mlflow {

/// Empty if it is not set.
inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

inline bool is_ascii_letter_or_digit(char letter) {
  return (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}

inline std::string lower_case(std::string text) {
  for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return text;
}

inline std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char letter : text) {
    const bool plain = is_ascii_letter_or_digit(letter) || std::string_view("-._~").find(letter) != std::string::npos;
    encoded += plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return encoded;
}

inline std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = 0;
    const char* digits = text.data() + i + 1;
    const bool escaped =
        text[i] == '%' && i + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += escaped ? static_cast<char>(byte) : text[i];
    if (escaped) i += 2;
  }
  return decoded;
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
  /// Throws a `ValueError` that quotes nothing of `uri`, since any part of a malformed one may be a password.
  explicit Server(std::string_view uri) {
    const std::string user_info = take_apart(trimmed(uri));
    sign_in(user_info);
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
  Seconds timeout{120};
  bool verify_tls = true;
  std::string ca_bundle = variable("MLFLOW_TRACKING_SERVER_CERT_PATH");
  std::string client_certificate = variable("MLFLOW_TRACKING_CLIENT_CERT_PATH");

 private:
  static std::string trimmed(std::string_view text) {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
    return std::string(text.substr(0, text.find_last_not_of(" \t\r\n") + 1));
  }

  /// Sets `url`, and returns what stood before an '@'.
  std::string take_apart(const std::string& uri) {
    const std::size_t scheme_end = uri.find("://");
    const std::string scheme = lower_case(uri.substr(0, scheme_end));
    if (scheme_end == std::string::npos || (scheme != "http" && scheme != "https")) {
      throw ValueError("the tracking URI must start with http:// or https://; `mlflow server` serves any other store");
    }
    const std::string rest = uri.substr(scheme_end + 3);
    const std::size_t at = rest.rfind('@');
    if (rest.find_first_of("?# \t\r\n") != std::string::npos || (at != std::string::npos && rest.find('/') < at)) {
      throw ValueError(
          "the tracking URI has a '?', a '#', a space, or an '@' after a '/'; percent-encode it, or give the password "
          "in MLFLOW_TRACKING_PASSWORD");
    }
    const std::string place = rest.substr(at + 1);
    const std::string host = place.substr(0, place.find('/'));
    const std::size_t colon = host.find(':', host.starts_with('[') ? host.find(']') : 0);
    if (host.empty() || (colon != std::string::npos && host.find_first_not_of("0123456789", colon + 1) < host.size())) {
      throw ValueError("the tracking URI has no host, or a port that is no number; write it as http://HOST:PORT");
    }
    url = scheme + "://" + place.substr(0, place.find_last_not_of('/') + 1);
    return at == std::string::npos ? "" : rest.substr(0, at);
  }

  /// The URI's credentials come first, then a name with a password, then a token.
  void sign_in(const std::string& user_info) {
    const std::string user = variable("MLFLOW_TRACKING_USERNAME");
    const std::string password = variable("MLFLOW_TRACKING_PASSWORD");
    const std::string token = trimmed(variable("MLFLOW_TRACKING_TOKEN"));
    const std::size_t colon = user_info.find(':');
    // A name with no password is a token in all but name.
    const bool has_password = colon != std::string::npos && colon + 1 < user_info.size();
    const std::string in_uri = has_password ? user_info.substr(colon + 1) : user_info.substr(0, colon);

    std::string basic;
    if (!user.empty() && !password.empty()) basic = base64(user + ":" + password);
    if (!user_info.empty()) basic = base64(percent_decoded(user_info) + (colon == std::string::npos ? ":" : ""));
    authorization = !basic.empty() ? "Basic " + basic : !token.empty() ? "Bearer " + token : "";
    if (authorization.find_first_of("\r\n") != std::string::npos) {
      throw ValueError("MLFLOW_TRACKING_TOKEN has a line break in it");
    }

    for (const std::string& secret :
         {password, token, in_uri, percent_decoded(in_uri), basic.substr(0, basic.find('='))}) {
      if (!secret.empty()) secrets_.insert(secrets_.end(), {secret, percent_encoded(secret)});
    }
    // The longest first, since one may hold another.
    std::sort(secrets_.begin(), secrets_.end(), [](const auto& a, const auto& b) { return a.size() > b.size(); });
  }

  std::vector<std::string> secrets_;
};

}  // namespace tenter::detail::mlflow
