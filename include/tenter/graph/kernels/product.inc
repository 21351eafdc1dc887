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

/// The rows of a tile: as many as leave registers for a row of b and an element of a.
constexpr int tile_rows(int packs) { return std::min(8, (register_count - 4) / packs / 2 * 2); }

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

/// Runs a statement for each row `i` and pack `j` of a tile.
#define TENTER_EACH_PACK \
  _Pragma("GCC unroll 8") for (int i = 0; i < Rows; ++i) _Pragma("GCC unroll 4") for (int j = 0; j < Packs; ++j)

/// The tile from row `top` of `p`, whose b is not transposed and can be read in whole packs, or is one
/// pack wide where masks are free.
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
  TENTER_EACH_PACK sums[i][j] = Pack<T>{};
  if (p.accumulate) {
    if (!direct) {
      std::memset(aside, 0, sizeof(aside));
      finish_rows<T>({}, c, p.c_stride, aside, width, height, p.n);
    }
    TENTER_EACH_PACK sums[i][j] = load_tile<Packs>(home + i * stride, j, last);
  } else {
    for (std::int64_t i = 0; i < height; ++i) {
      for (std::int64_t j = 0; j < width; j += 64 / sizeof(T)) __builtin_prefetch(c + i * p.c_stride + j);
    }
  }

  const T* b = p.b;
  const std::int64_t columns = p.n;
  const std::int64_t b_stride = p.b_stride;
  for (const std::int64_t *column = p.a_columns, *end = column + p.k; column < end; ++column, b += b_stride) {
    if constexpr (Packs > 1) __builtin_prefetch(ahead.start, 0, 2);  // the narrowest tile has no load to spare
    ahead.start += ahead.stride;
    Pack<T> row[Packs];
#pragma GCC unroll 4
    for (int j = 0; j < Packs; ++j) row[j] = Packs == 1 ? load_tile<1>(b, 0, columns) : load(b + j * lanes<T>);
    TENTER_EACH_PACK sums[i][j] = fma(splat(a[i][*column]), row[j], sums[i][j]);
  }

  const Finish<T> finish = p.finish.at(top * p.c_stride, 0);
  // Finishing in registers takes much code, which only the fastest tiles are worth.
  constexpr bool finishes = min_packs<T> == 1;
  if constexpr (finishes) {
    if (direct && finish.bias) TENTER_EACH_PACK sums[i][j] += load_tile<Packs>(finish.bias, j, last);
    if (direct && finish.relu) TENTER_EACH_PACK sums[i][j] = relu(sums[i][j]);
    if (direct && finish.mask) {
      TENTER_EACH_PACK
      sums[i][j] = relu_gradient(sums[i][j], load_tile<Packs>(finish.mask + i * stride, j, last));
    }
  }
  TENTER_EACH_PACK store_tile<Packs>(home + i * stride, j, sums[i][j], last);
  if (!direct || (!finishes && !finish.is_empty())) finish_rows<T>(finish, home, stride, c, p.c_stride, height, p.n);
}

#undef TENTER_EACH_PACK

/// All rows of a product that is at most `Packs` wide. The first tiles fetch the rows of the `next` panel of b.
template <class T, int Packs>
TENTER_INLINE void tiles(const Product<T>& p, Prefetch next) {
  constexpr int rows = tile_rows(Packs);
  if constexpr (Packs > min_packs<T>) {
    if (p.n <= (Packs - 1) * lanes<T>) return tiles<T, Packs - 1>(p, next);
  }
  const Prefetch nothing{reinterpret_cast<const char*>(p.b), 0};
  // Where tiles of 6 rows would overhang, the last 8 or 16 rows go to narrower tiles of 8.
  constexpr bool mixes = rows == 6 && Packs / 2 >= min_packs<T>;
  const std::int64_t rest = mixes && p.m % 2 == 0 && p.m % 6 * 4 <= p.m ? p.m % 6 * 4 : 0;
  for (std::int64_t top = 0, line = 0; top < p.m - rest; top += rows, line += 64) {
    const bool fetches = next.start && line < max_packs<T> * register_bytes;
    tile<T, rows, Packs>(p, top, fetches ? Prefetch{next.start + line, next.stride} : nothing);
  }
  if constexpr (mixes) {
    constexpr std::int64_t half = Packs / 2 * lanes<T>;
    for (std::int64_t left = 0; rest > 0 && left < p.n; left += half) {
      const Product<T> part = p.columns(left, std::min(left + half, p.n));
      for (std::int64_t top = p.m - rest; top < p.m; top += 8) tile<T, 8, Packs / 2>(part, top, nothing);
    }
  }
}

template <class T>
TENTER_KERNEL void panel(const Product<T>& p, Prefetch next) {
  tiles<T, max_packs<T>>(p, next);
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

/// Copies b to rows of `width` elements, a multiple of the lanes. What fills up the last packs and squares is never
/// used.
template <class T>
TENTER_KERNEL void pack_panel(const Product<T>& p, T* packed, std::int64_t width) {
  const T* const b = p.b;
  const std::int64_t stride = p.b_stride;
  const std::int64_t n = p.n;
  const std::int64_t k = p.k;
  if (!p.b_transposed) {
    for (std::int64_t row = 0; row < k; ++row) {
      for (std::int64_t j = 0; j < width; j += lanes<T>) {
        prefetch_after(b + row * stride, (12 * stride + j) * sizeof(T));
        store(packed + row * width + j, j < n ? load(b + row * stride + j, n - j) : Pack<T>{});
      }
    }
    return;
  }
  for (std::int64_t j = 0; j < width; j += lanes<T>) {
    for (std::int64_t row = 0; row < k; row += lanes<T>) {
      // Columns past the last repeat it, which keeps the square in registers.
      Pack<T> square[lanes<T>];
      const T* from = b + std::min(j, n - 1) * stride + row;
      const std::int64_t count = std::min(k - row, lanes<T>);
#pragma GCC unroll 16
      for (std::int64_t i = 0; i < lanes<T>; ++i) {
        square[i] = register_bytes > 16 ? load_first(from, count) : load(from, count);
        from += j + i + 1 < n ? stride : 0;
      }
      transpose(square, EachLane<T>());
#pragma GCC unroll 16
      for (std::int64_t i = 0; i < lanes<T>; ++i) store(packed + (row + i) * width + j, square[i]);
    }
  }
}

template <class T, auto... /*as for any row of the table*/>
inline constexpr ProductKernels<T> product{
    lanes<T>, min_packs<T>* lanes<T>, max_packs<T>* lanes<T>, masks_are_free&& min_packs<T> == 1,
    panel<T>, pack_panel<T>};
