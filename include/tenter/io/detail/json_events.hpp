// Reads JSON text as a series of events, without building a document.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace tenter::detail {

/// `nlohmann::json::sax_parse`, which calls a member of `receiver` for each event.
template <class Receiver>
void parse_json_events(std::string_view text, Receiver& receiver) {
  const char* begin = text.data();
  const char* end = begin + text.size();
#if NLOHMANN_JSON_VERSION_MAJOR == 3 && NLOHMANN_JSON_VERSION_MINOR <= 12
  // That function would also compile readers of five binary formats for each receiver. This is its branch for text,
  // which only the releases up to 3.12 are known to have in this form.
  using Parser = nlohmann::detail::parser<nlohmann::json, decltype(nlohmann::detail::input_adapter(begin, end))>;
  Parser(nlohmann::detail::input_adapter(begin, end)).sax_parse(&receiver);
#else
  nlohmann::json::sax_parse(begin, end, &receiver);
#endif
}

}  // namespace tenter::detail
