// The adapters, wrappers and stock callbacks, built from the arguments of the originals.
#include <algorithm>
#include <sstream>

#include "conformance/pieces.hpp"
#include "tenter/core/adapters/callback_factory.hpp"
#include "tenter/core/adapters/callback_to_hook.hpp"
#include "tenter/stock/print/progress_bar.hpp"
#include "tenter/stock/print/tensor_printer.hpp"
#include "tenter/stock/stop/session_run_timeout.hpp"
#include "tenter/stock/wrap/enable_callback_if.hpp"
#include "tenter/stock/wrap/periodic_callback.hpp"
#include "tenter/stock/wrap/periodic_trigger.hpp"

namespace behaviour {
using namespace tenter;

namespace {

Piece callback_factory(World& world, const Json& spec) {
  const auto slot = [&](const char* event) -> EventFunction<> {
    if (!spec.contains(event)) return {};
    const auto emit = [&world, who = spec.at("name").get<std::string>(), event](Context& context) {
      world.trace.emit(who, event, World::counters(context));
    };
    return emit;
  };
  CallbackFactoryOptions<> options{.setup_graph = slot("setup_graph"),
                                   .before_train = slot("before_train"),
                                   .trigger = slot("trigger"),
                                   .after_train = slot("after_train")};
  options.chief_only = spec.value("chief_only", options.chief_only);
  return std::make_shared<CallbackFactory<>>(options);
}

EnableCallbackIfOptions<> counter_is_one_of(const Json& condition) {
  return {[condition](Context& context) {
    const Json counters = {
        {"epoch_num", context.epoch_num()}, {"local_step", context.local_step()}, {"global_step", context.step()}};
    const Json& allowed = condition.at("in");
    return std::count(allowed.begin(), allowed.end(), counters.at(condition.at("counter").get<std::string>())) > 0;
  }};
}

std::vector<NodeName> plain_names(const Json& spec) {
  const auto names = spec.value("names", std::vector<std::string>());
  return {names.begin(), names.end()};
}

/// Reads lines such as "step 3: z = 0.5". The recordings spell a value with ":0".
Piece tensor_printer(World& world, const Json& spec) {
  const auto printed = [&world, who = spec.at("name").get<std::string>()](const std::string& line) {
    const auto name = line.find(": ") + 2;
    const auto equals = line.find(" = ");
    world.trace.emit(who, "print",
                     {{"name", line.substr(name, equals - name) + ":0"},
                      {"value", from_number(std::stod(line.substr(equals + 3)))}});
  };
  return tapped(world, spec, TensorPrinter({.names = plain_names(spec)}), {.printed = printed});
}

/// Reads the terminal: status lines such as "epoch 1/2  [=> ]  50% 1/2  loss=0.5", and then the line that stays.
Piece progress_bar(World& world, const Json& spec) {
  const std::string who = spec.at("name");
  const auto drew = [&world, who, shown = 0](const std::string& line) mutable {
    if (line.empty()) return;
    std::istringstream words(line.substr(line.find('%') + 1));
    int done = 0;
    int total = 0;
    char slash = 0;
    words >> done >> slash >> total;
    if (done == 0) world.trace.emit(who, "open", {{"total", total}});
    Json values;
    for (std::string word; words >> word;) {
      const auto equals = word.find('=');
      if (equals != std::string::npos) values.push_back({word.substr(0, equals), std::stod(word.substr(equals + 1))});
    }
    if (!values.empty()) world.trace.emit(who, "show", {{"values", values}});
    for (shown = std::min(shown, done); shown < done; ++shown) world.trace.emit(who, "advance");
  };
  const auto printed = [&world, who](const std::string&) { world.trace.emit(who, "close"); };
  return tapped(world, spec, ProgressBar({.names = plain_names(spec), .refresh_interval = Seconds(0)}),
                {.printed = printed, .drew = drew});
}

}  // namespace

std::optional<Piece> make_callback(World& world, const Json& spec) {
  const std::string type = spec.at("type");
  const auto inner = [&] { return std::get<CallbackPtr>(make_piece(world, spec.at("callback"))); };
  const Every every{.steps = spec.value("every_k_steps", 0), .epochs = spec.value("every_k_epochs", 0)};
  if (type == "CallbackToHook") return std::make_shared<CallbackToHook<>>(inner());
  if (type == "HookToCallback") {
    return std::make_shared<HookToCallback<>>(std::get<HookPtr>(make_piece(world, spec.at("hook"))));
  }
  if (type == "ProxyCallback") return std::make_shared<ProxyCallback<>>(inner());
  if (type == "CallbackFactory") return callback_factory(world, spec);
  if (type == "PeriodicTrigger") {
    return std::make_shared<PeriodicTrigger<>>(inner(),
                                               PeriodicTriggerOptions{every, spec.value("before_train", false)});
  }
  if (type == "PeriodicCallback") return std::make_shared<PeriodicCallback<>>(inner(), PeriodicCallbackOptions{every});
  if (type == "EnableCallbackIf")
    return std::make_shared<EnableCallbackIf<>>(inner(), counter_is_one_of(spec.at("if")));
  if (type == "TensorPrinter") return tensor_printer(world, spec);
  if (type == "ProgressBar") return progress_bar(world, spec);
  if (type == "SessionRunTimeout") {
    return std::make_shared<SessionRunTimeout<>>(
        SessionRunTimeoutOptions{Seconds(spec.at("timeout_ms").get<double>() / 1000)});
  }
  return std::nullopt;
}

}  // namespace behaviour
