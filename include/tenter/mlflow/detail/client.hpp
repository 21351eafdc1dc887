// Calls MLflow's REST routes, and turns what goes wrong into a `Failure` that is fit to be shown.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <utility>

#include "tenter/io/detail/excerpt.hpp"
#include "tenter/io/detail/parse_number.hpp"
#include "tenter/mlflow/detail/transport.hpp"

namespace tenter::detail::mlflow {

using Json = nlohmann::json;

struct Failure : std::runtime_error {
  Failure(long status, const std::string& message, Seconds retry_after = {})
      : std::runtime_error(message), status(status), retry_after(retry_after) {}

  /// The server will say the same until somebody changes something.
  bool is_refusal() const { return status >= 300 && status < 500 && status != 408 && status != 429; }

  long status;
  Seconds retry_after;
};

/// Replies leave out empty lists.
inline const Json& list_in(const Json& object, const char* name) {
  static const Json none = Json::array();
  const auto found = object.find(name);
  return found == object.end() ? none : *found;
}

/// Protobuf's JSON may spell a 64-bit integer as a string.
inline std::int64_t integer_in(const Json& object, const char* name) {
  const Json value = object.value(name, Json(0));
  return value.is_string() ? parse_integer(value.get<std::string>()).value() : value.get<std::int64_t>();
}

class Client {
 public:
  Client(Server server, std::shared_ptr<Transport> transport)
      : server_(std::move(server)), transport_(std::move(transport)) {}

  const Server& server() const { return server_; }
  void cancel() const { transport_->cancel(); }

  Json get(const std::string& route, const std::string& query) const { return call(route, "?" + query, ""); }
  /// Bytes that are not UTF-8, to which the server would answer 500, become U+FFFD.
  Json post(const std::string& route, const Json& body) const {
    return call(route, "", body.dump(-1, ' ', false, Json::error_handler_t::replace));
  }

 private:
  Json call(const std::string& route, const std::string& query, const std::string& body) const {
    const Reply reply = transport_->send(server_, "/api/2.0/mlflow/" + route + query, body);
    if (reply.status == 0) throw Failure(0, server_.without_secrets(reply.body));
    Json answer = Json::parse(reply.body, nullptr, false);
    if (reply.status == 200 && answer.is_object()) return answer;
    throw Failure(reply.status, fmt::format("{} gave HTTP {}{}", route, reply.status, explain(reply.status, answer)),
                  reply.retry_after);
  }

  /// Only MLflow's own message is quoted: a gateway's page, or a reply to a failed sign-in, may echo a credential in
  /// a spelling that `without_secrets` does not know.
  std::string explain(long status, const Json& answer) const {
    if (status == 401) return "; check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN";
    if (status == 403) return "; check this account's permissions, and the server's --allowed-hosts";
    if (status >= 300 && status < 400) return ", a redirect; give the tracking URI that it leads to";
    if (answer.contains("error_code") && answer.contains("message") && answer["message"].is_string()) {
      return ": " + excerpt(server_.without_secrets(answer["message"].get<std::string>()), 200);
    }
    return status == 200 || status == 404 ? ", but not from MLflow; check the tracking URI" : "";
  }

  Server server_;
  std::shared_ptr<Transport> transport_;
};

}  // namespace tenter::detail::mlflow
