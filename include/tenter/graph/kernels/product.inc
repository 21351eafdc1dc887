// The matrix product behind matmul, convolution and attention: register tiles as wide as the vector unit, no copy of
// the left operand, and a bias or activation applied as each tile is stored.

/// Finishes `height` rows of `width` sums.
template <class T>
TENTER_KERNEL void finish_rows(Finish<T> finish, const T* sums, std::int64_t sums_stride, T* out,
                               std::int64_t out_stride, std::int64_t height, std::int64_t width) {
  for (std::int64_t i = 0; i < height; ++i) {
    for (std::int64_t j = 0; j < width; j += lanes<T>) {
      Pack<T> pack = load(sums + i * sums_stride + j, width - j);
      if (finish.bias) pack += load(finish.bias + j, width - j);
      if (finish.relu) pack = relu(pack);
      if (finish.mask) pack = relu_gradient(pack, load(finish.mask + i * out_stride + j, width - j));
      store(out + i * out_stride + j, pack, width - j);
    }
  }
}

/// The packs across the widest and the narrowest tile. Doubles and the portable set get one shape, for compile time.
template <class T>
inline constexpr int max_packs = register_count == 32 && sizeof(T) == 4 ? 4 : 2;
template <class T>
inline constexpr int min_packs = sizeof(T) == 8 || register_bytes* register_count == 256 ? 2 : 1;
template <class T>
inline constexpr std::int64_t panel_width = max_packs<T>* lanes<T>;

/// The rows of a tile: as many as leave registers for a row of b and an element of a.
constexpr int tile_rows(int packs) { return std::min(8, (register_count - 4) / packs / 2 * 2); }

/// Memory that a tile asks for as it goes: one cache line for each step along k.
struct Prefetch {
  const char* start = nullptr;
  std::int64_t stride = 0;
};

/// Pack `j` of a row of a tile, whose last pack may have only `last` lanes where masks are free.
template <int Packs, class T>
TENTER_INLINE Pack<T> load_tile(const T* row, int j, std::int64_t last) {
  if constexpr (masks_are_free) {
    if (j == Packs - 1) return load_first(row + j * lanes<T>, last);
  }
  return load(row + j * lanes<T>);
}

template <int Packs, class T>
TENTER_INLINE void store_tile(T* row, int j, Pack<T> pack, std::int64_t last) {
  if constexpr (masks_are_free) {
    if (j == Packs - 1) return store_first(row + j * lanes<T>, pack, last);
  }
  store(row + j * lanes<T>, pack);
}

#define TENTER_EACH_PACK(i, j) \
  _Pragma("GCC unroll 8") for (int i = 0; i < Rows; ++i) _Pragma("GCC unroll 4") for (int j = 0; j < Packs; ++j)

/// The tile from row `top` of `p`, whose b is not transposed and can be read in whole packs.
/// Rows past the last repeat it.
template <class T, int Rows, int Packs>
TENTER_KERNEL void tile(const Product<T>& p, std::int64_t top, Prefetch ahead) {
  constexpr std::int64_t width = Packs * lanes<T>;
  const std::int64_t height = std::min<std::int64_t>(Rows, p.m - top);
  T* const c = p.c + top * p.c_stride;
  const T* a[Rows];
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) a[i] = p.a + p.a_rows[top + (i < height ? i : height - 1)];

  // A tile that overhangs the result goes by way of the stack, unless a mask will do.
  alignas(register_bytes) T aside[Rows * width];
  const bool direct = height == Rows && (masks_are_free ? p.n > width - lanes<T> : p.n == width);
  const std::int64_t last = direct ? p.n - (width - lanes<T>) : lanes<T>;
  T* const home = direct ? c : aside;
  const std::int64_t stride = direct ? p.c_stride : width;
  Pack<T> sums[Rows][Packs];
  TENTER_EACH_PACK(i, j) sums[i][j] = Pack<T>{};
  if (p.accumulate) {
    if (!direct) {
      std::memset(aside, 0, sizeof(aside));
      finish_rows<T>({}, c, p.c_stride, aside, width, height, p.n);
    }
    TENTER_EACH_PACK(i, j) sums[i][j] = load_tile<Packs>(home + i * stride, j, last);
  } else {
    for (std::int64_t i = 0; i < height; ++i) {
      for (std::int64_t j = 0; j < width; j += 64 / sizeof(T)) __builtin_prefetch(c + i * p.c_stride + j);
    }
  }

  const T* b = p.b;
  const std::int64_t b_stride = p.b_stride;
  for (const std::int64_t *column = p.a_columns, *end = column + p.k; column < end; ++column, b += b_stride) {
    __builtin_prefetch(ahead.start, 0, 2);
    ahead.start += ahead.stride;
    TENTER_EACH_PACK(i, j) sums[i][j] = fma(splat(a[i][*column]), load(b + j * lanes<T>), sums[i][j]);
  }

  const Finish<T> finish = p.finish.at(top * p.c_stride, 0);
  if (direct && finish.bias) TENTER_EACH_PACK(i, j) sums[i][j] += load_tile<Packs>(finish.bias, j, last);
  if (direct && finish.relu) TENTER_EACH_PACK(i, j) sums[i][j] = relu(sums[i][j]);
  if (direct && finish.mask) {
    TENTER_EACH_PACK(i, j) sums[i][j] = relu_gradient(sums[i][j], load_tile<Packs>(finish.mask + i * stride, j, last));
  }
  TENTER_EACH_PACK(i, j) store_tile<Packs>(home + i * stride, j, sums[i][j], last);
  if (!direct) finish_rows<T>(finish, aside, width, c, p.c_stride, height, p.n);
}

#undef TENTER_EACH_PACK

/// All rows of a product that is at most `Packs` wide. The first tiles fetch the rows of the `next` panel of b.
template <class T, int Packs = max_packs<T>>
TENTER_INLINE void panel(const Product<T>& p, Prefetch next) {
  constexpr int rows = tile_rows(Packs);
  if constexpr (Packs > min_packs<T>) {
    if (p.n <= (Packs - 1) * lanes<T>) return panel<T, Packs - 1>(p, next);
  }
  for (std::int64_t top = 0, line = 0; top < p.m; top += rows, line += 64) {
    const bool fetches = next.start && line < max_packs<T> * register_bytes;
    tile<T, rows, Packs>(
        p, top, fetches ? Prefetch{next.start + line, next.stride} : Prefetch{reinterpret_cast<const char*>(p.b), 0});
  }
}

/// Transposes a square of packs by interleaving its halves, once for each bit of its size.
template <class P, int... Lane>
TENTER_INLINE void transpose(P* square, std::integer_sequence<int, Lane...>) {
  constexpr int size = sizeof...(Lane);
#pragma GCC unroll 1
  for (int bit = 1; bit < size; bit *= 2) {
    P mixed[size];
#pragma GCC unroll 8
    for (int i = 0; i < size / 2; ++i) {
      mixed[2 * i] = permute<(Lane / 2 + Lane % 2 * size)...>(square[i], square[i + size / 2]);
      mixed[2 * i + 1] = permute<(size / 2 + Lane / 2 + Lane % 2 * size)...>(square[i], square[i + size / 2]);
    }
    ((square[Lane] = mixed[Lane]), ...);
  }
}

/// Copies b to rows of `width` elements, a multiple of the lanes. Zeros fill up the last packs and squares.
template <class T>
TENTER_KERNEL void pack_panel(const Product<T>& product, T* packed, std::int64_t width) {
  const T* const b = product.b;
  const std::int64_t stride = product.b_stride;
  const std::int64_t n = product.n;
  const std::int64_t k = product.k;
  if (!product.b_transposed) {
    for (std::int64_t row = 0; row < k; ++row) {
      for (std::int64_t j = 0; j < width; j += lanes<T>) {
        store(packed + row * width + j, j < n ? load(b + row * stride + j, n - j) : Pack<T>{});
      }
    }
    return;
  }
  for (std::int64_t j = 0; j < width; j += lanes<T>) {
    for (std::int64_t row = 0; row < k; row += lanes<T>) {
      Pack<T> square[lanes<T>];
      for (std::int64_t i = 0; i < lanes<T>; ++i) {
        square[i] = j + i < n ? load(b + (j + i) * stride + row, k - row) : Pack<T>{};
      }
      transpose(square, EachLane<T>());
#pragma GCC unroll 16
      for (std::int64_t i = 0; i < lanes<T>; ++i) store(packed + (row + i) * width + j, square[i]);
    }
  }
}

/// `whole` has at most `block_height` rows, so its part of a stays in the cache from one panel to the next.
template <class T>
TENTER_INLINE void block(const Product<T>& whole, T* work) {
  const std::int64_t depth = even_share(whole.k, panel_depth);
  for (std::int64_t first = 0; first == 0 || first < whole.k; first += std::max<std::int64_t>(depth, 1)) {
    for (std::int64_t left = 0; left < whole.n; left += panel_width<T>) {
      Product<T> p = whole.columns(left, std::min(left + panel_width<T>, whole.n));
      p.k = std::min(depth, whole.k - first);
      p.a_columns += first;
      p.b += p.b_transposed ? first : first * p.b_stride;
      p.accumulate |= first > 0;
      if (first + p.k < whole.k) p.finish = {};
      // The next panel lies to the right or, after the last, one layer down.
      Prefetch next;
      const bool wraps = left + p.n == whole.n;
      if (!p.b_transposed && p.k > 0 && (!wraps || first + 2 * p.k <= whole.k)) {
        const T* start = wraps ? p.b - left + p.k * p.b_stride : p.b + p.n;
        next = {reinterpret_cast<const char*>(start), p.b_stride * static_cast<std::int64_t>(sizeof(T))};
      }
      // A panel of b is read in place when it is compact already, or when few tiles would share the copy.
      const std::int64_t width = std::max<std::int64_t>((p.n + lanes<T> - 1) / lanes<T>, min_packs<T>) * lanes<T>;
      if (p.b_transposed || p.n != width || (p.b_stride > panel_width<T> && p.m > 16)) {
        pack_panel(p, work, width);
        p.b = work;
        p.b_stride = width;
      }
      panel(p, next);
    }
  }
}

/// `work` has room for `panel_size` elements.
template <class T>
TENTER_KERNEL void multiply(const Product<T>& p, T* work) {
  // Blocks end between tiles of 6 or 8 rows.
  const std::int64_t height = (even_share(p.m, block_height) + 23) / 24 * 24;
  for (std::int64_t top = 0; top < p.m; top += height) block(p.rows(top, std::min(top + height, p.m)), work);
}
