// Takes the tracking URI apart, and escapes the parts of a query.
#pragma once

#include <curl/curl.h>

#include <memory>
#include <new>
#include <string>

#include "tenter/core/errors.hpp"

namespace tenter::detail::mlflow {

using CurlText = std::unique_ptr<char, decltype(&curl_free)>;

inline std::string percent_encoded(const std::string& text) {
  const CurlText encoded(curl_easy_escape(nullptr, text.c_str(), static_cast<int>(text.size())), &curl_free);
  if (!encoded) throw std::bad_alloc();
  return encoded.get();
}

/// Empty if the URL has no such part.
inline std::string url_part(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  curl_url_get(url, part, &text, flags);
  const CurlText owner(text, &curl_free);
  return text == nullptr ? "" : text;
}

struct TrackingUri {
  /// Throws a `ValueError` that quotes nothing of `uri`, since any part of a malformed one may be a password.
  explicit TrackingUri(std::string uri) {
    // MLflow's client ends a password at the last '@', and libcurl at the first.
    while (uri.find('@') != uri.rfind('@')) uri.replace(uri.find('@'), 1, "%40");

    const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), &curl_url_cleanup);
    const bool is_valid = curl_url_set(url.get(), CURLUPART_URL, uri.c_str(), 0) == CURLUE_OK;
    const std::string scheme = url_part(url.get(), CURLUPART_SCHEME);
    user = url_part(url.get(), CURLUPART_USER, CURLU_URLDECODE);
    password = url_part(url.get(), CURLUPART_PASSWORD, CURLU_URLDECODE);
    secret_as_written = url_part(url.get(), password.empty() ? CURLUPART_USER : CURLUPART_PASSWORD);
    curl_url_set(url.get(), CURLUPART_USER, nullptr, 0);
    curl_url_set(url.get(), CURLUPART_PASSWORD, nullptr, 0);
    address = url_part(url.get(), CURLUPART_URL);
    address.erase(address.find_last_not_of('/') + 1);

    // An '@' that is left may follow a password with a '/' in it, and a query may hold a token.
    if (!is_valid || (scheme != "http" && scheme != "https") || address.find_first_of("@?# ") != std::string::npos) {
      throw ValueError(
          "the tracking URI must be http://HOST:PORT or https://HOST:PORT, with a path if need be and no query. "
          "Percent-encode a password in it, or give that in MLFLOW_TRACKING_PASSWORD. `mlflow server` serves any other "
          "store");
    }
  }

  /// With no credentials in it, and no closing '/'.
  std::string address;
  std::string user;
  std::string password;
  /// The password, or else the name, which is then a token.
  std::string secret_as_written;
};

}  // namespace tenter::detail::mlflow
