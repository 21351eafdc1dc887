// Element-wise functions of packs. None makes an infinity on the way to a finite result, and each keeps a NaN.

template <class P>
inline constexpr bool is_single = std::is_same_v<P, Floats>;
template <class P>
inline constexpr int mantissa_bits = is_single<P> ? 23 : 52;
template <class P>
inline constexpr int exponent_bias = is_single<P> ? 127 : 1023;

template <class P>
TENTER_INLINE P clamp(P x, double least, double most) {
  return smaller(all<P>(most), larger(all<P>(least), x));
}

/// Zero where `a` is, even if `b` is infinite.
template <class P>
TENTER_INLINE P multiply_unless_zero(P a, P b) {
  return from_bits<P>(TENTER_SELECT(bits_of(abs(a)) == 0, BitsOf<P>{}, bits_of(a * b)));
}

/// `first * (1 + y / Degree * (1 + y / (Degree + 1) * ...))` for `y = x * scale`, up to the division by `Last`.
template <int Degree, int Last, class P>
TENTER_INLINE P exp_series(P x, double first, double scale) {
  if constexpr (Degree > Last) {
    return all<P>(first);
  } else {
    return fma(exp_series<Degree + 1, Last>(x, first * scale / Degree, scale), x, all<P>(first));
  }
}

/// Splits e^x into `2^n * (1 + fraction)`, and gives the fraction. `half_power` is 2^(n - 1), which cannot overflow.
template <class P>
TENTER_INLINE P split_exp(P x, P& half_power) {
  // Truncation rounds to nearest here, since the bias makes the number positive.
  const auto biased = TENTER_CONVERT(BitsOf<P>, fma(x, all<P>(std::numbers::log2e), all<P>(exponent_bias<P> - 0.5)));
  half_power = from_bits<P>(biased << mantissa_bits<P>);
  const P n = TENTER_CONVERT(P, biased) - (exponent_bias<P> - 1);
  // ln 2 in two parts, of which the first has so few bits that its product is exact.
  const P rest = fma(n, all<P>(-1.42860682030941723e-6), fma(n, all<P>(-0.693145751953125), x));
  return rest * exp_series < 2, is_single<P> ? 7 : 13 > (rest, 1, 1);
}

/// Zero where the result would be subnormal.
template <class P>
TENTER_INLINE P exp(P x) {
  P half_power;
  const P fraction = split_exp(is_single<P> ? clamp(x, -87.3, 89) : clamp(x, -708.4, 710), half_power);
  return fma(fraction, all<P>(2), all<P>(2)) * half_power;
}

/// log((1 + s) / (1 - s)) for |s| up to a third.
template <class P>
TENTER_INLINE P log_ratio(P s) {
  P sum{};
  TENTER_UNROLL(18)
  for (int odd = is_single<P> ? 15 : 35; odd > 0; odd -= 2) sum = fma(sum, s * s, all<P>(2.0 / odd));
  return s * sum;
}

template <class P>
TENTER_INLINE P log(P x) {
  using Bits = BitsOf<P>;
  constexpr auto infinity = infinity_bits<P>;
  const auto is_subnormal = abs(x) < std::numeric_limits<ScalarOf<P>>::min();
  const Bits bits = bits_of(abs(TENTER_SELECT(is_subnormal, x * all<P>(0x1p64), x)));
  const Bits exponent = (bits - bits_of(all<P>(std::numbers::sqrt2 / 2))) >> mantissa_bits<P>;
  const P mantissa = from_bits<P>(bits - (exponent << mantissa_bits<P>));
  const P power = TENTER_CONVERT(P, exponent) - TENTER_SELECT(is_subnormal, all<P>(64), P{});
  Bits result = bits_of(fma(power, all<P>(std::numbers::ln2), log_ratio(divide(mantissa - 1, mantissa + 1))));
  result = TENTER_SELECT(bits_of(x) >= infinity, bits_of(x), result);
  result = TENTER_SELECT(bits_of(x) < 0, Bits{} + (infinity | infinity >> 1), result);
  return from_bits<P>(TENTER_SELECT(bits == 0, Bits{} + (infinity | infinity << 1), result));
}

/// log(1 + e^-|x|).
template <class P>
TENTER_INLINE P softplus_tail(P x) {
  const P tail = exp(-abs(x));
  return log_ratio(divide(tail, tail + 2));
}

template <class P>
TENTER_INLINE P sigmoid(P x) {
  const P tail = exp(-abs(x));
  return divide(TENTER_SELECT(x < 0, tail, all<P>(1)), tail + 1);
}

template <class P>
TENTER_INLINE P tanh(P x) {
  P half_power;
  const P fraction = split_exp(larger(all<P>(-80), abs(x) * -2), half_power);
  const P less_one = fma(half_power * 2, fraction, half_power * 2 - 1);
  return from_bits<P>(bits_of(abs(divide(less_one, less_one + 2))) | (bits_of(x) ^ bits_of(abs(x))));
}

/// For floats, the tail is a least-squares fit in t whose relative error is below that of their rounding.
template <class P>
TENTER_INLINE P normal_cdf(P x) {
  if constexpr (is_single<P>) {
    const P z = smaller(all<P>(15), abs(x));
    const P t = divide(all<P>(1), fma(z, all<P>(std::numbers::sqrt2 / 4), all<P>(1)));
    constexpr double fit[] = {-0.0299906886, 0.144419208, -0.247800894, 0.143574114, -0.0162426424,
                              0.102493183,   0.121285302, 0.141220884,  0.14104151};
    P sum{};
    TENTER_UNROLL(10)
    for (const double coefficient : fit) sum = fma(sum, t, all<P>(coefficient));
    const P tail = sum * t * exp(z * z * -0.5F);
    return TENTER_SELECT(x < 0, tail, 1 - tail);
  } else {
    for (int i = 0; i < lanes<double>; ++i) x[i] = std::erfc(-x[i] / std::numbers::sqrt2) / 2;
    return x;
  }
}

/// Beyond this, the sigmoid within the approximate gelu is taken for 0 or 1. Its exponential is still a normal number.
template <class P>
inline constexpr double gelu_reach = is_single<P> ? 9.9 : 21;

/// One over that sigmoid, for `x` within reach. A power of 2 takes half the steps of `exp`, whose care is lost here:
/// the exponent has been rounded already.
template <class P>
TENTER_INLINE P gelu_divisor(P x) {
  using std::numbers::log2e;
  const P exponent = x * fma(x * x, all<P>(-gelu_cubic * log2e), all<P>(-gelu_linear * log2e));
  const auto biased = TENTER_CONVERT(BitsOf<P>, exponent + all<P>(exponent_bias<P> + 0.5));
  const P rest = exponent - TENTER_CONVERT(P, biased - exponent_bias<P>);
  const P mantissa = exp_series < 1, is_single<P> ? 6 : 13 > (rest, 1, std::numbers::ln2);
  return fma(mantissa, from_bits<P>(biased << mantissa_bits<P>), all<P>(1));
}

template <Formula F, class P>
TENTER_INLINE P evaluate(P x, [[maybe_unused]] P y) {
  if constexpr (F == Formula::add) return x + y;
  if constexpr (F == Formula::subtract) return x - y;
  if constexpr (F == Formula::multiply) return x * y;
  if constexpr (F == Formula::multiply_unless_zero) return multiply_unless_zero(x, y);
  if constexpr (F == Formula::divide) return divide(x, y);
  if constexpr (F == Formula::maximum) return max(x, y);
  if constexpr (F == Formula::relu) return relu(x);
  if constexpr (F == Formula::relu_gradient) return relu_gradient(x, y);
  if constexpr (F == Formula::sigmoid) return sigmoid(x);
  if constexpr (F == Formula::tanh) return tanh(x);
  if constexpr (F == Formula::exp) return exp(x);
  if constexpr (F == Formula::log) return log(x);
  if constexpr (F == Formula::sqrt) return root(x);
  if constexpr (F == Formula::abs) return abs(x);
  if constexpr (F == Formula::softplus) return relu(x) + softplus_tail(x);
  if constexpr (F == Formula::gelu) return larger(all<P>(-40), x) * normal_cdf(x);
  if constexpr (F == Formula::gelu_gradient) {
    const P v = clamp(y, -40, 40);
    return x * fma(v * all<P>(normal_density_at_zero), exp(v * v * all<P>(-0.5)), normal_cdf(v));
  }
  if constexpr (F == Formula::tanh_gelu) {
    const P v = clamp(x, -gelu_reach<P>, gelu_reach<P>);
    return divide(TENTER_SELECT(x < v, P{}, x), gelu_divisor(v));
  }
  if constexpr (F == Formula::tanh_gelu_gradient) {
    const P v = clamp(y, -gelu_reach<P>, gelu_reach<P>);
    const P s = divide(TENTER_SELECT(y < v, P{}, all<P>(1)), gelu_divisor(v));
    return x * fma(s * (1 - s), v * fma(v * v, all<P>(3 * gelu_cubic), all<P>(gelu_linear)), s);
  }

  if constexpr (F == Formula::sigmoid_cross_entropy) {
    return multiply_unless_zero(TENTER_SELECT(x < 0, y, 1 - y), abs(x)) + softplus_tail(x);
  }
  if constexpr (F == Formula::huber) {
    const P within = smaller(y, abs(x));
    return within * fma(within, all<P>(-0.5), abs(x));
  }
}

template <class T, Formula F>
TENTER_KERNEL void map_row(const Row& operands) {
  const Row row = operands;  // the stores below could otherwise alias it
  const auto* x = static_cast<const T*>(row.a);
  const auto* y = static_cast<const T*>(row.b);
  auto* out = static_cast<T*>(row.out);
  constexpr std::int64_t ahead = 1024;
  const Pack<T> first_x = splat(*x);
  const Pack<T> first_y = splat(*y);
  for (std::int64_t i = 0; i < row.size; i += lanes<T>) {
    const std::int64_t left = row.size - i;
    if (row.a_step) prefetch_if_wide(x + i, ahead);
    if (row.b_step) prefetch_if_wide(y + i, ahead);
    prefetch_if_wide(out + i, ahead);
    const Pack<T> result =
        evaluate<F>(row.a_step ? load(x + i, left) : first_x, row.b_step ? load(y + i, left) : first_y);
    store(out + i, result, left);
  }
}
