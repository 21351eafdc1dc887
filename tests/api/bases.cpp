// Declarations, the public bases and the marks of `State`. This file must keep compiling unedited.
#include <tenter/tenter.hpp>

namespace api_bases {
using namespace tenter;

struct Ticking : PeriodicHook<> {
  Ticking() : PeriodicHook({.steps = 10}) {}
  explicit Ticking(const Every& every) : PeriodicHook(every, "Ticking") {}
  explicit Ticking(const Cadence& cadence) : PeriodicHook(cadence) {}

  void declare(Declarations& declarations) override {
    for (const Role role :
         {Role::saver, Role::sink, Role::guard, Role::progress_bar, Role::metric_table, Role::signal_handler}) {
      declarations.role(role, "kind");
    }
    declarations.publishes("a");
    declarations.mirrors("b");
    declarations.nothing_else(*this);
  }
  void state(State& state) override {
    state.setting("limit", 0.5);
    state.of_run("ticks")("count", count);
  }
  void before_epoch(SessionRunContext<>& context) override {
    if (!cadence().last_step()) tick_and_mark(context);
  }
  void tick(SessionRunContext<>& context) override {
    const Declarations& all = context.declarations();
    fmt::print("{} {} {} {} {}", all.has_role(Role::sink, "csv"), all.is_published("a"), all.is_mirrored("b"),
               all.tags().size(), all.complete());
    for (const MetricRecord& record : context.metrics().pending()) fmt::print("{}", record.publisher);
    count += context.evaluations();
  }
  bool may_save(SessionRunContext<>&) override { return true; }
  void after_last_save(SessionRunContext<>&) override {}

  std::int64_t count = 0;
};

struct Triggered : TriggeredCallback<> {
  Triggered() : TriggeredCallback({.epochs = 1}) {}
  void declare(Declarations& declarations) override { declarations.include(part); }
  void tick(SessionRunContext<>&) override {}
  Ticking part;
};

struct Watching : MetricWatcher<> {
  Watching() : MetricWatcher("a", {.steps = 1}, "Watching") {}
  void on_reading(double value, std::int64_t step) override { fmt::print("{} {} {}", metric(), value, step); }
};

bool adding(HookHost<>& host) {
  host.add(Ticking());
  host.add(Triggered());
  host.add(Watching());
  return host.declarations().has_role(Role::saver);
}

}  // namespace api_bases
