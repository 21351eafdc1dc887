// A pack is one vector register of floats or doubles: loading, storing, and working across its lanes.

template <class T>
using Pack = std::conditional_t<std::is_same_v<T, float>, Floats, Doubles>;
template <class P>
using ScalarOf = std::conditional_t<std::is_same_v<P, Floats>, float, double>;
template <class T>
inline constexpr std::int64_t lanes = register_bytes / sizeof(T);

/// A pack's bits, as signed integers.
TENTER_VECTOR(Int32s, std::int32_t);
TENTER_VECTOR(Int64s, std::int64_t);
template <class P>
using BitsOf = std::conditional_t<std::is_same_v<P, Floats>, Int32s, Int64s>;

template <class P>
TENTER_INLINE BitsOf<P> bits_of(P x) {
  return TENTER_BIT_CAST(BitsOf<P>, x);
}

template <class P>
TENTER_INLINE P from_bits(BitsOf<P> bits) {
  return TENTER_BIT_CAST(P, bits);
}

/// Subtracting zero keeps the sign of a zero, which adding it would not.
template <class T>
TENTER_INLINE Pack<T> splat(T value) {
  return value - Pack<T>{};
}

template <class P>
TENTER_INLINE P all(double value) {
  return splat(static_cast<ScalarOf<P>>(value));
}

template <class T>
TENTER_INLINE Pack<T> load(const T* from) {
  Pack<T> pack;
  std::memcpy(&pack, from, sizeof(pack));
  return pack;
}

template <class T>
TENTER_INLINE void store(T* to, Pack<T> pack) {
  std::memcpy(to, &pack, sizeof(pack));
}

/// The first `count` lanes, and zeros in the rest. So the end of an array takes the same arithmetic as its middle,
/// and no result depends on where a block or a thread's share ends.
template <class T>
TENTER_INLINE Pack<T> load(const T* from, std::int64_t count) {
  return TENTER_LIKELY(count >= lanes<T>) ? load(from) : load_first(from, count);
}

template <class T>
TENTER_INLINE void store(T* to, Pack<T> pack, std::int64_t count) {
  TENTER_LIKELY(count >= lanes<T>) ? store(to, pack) : store_first(to, pack, count);
}

/// `place + elements`, for a prefetch, which may point beyond the array.
template <class T>
TENTER_INLINE const T* displaced(const T* place, std::int64_t elements) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<const T*>(reinterpret_cast<std::uintptr_t>(place) + elements * sizeof(T));
}

/// Asks for the memory that a pass will come to soon. The processor's own guess ends at each page.
TENTER_INLINE void prefetch_after(const void* place, std::int64_t bytes) {
  prefetch(displaced(static_cast<const char*>(place), bytes));
}

/// Fetches `place + elements` into the second-level cache, but only where a pack is as wide as a cache line.
template <class T>
TENTER_INLINE void prefetch_if_wide([[maybe_unused]] const T* place, [[maybe_unused]] std::int64_t elements) {
  if constexpr (register_bytes == 64) prefetch_far(displaced(place, elements));
}

/// The first `count` lanes of `pack`, and those of `rest` after them.
template <class P>
TENTER_INLINE P first_lanes(P pack, std::int64_t count, P rest) {
  using T = ScalarOf<P>;
  static constexpr T positions[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return count >= lanes<T> ? pack : TENTER_SELECT(load(positions) < static_cast<T>(count), pack, rest);
}

/// Lane i of the result is lane `Lane[i]` of `a` followed by `b`.
template <int... Lane, class P>
TENTER_INLINE P permute(P a, P b) {
  return TENTER_PERMUTE(BitsOf<P>, a, b, Lane...);
}

template <class T>
using EachLane = std::make_integer_sequence<int, lanes<T>>;

/// The sum or the maximum of the lanes, in every lane.
template <bool IsMax, int Distance = 1, class P, int... Lane>
TENTER_INLINE P fold_lanes(P x, std::integer_sequence<int, Lane...> each) {
  if constexpr (Distance == sizeof...(Lane)) {
    return x;
  } else {
    const P other = permute<(Lane ^ Distance)...>(x, x);
    return fold_lanes<IsMax, 2 * Distance>(IsMax ? larger(x, other) : x + other, each);
  }
}

template <class P>
TENTER_INLINE P sum_of_lanes(P x) {
  return fold_lanes<false>(x, EachLane<ScalarOf<P>>());
}

template <class P>
TENTER_INLINE P max_of_lanes(P x) {
  return fold_lanes<true>(x, EachLane<ScalarOf<P>>());
}

template <class P>
TENTER_INLINE P abs(P x) {
  return from_bits<P>(bits_of(x) & std::numeric_limits<std::remove_cvref_t<decltype(BitsOf<P>{}[0])>>::max());
}

/// The bits of infinity. Tests on bits survive -ffast-math.
template <class P>
inline constexpr std::conditional_t<std::is_same_v<P, Floats>, std::int32_t, std::int64_t> infinity_bits =
    std::is_same_v<P, Floats> ? 0x7F800000 : 0x7FF0000000000000;

/// NaN if either is.
template <class P>
TENTER_INLINE P max(P a, P b) {
  return TENTER_SELECT(bits_of(abs(a)) > infinity_bits<P>, a, larger(a, b));
}

/// Lets a NaN through.
template <class P>
TENTER_INLINE P relu(P x) {
  return larger(P{}, x);
}

/// `upstream` where relu's result is positive.
template <class P>
TENTER_INLINE P relu_gradient(P upstream, P result) {
  return TENTER_SELECT(result > 0, upstream, P{});
}
