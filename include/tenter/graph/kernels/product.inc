// The matrix product behind matmul, convolution and attention: register tiles as wide as the vector unit, and a
// bias or activation applied as each tile is stored.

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
  TENTER_UNROLL(8) for (int i = 0; i < Rows; ++i) TENTER_UNROLL(4) for (int j = 0; j < Packs; ++j)

/// Finishing in registers takes much code, which only the fastest tiles are worth.
template <class T>
inline constexpr bool tiles_finish = min_packs<T> == 1;

/// A product whose rows fill whole tiles. Its b is not transposed, and b and c can be read in whole packs; where masks
/// are free, c need not, nor a b that is one pack wide.
template <class T, int Rows, int Packs>
TENTER_KERNEL void whole_tiles(const Product<T>& p) {
  const std::int64_t last = p.n - (Packs - 1) * lanes<T>;
  const std::int64_t stride = p.c_stride;
  for (std::int64_t top = 0; top < p.m; top += Rows) {
    T* const c = p.c + top * stride;
    const T* a[Rows];
    TENTER_UNROLL(8) for (int i = 0; i < Rows; ++i) a[i] = p.a + p.a_rows[top + i];
    Pack<T> sums[Rows][Packs];
    if (p.accumulate) {
      TENTER_EACH_PACK sums[i][j] = load_tile<Packs>(c + i * stride, j, last);
    } else {
      TENTER_EACH_PACK sums[i][j] = Pack<T>{};
    }
    TENTER_EACH_PACK if (j * register_bytes % 64 == 0) prefetch(c + i * stride + j * lanes<T>);

    const T* b = p.b;
    const std::int64_t b_stride = p.b_stride;
    // The largest tiles have time to ask for the rows of a that lie one band further down, each in its turn.
    const std::int64_t a_stride = p.a_rows[top + 1] - p.a_rows[top];
    [[maybe_unused]] const T* const next_band = displaced(a[0], band_height * a_stride);
    [[maybe_unused]] std::int64_t turn = 0;
    for (const std::int64_t *column = p.a_columns, *end = column + p.k; column < end; ++column, b += b_stride) {
      if constexpr (Rows * Packs >= 24) prefetch_if_wide(next_band, (turn++ & 7) * a_stride + *column);
      Pack<T> row[Packs];
      TENTER_UNROLL(4)
      for (int j = 0; j < Packs; ++j) row[j] = Packs == 1 ? load_tile<1>(b, 0, last) : load(b + j * lanes<T>);
      TENTER_EACH_PACK sums[i][j] = fma(splat(a[i][*column]), row[j], sums[i][j]);
    }

    if constexpr (tiles_finish<T>) {
      const Finish<T>& finish = p.finish;
      if (finish.bias) TENTER_EACH_PACK sums[i][j] += load_tile<Packs>(finish.bias, j, last);
      if (finish.relu) TENTER_EACH_PACK sums[i][j] = relu(sums[i][j]);
      if (finish.mask) {
        const T* const mask = finish.mask + top * stride;
        TENTER_EACH_PACK sums[i][j] = relu_gradient(sums[i][j], load_tile<Packs>(mask + i * stride, j, last));
      }
    }
    TENTER_EACH_PACK store_tile<Packs>(c + i * stride, j, sums[i][j], last);
  }
  if (!tiles_finish<T> && !p.finish.is_empty()) finish_rows<T>(p.finish, p.c, stride, p.c, stride, p.m, p.n);
}

#undef TENTER_EACH_PACK

template <class T>
struct Tile {
  void (*whole)(const Product<T>& p);
  std::int64_t rows;
  std::int64_t width;
};

template <class T, int Packs, int Rows = tile_rows(Packs)>
inline constexpr Tile<T> tile{whole_tiles<T, Rows, Packs>, Rows, Packs* lanes<T>};

/// Tiles that overhang the result go by way of the stack. Rows past the last repeat it.
template <class T>
TENTER_KERNEL void overhanging_tiles(const Product<T>& p, const Tile<T>& tile) {
  constexpr std::int64_t most_rows = 48;
  alignas(register_bytes) T aside[most_rows * max_packs<T> * lanes<T>];
  std::int64_t a_rows[most_rows];
  Product<T> padded = p;
  padded.n = std::max(p.n, tile.width - lanes<T> + 1);
  padded.a_rows = a_rows;
  padded.c = aside;
  padded.c_stride = tile.width;
  padded.finish = {};
  for (std::int64_t top = 0; top < p.m; top += most_rows) {
    const std::int64_t height = std::min(most_rows, p.m - top);
    T* const c = p.c + top * p.c_stride;
    for (padded.m = 0; padded.m < height;) padded.m += tile.rows;
    for (std::int64_t i = 0; i < padded.m; ++i) a_rows[i] = p.a_rows[top + std::min(i, height - 1)];
    if (p.accumulate) {
      std::fill_n(aside, padded.m * tile.width, T{});
      finish_rows<T>({}, c, p.c_stride, aside, tile.width, height, p.n);
    }
    tile.whole(padded);
    finish_rows<T>(p.finish.at(top * p.c_stride, 0), aside, tile.width, c, p.c_stride, height, p.n);
  }
}

/// All rows of a product that is at most `Packs` wide.
template <class T, int Packs>
TENTER_INLINE void panel(const Product<T>& p) {
  constexpr std::int64_t rows = tile_rows(Packs);
  constexpr std::int64_t width = Packs * lanes<T>;
  if constexpr (Packs > min_packs<T>) {
    if (p.n <= width - lanes<T>) return panel<T, Packs - 1>(p);
  }
  if (masks_are_free ? p.n <= width - lanes<T> : p.n < width) return overhanging_tiles(p, tile<T, Packs>);
  if (p.m % rows == 0) return whole_tiles<T, rows, Packs>(p);
  // Where tiles of 6 rows would overhang, the last 8 or 16 rows go to narrower tiles of 8.
  if constexpr (rows == 6 && Packs / 2 >= min_packs<T>) {
    if (const std::int64_t rest = p.m % 6 * 4; p.m % 2 == 0 && rest <= p.m) {
      whole_tiles<T, rows, Packs>(p.rows(0, p.m - rest));
      const Product<T> bottom = p.rows(p.m - rest, p.m);
      whole_tiles<T, 8, Packs / 2>(bottom.columns(0, width / 2));
      return whole_tiles<T, 8, Packs / 2>(bottom.columns(width / 2, p.n));
    }
  }
  whole_tiles<T, rows, Packs>(p.rows(0, p.m - p.m % rows));
  overhanging_tiles(p.rows(p.m - p.m % rows, p.m), tile<T, Packs>);
}

template <class T>
TENTER_KERNEL void multiply_panels(const Product<T>& whole, const Panels<T>& panels) {
  constexpr std::int64_t width = max_packs<T> * lanes<T>;
  Product<T> p = whole;
  p.b = panels.start;
  p.b_stride = panels.stride;
  p.b_transposed = false;
  for (std::int64_t left = 0; left < whole.n; left += width) {
    if (left > 0) {
      p.b += panels.step;
      p.c += width;
      p.finish = p.finish.at(width, width);
    }
    p.n = std::min(width, whole.n - left);
    panel<T, max_packs<T>>(p);
  }
}

/// Transposes a square of packs. Moves within 16 bytes are the cheap ones, so the squares of that size go first, by
/// interleaving their halves once for each bit of their size. Then ever larger squares swap places.
template <int Distance = 1, class P, int... Lane>
TENTER_INLINE void transpose(P* rows, std::integer_sequence<int, Lane...> each) {
  constexpr int size = sizeof...(Lane);
  constexpr int group = 16 / sizeof(ScalarOf<P>);
  if constexpr (Distance < size) {
    P mixed[size];
    TENTER_UNROLL(8) for (int pair = 0; pair < size / 2; ++pair) {
      constexpr int apart = Distance < group ? group / 2 : Distance;
      const int i = pair / apart * 2 * apart + pair % apart;
      const P a = rows[i];
      const P b = rows[i + apart];
      if constexpr (Distance < group) {
        mixed[2 * pair] = permute<(Lane / group * group + Lane % group / 2 + Lane % 2 * size)...>(a, b);
        mixed[2 * pair + 1] = permute<(Lane / group * group + Lane % group / 2 + Lane % 2 * size + apart)...>(a, b);
      } else {
        mixed[i] = permute<((Lane & apart) != 0 ? size + Lane - apart : Lane)...>(a, b);
        mixed[i + apart] = permute<((Lane & apart) != 0 ? size + Lane : Lane + apart)...>(a, b);
      }
    }
    ((rows[Lane] = mixed[Lane]), ...);
    transpose<2 * Distance>(rows, each);
  }
}

/// Copies b to panels that lie `step` apart, with rows of `width` elements, a multiple of the lanes. What fills up the
/// last packs and squares is never used.
template <class T>
TENTER_KERNEL void pack_panels(const Product<T>& p, T* packed, std::int64_t width, std::int64_t step) {
  const T* const b = p.b;
  const std::int64_t stride = p.b_stride;
  const std::int64_t n = p.n;
  const std::int64_t k = p.k;
  if (!p.b_transposed) {
    for (std::int64_t row = 0; row < k; ++row) {
      const T* const from = b + row * stride;
      T* to = packed + row * width;
      std::int64_t left = 0;
      for (constexpr std::int64_t widest = max_packs<T> * lanes<T>; width == widest && left + widest <= n;
           left += widest, to += step) {
        prefetch_after(from + left, 4 * stride * sizeof(T));
        TENTER_UNROLL(4)
        for (int j = 0; j < max_packs<T>; ++j) store(to + j * lanes<T>, load(from + left + j * lanes<T>));
      }
      if (left == n) continue;
      for (std::int64_t j = 0; j < width; j += lanes<T>)
        store(to + j, left + j < n ? load(from + left + j, n - left - j) : Pack<T>{});
    }
    return;
  }
  for (std::int64_t left = 0; left < n; left += width, packed += step) {
    for (std::int64_t j = left; j < left + width; j += lanes<T>) {
      for (std::int64_t row = 0; row < k; row += lanes<T>) {
        // Columns past the last repeat it, which keeps the square in registers.
        Pack<T> square[lanes<T>];
        const T* from = b + std::min(j, n - 1) * stride + row;
        const std::int64_t count = std::min(k - row, lanes<T>);
        TENTER_UNROLL(16)
        for (std::int64_t i = 0; i < lanes<T>; ++i) {
          square[i] = register_bytes > 16 ? load_first(from, count) : load(from, count);
          from += j + i + 1 < n ? stride : 0;
        }
        transpose(square, EachLane<T>());
        TENTER_UNROLL(16)
        for (std::int64_t i = 0; i < lanes<T>; ++i) store(packed + (row + i) * width + j - left, square[i]);
      }
    }
  }
}

template <class T, auto... /*as for any row of the table*/>
inline constexpr ProductKernels<T> product{
    lanes<T>,           min_packs<T>* lanes<T>, max_packs<T>* lanes<T>, masks_are_free&& min_packs<T> == 1,
    multiply_panels<T>, pack_panels<T>};
