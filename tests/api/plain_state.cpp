// Plain state, and the check on a backend's optional members. This file must keep compiling unedited.
#include <array>
#include <random>
#include <tenter/tenter.hpp>

namespace api_plain_state {
using namespace tenter;

static_assert(has_optional_member<Loop<>>("tainted") && has_optional_member<Graph>("name_scope"));

struct Cart {
  double position = 0;
  int steps = 0;
};

void fields(State& state, float* memory, std::array<double, 3>& array, Cart& cart, std::mt19937& random) {
  state("memory", std::span(memory, 4));
  state("array", array);
  state("cart", cart);
  state("random", random);
}

void tracking(Trainer<>& trainer, Trainer<Loop<>>& own, float* memory, std::vector<Cart>& carts, Tensor& tensor) {
  track(trainer, "memory", std::span(memory, 4));
  track(trainer, "carts", carts);
  track(
      trainer, "bytes", [] { return std::string(); }, [](const std::string&) {});
  track(own, "carts", carts, StateScope::all);
  track(own.backend(), "memory", std::span(memory, 4), StateScope::weights);
  if (tensor.borrows()) tensor = tensor.clone();
}

}  // namespace api_plain_state
