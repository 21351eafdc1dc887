#include "tenter/core/optional_members.hpp"

#include "support/rig.hpp"

namespace optional_members_test {
using namespace tenter;

struct Bare {
  struct Node {
    std::string name() const { return "only"; }
    bool operator==(const Node&) const = default;
  };
  using Value = Tensor;
  struct Executor {
    Executor(Bare&, const SessionOptions&) {}
    void run(const RunRequest<Node, Value>&, std::span<Value>, RunMetadata&) {}
  };

  std::optional<Node> find(std::string_view) const { return Node(); }
  std::vector<NodeInfo> describe() const { return {}; }
  static Tensor to_host(const Value& value) { return value; }
  static Value from_host(const Tensor& tensor) { return tensor; }
  std::int64_t step() const { return 0; }
  void set_step(std::int64_t) {}
  bool counts_steps() const { return false; }
  void initialize() {}
  void save(StateDict&, StateScope) const {}
  void load(const StateDict&, StateScope) {}
};

struct Misspelt : Bare {
  bool is_tainted() const { return false; }
  void taint() {}
};

struct NotConst : Bare {
  double parameter(std::string_view) { return 0; }
  void set_parameter(std::string_view, double) {}
};

static_assert(has_optional_member<Misspelt>("taint") && !has_optional_member<Misspelt>("tainted"));
static_assert(!has_optional_member<Misspelt>("is_tainted") && !has_optional_member<NotConst>("parameter"));
static_assert(!detail::half_pair_warning<NotConst>().empty());
static_assert(detail::half_pair_warning<Bare>().empty() && detail::half_pair_warning<Graph>().empty() &&
              detail::half_pair_warning<Loop<>>().empty());

TEST_CASE("a backend with half of a pair of optional members gets one warning", "[promise8]") {
  const support::Surroundings around;
  Misspelt backend;
  MonitoredSession session(backend, around.options());
  session.run("only");
  session.run("only");
  session.close();
  CHECK(around.log->text() ==
        "warning: the backend has only one of 'bool tainted() const' and 'void taint()', so half-updated state may be "
        "saved; check their spelling\n");
}

}  // namespace optional_members_test
