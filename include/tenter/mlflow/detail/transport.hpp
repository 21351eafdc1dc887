// One HTTP request and its reply, through libcurl, behind a seam that a test can replace.
#pragma once

#include <curl/curl.h>

#include <atomic>
#include <memory>
#include <string>

#include "tenter/mlflow/detail/server.hpp"

namespace tenter::detail::mlflow {

struct Reply {
  /// 0 if no whole reply came. The server may have acted all the same, and `body` says what went wrong.
  long status = 0;
  std::string body{};
  Seconds retry_after{};
};

class Transport {
 public:
  virtual ~Transport() = default;
  /// A GET if `json` is empty, and otherwise a POST. It is sent once at most.
  virtual Reply send(const Server& server, const std::string& path, const std::string& json) = 0;
  /// From any thread: the request under way, and every later one, fails at once.
  virtual void cancel() = 0;
};

class CurlTransport final : public Transport {
 public:
  CurlTransport() {
    static const bool ready = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
    if (ready) multi_.reset(curl_multi_init());
  }

  Reply send(const Server& server, const std::string& path, const std::string& json) override {
    Reply reply;
    char error[CURL_ERROR_SIZE] = "";
    Owned<curl_slist> headers(curl_slist_append(nullptr, "Expect:"));
    const Owned<CURL> request(curl_easy_init());
    if (!multi_ || !request || !headers) return {0, "libcurl could not start"};
    if (!json.empty()) curl_slist_append(headers.get(), "Content-Type: application/json");
    if (!server.authorization.empty()) {
      curl_slist_append(headers.get(), ("Authorization: " + server.authorization).c_str());
    }
    if (!server.workspace.empty()) {
      curl_slist_append(headers.get(), ("X-MLFLOW-WORKSPACE: " + server.workspace).c_str());
    }

    const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(request.get(), option, value); };
    set(CURLOPT_URL, (server.url + path).c_str());
    set(CURLOPT_HTTPHEADER, headers.get());
    set(CURLOPT_USERAGENT, "tenter");
    if (!json.empty()) set(CURLOPT_POSTFIELDS, json.c_str());
    set(CURLOPT_WRITEFUNCTION, &receive);
    set(CURLOPT_WRITEDATA, &reply.body);
    set(CURLOPT_ERRORBUFFER, +error);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TIMEOUT_MS, static_cast<long>(server.timeout.count() * 1000) + 1);
    // When a reused connection dies without a reply, libcurl sends the request again: `runs/create` would make two
    // runs.
    set(CURLOPT_FORBID_REUSE, 1L);
#if LIBCURL_VERSION_NUM >= 0x075700
    set(CURLOPT_QUICK_EXIT, 1L);  // or giving up a request would wait for the name lookup
#endif
    set(CURLOPT_SSL_VERIFYPEER, server.verify_tls ? 1L : 0L);
    set(CURLOPT_SSL_VERIFYHOST, server.verify_tls ? 2L : 0L);
    if (const std::string& path = server.trusted_certificates; !path.empty() && server.url.starts_with("https:")) {
      const bool is_folder = file_status(path).value_or(FileStatus()).is_folder;
      set(CURLOPT_CAINFO, is_folder ? nullptr : path.c_str());
      set(CURLOPT_CAPATH, is_folder ? path.c_str() : nullptr);
    }
    if (!server.client_certificate.empty()) set(CURLOPT_SSLCERT, server.client_certificate.c_str());

    if (const CURLcode result = perform(request.get()); result != CURLE_OK) {
      // The detailed message for a bad proxy setting quotes it, with its password.
      const bool detailed = error[0] != '\0' && std::string_view(error).find('@') == std::string::npos;
      return {0, detailed ? error : curl_easy_strerror(result)};
    }
    curl_off_t wait = 0;
    curl_easy_getinfo(request.get(), CURLINFO_RESPONSE_CODE, &reply.status);
    curl_easy_getinfo(request.get(), CURLINFO_RETRY_AFTER, &wait);
    reply.retry_after = Seconds(static_cast<double>(wait));
    return reply;
  }

  void cancel() override {
    cancelled_ = true;
    if (multi_) curl_multi_wakeup(multi_.get());
  }

 private:
  struct Free {
    void operator()(curl_slist* list) const { curl_slist_free_all(list); }
    void operator()(CURL* request) const { curl_easy_cleanup(request); }
  };
  struct FreeMulti {
    void operator()(CURLM* multi) const { curl_multi_cleanup(multi); }
  };
  template <class T>
  using Owned = std::unique_ptr<T, Free>;

  static std::size_t receive(char* bytes, std::size_t, std::size_t count, void* to) noexcept {
    constexpr std::size_t longest = std::size_t{64} << 20U;
    auto& body = *static_cast<std::string*>(to);
    if (body.size() + count > longest) return 0;
    body.append(bytes, count);
    return count;
  }

  /// As `curl_easy_perform`, which no other thread could interrupt.
  CURLcode perform(CURL* request) {
    CURLcode result = CURLE_ABORTED_BY_CALLBACK;
    curl_multi_add_handle(multi_.get(), request);
    for (int running = 1; !cancelled_ && curl_multi_perform(multi_.get(), &running) == CURLM_OK && running > 0;) {
      if (curl_multi_poll(multi_.get(), nullptr, 0, 1000, nullptr) != CURLM_OK) break;
    }
    int left = 0;
    if (const CURLMsg* done = curl_multi_info_read(multi_.get(), &left)) result = done->data.result;
    curl_multi_remove_handle(multi_.get(), request);
    return result;
  }

  std::unique_ptr<CURLM, FreeMulti> multi_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace tenter::detail::mlflow
