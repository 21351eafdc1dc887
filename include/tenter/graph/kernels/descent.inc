// The updates of the stock optimizers, each in one pass over a variable and its slots.

/// A slot whose gradient stays zero decays into subnormal numbers and sticks there, where arithmetic is very slow.
template <class T>
TENTER_INLINE void store_slot(T* to, Pack<T> x, std::int64_t count) {
  store(to, TENTER_SELECT(abs(x) < std::numeric_limits<T>::min(), Pack<T>{}, x), count);
}

template <class T, Descent Rule>
TENTER_KERNEL void descend(const DescentStep<T>& step) {
  using P = Pack<T>;
  const DescentStep<T> s = step;  // the stores below could otherwise alias it
  const P rate = all<P>(s.rate);
  const P first_decay = all<P>(s.first_decay);
  for (std::int64_t i = 0; i < s.size; i += lanes<T>) {
    const std::int64_t left = s.size - i;
    const P g = load(s.gradient + i, left);
    P weights = load(s.weights + i, left);
    if constexpr (Rule == Descent::sgd) {
      weights -= rate * g;
    } else if constexpr (Rule == Descent::momentum || Rule == Descent::nesterov) {
      const P velocity = first_decay * load(s.first + i, left) + g;
      weights -= rate * (Rule == Descent::nesterov ? g + first_decay * velocity : velocity);
      store_slot(s.first + i, velocity, left);
    } else {
      const P second = all<P>(s.second_decay) * load(s.second + i, left) + all<P>(1 - s.second_decay) * g * g;
      P first = first_decay * load(s.first + i, left);
      if constexpr (Rule == Descent::rmsprop) {
        first += divide(rate * g, root(second + all<P>(s.epsilon)));
        weights -= first;
      } else {
        first += all<P>(1 - s.first_decay) * g;
        weights -= all<P>(s.shrink) * weights;
        weights -= divide(rate * first, root(second) + all<P>(s.epsilon));
      }
      store_slot(s.first + i, first, left);
      store_slot(s.second + i, second, left);
    }
    store(s.weights + i, weights, left);
  }
}
