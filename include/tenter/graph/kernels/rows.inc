// Passes along rows: sums, softmax and layer norm.

/// Halves long rows, so that rounding errors grow with the logarithm of the size.
template <class T>
TENTER_KERNEL T sum_row(const T* row, std::int64_t size) {
  if (size > 1024) return sum_row(row, size / 2) + sum_row(row + size / 2, size - size / 2);
  Pack<T> sums{};
  for (std::int64_t i = 0; i < size; i += lanes<T>) sums += load(row + i, size - i);
  return sum_of_lanes(sums)[0];
}

/// The sum of all rows of a matrix, as a bias's gradient is. A band of rows is summed in a register first.
template <class T>
TENTER_KERNEL void sum_columns(T* sums, const T* matrix, std::int64_t height, std::int64_t width) {
  const std::int64_t band = width > 2 * lanes<T> ? 8 : 32;
  for (std::int64_t top = 0; top == 0 || top < height; top += band) {
    const std::int64_t bottom = std::min(top + band, height);
    for (std::int64_t j = 0; j < width; j += lanes<T>) {
      Pack<T> part{};
      for (std::int64_t i = top; i < bottom; ++i) {
        prefetch_after(matrix + i * width + j, 2 * band * width * sizeof(T));
        part += load(matrix + i * width + j, width - j);
      }
      store(sums + j, top == 0 ? part : load(sums + j, width - j) + part, width - j);
    }
  }
}

template <class T>
TENTER_INLINE Pack<T> max_of_row(const T* x, std::int64_t size) {
  Pack<T> top = splat(*x);
  for (std::int64_t i = 0; i < size; i += lanes<T>)
    top = larger(top, first_lanes(load(x + i, size - i), size - i, top));
  return max_of_lanes(top);
}

/// `y = softmax(x * sharpness) * scale` for a positive `sharpness`, and zeros from `size` up to `padded`.
template <class T>
TENTER_KERNEL void softmax_row(const T* x, T* y, std::int64_t size, std::int64_t padded, T sharpness, T scale) {
  const Pack<T> top = max_of_row(x, size);
  Pack<T> sums{};
  Pack<T> powers;
  // The last pack stays in its register: a load would stall behind a partial store.
  std::int64_t last = 0;
  for (;; last += lanes<T>) {
    powers = first_lanes(exp((load(x + last, padded - last) - top) * sharpness), size - last, Pack<T>{});
    sums += powers;
    if (last + lanes<T> >= size) break;
    store(y + last, powers);
  }
  const Pack<T> factor = divide(splat(scale), sum_of_lanes(sums));
  for (std::int64_t i = 0; i < last; i += lanes<T>) store(y + i, load(y + i) * factor);
  store(y + last, powers * factor, padded - last);
  for (std::int64_t i = last + lanes<T>; i < padded; i += lanes<T>) store(y + i, Pack<T>{}, padded - i);
}

inline constexpr std::int64_t longest_short_row = 12;

/// Rows that would leave most of a register empty are taken side by side, one in each lane.
template <class T>
TENTER_KERNEL void short_logit_rows(LogitRows<T> r) {
  alignas(register_bytes) T columns[longest_short_row][lanes<T>];
  for (std::int64_t first = 0; first < r.count; first += lanes<T>) {
    const std::int64_t count = std::min(lanes<T>, r.count - first);
    for (std::int64_t j = 0; j < r.width; ++j) {
      const T* from = r.x + first * r.width + j;
      store(columns[j], Pack<T>{});
      TENTER_UNROLL(4)
      for (std::int64_t i = 0; i < count; ++i) columns[j][i] = from[i * r.width];
    }
    Pack<T> top = load(columns[0]);
    for (std::int64_t j = 1; j < r.width; ++j) top = larger(top, load(columns[j]));
    Pack<T> sum{};
    for (std::int64_t j = 0; j < r.width; ++j) {
      store(columns[j], exp(load(columns[j]) - top));
      sum += load(columns[j]);
    }
    if (!r.out) {
      store(r.tops + first, top, count);
      store(r.rests + first, sum, count);
      continue;
    }
    const Pack<T> factor = divide(r.factors ? load(r.factors + first, count) : splat(T{1}), sum);
    for (std::int64_t j = 0; j < r.width; ++j) {
      T* to = r.out + first * r.width + j;
      store(columns[j], load(columns[j]) * factor);
      TENTER_UNROLL(4)
      for (std::int64_t i = 0; i < count; ++i) to[i * r.width] = columns[j][i];
    }
  }
}

template <class T>
TENTER_KERNEL void logit_rows(const LogitRows<T>& rows) {
  const LogitRows<T> r = rows;  // the stores below could otherwise alias it
  if (r.width <= longest_short_row) short_logit_rows(r);
  for (std::int64_t row = 0; r.width > longest_short_row && row < r.count; ++row) {
    const T* x = r.x + row * r.width;
    if (r.out) {
      softmax_row<T>(x, r.out + row * r.width, r.width, r.width, 1, r.factors ? r.factors[row] : 1);
      continue;
    }
    const Pack<T> top = max_of_row(x, r.width);
    Pack<T> sums{};
    for (std::int64_t i = 0; i < r.width; i += lanes<T>) {
      sums += first_lanes(exp(load(x + i, r.width - i) - top), r.width - i, Pack<T>{});
    }
    r.tops[row] = top[0];
    r.rests[row] = sum_of_lanes(sums)[0];
  }
  if (!r.out) map_row<T, Formula::log>({r.rests, 1, r.rests, 1, r.rests, r.count});
}

/// Turns the gradient of the probabilities `p` into that of their logits, times `scale`.
template <class T>
TENTER_KERNEL void softmax_gradient_row(const T* p, T* gradient, std::int64_t size, T scale) {
  Pack<T> sums{};
  for (std::int64_t i = 0; i < size; i += lanes<T>)
    sums = fma(load(p + i, size - i), load(gradient + i, size - i), sums);
  const Pack<T> mean = sum_of_lanes(sums);
  for (std::int64_t i = 0; i < size; i += lanes<T>) {
    store(gradient + i, (load(gradient + i, size - i) - mean) * load(p + i, size - i) * scale, size - i);
  }
}

/// Each sum along a row waits for its own last addition, so layer norm takes this many rows side by side.
inline constexpr std::int64_t norm_group = 4;
inline constexpr std::int64_t norm_rows_ahead = 4 * norm_group;
#define TENTER_EACH_ROW TENTER_UNROLL(4) for (int row = 0; row < norm_group; ++row)

template <class T>
struct RowMoments {
  T means[norm_group];
  /// One over the standard deviation.
  T scales[norm_group];
};

/// Of the first rows of a matrix. Rows past the last repeat it.
template <class T>
TENTER_KERNEL RowMoments<T> row_moments(const T* matrix, std::int64_t height, std::int64_t width, T epsilon) {
  const Pack<T> count = splat(static_cast<T>(width));
  const std::int64_t whole = width & -lanes<T>;
  const T* x[norm_group];
  Pack<T> means[norm_group];
  Pack<T> sums[norm_group];
  TENTER_EACH_ROW {
    x[row] = matrix + (row < height ? row : height - 1) * width;
    sums[row] = Pack<T>{};
  }
  for (std::int64_t i = 0; i < whole; i += lanes<T>) TENTER_EACH_ROW sums[row] += load(x[row] + i);
  if (whole < width) TENTER_EACH_ROW sums[row] += load_first(x[row] + whole, width - whole);
  TENTER_EACH_ROW {
    means[row] = divide(sum_of_lanes(sums[row]), count);
    sums[row] = Pack<T>{};
  }
  for (std::int64_t i = 0; i < whole; i += lanes<T>) {
    TENTER_EACH_ROW {
      const Pack<T> centered = load(x[row] + i) - means[row];
      sums[row] = fma(centered, centered, sums[row]);
    }
  }
  RowMoments<T> moments;
  TENTER_EACH_ROW {
    if (const std::int64_t left = width - whole; left > 0) {
      const Pack<T> centered = first_lanes(load_first(x[row] + whole, left) - means[row], left, Pack<T>{});
      sums[row] = fma(centered, centered, sums[row]);
    }
    moments.means[row] = means[row][0];
    moments.scales[row] = root(divide(count, fma(count, splat(epsilon), sum_of_lanes(sums[row]))))[0];
  }
  return moments;
}

#undef TENTER_EACH_ROW

template <class T>
TENTER_KERNEL void normalize_rows(NormRows<T> r) {
  RowMoments<T> moments{};
  for (std::int64_t row = 0; row < r.count; ++row, r.x += r.width, r.out += r.width) {
    if (row % norm_group == 0) moments = row_moments(r.x, r.count - row, r.width, r.epsilon);
    const Pack<T> mean = splat(moments.means[row % norm_group]);
    const Pack<T> scale = splat(moments.scales[row % norm_group]);
    for (std::int64_t i = 0; i < r.width; i += lanes<T>) {
      const std::int64_t left = r.width - i;
      prefetch_if_wide(r.x + i, norm_rows_ahead * r.width);
      prefetch_if_wide(r.out + i, norm_rows_ahead * r.width);
      store(r.out + i, fma((load(r.x + i, left) - mean) * scale, load(r.gamma + i, left), load(r.beta + i, left)),
            left);
    }
  }
}

template <class T>
TENTER_KERNEL void normalize_gradient_rows(NormRows<T> r) {
  const T share = T{1} / static_cast<T>(r.width);
  RowMoments<T> moments{};
  for (std::int64_t row = 0, at = 0; row < r.count; ++row, at += r.width) {
    if (row % norm_group == 0) moments = row_moments(r.x + at, r.count - row, r.width, r.epsilon);
    const Pack<T> mean = splat(moments.means[row % norm_group]);
    const Pack<T> scale = splat(moments.scales[row % norm_group]);
    for (std::int64_t i = 0; r.gamma_gradient && i < r.width; i += lanes<T>) {
      const std::int64_t left = r.width - i;
      const Pack<T> along = load(r.upstream + at + i, left) * ((load(r.x + at + i, left) - mean) * scale);
      store(r.gamma_gradient + i, load(r.gamma_gradient + i, left) + along, left);
    }
    if (!r.out) continue;
    Pack<T> shift{};
    Pack<T> stretch{};
    for (std::int64_t i = 0; i < r.width; i += lanes<T>) {
      const std::int64_t left = r.width - i;
      prefetch_if_wide(r.x + at + i, norm_rows_ahead * r.width);
      prefetch_if_wide(r.upstream + at + i, norm_rows_ahead * r.width);
      prefetch_if_wide(r.out + at + i, norm_rows_ahead * r.width);
      const Pack<T> upstream = load(r.upstream + at + i, left);
      const Pack<T> gamma = load(r.gamma + i, left);
      shift = fma(upstream, gamma, shift);
      stretch = fma(upstream * ((load(r.x + at + i, left) - mean) * scale), gamma, stretch);
    }
    shift = sum_of_lanes(shift) * share;
    stretch = sum_of_lanes(stretch) * share * scale;
    for (std::int64_t i = 0; i < r.width; i += lanes<T>) {
      const std::int64_t left = r.width - i;
      const Pack<T> absorbed = fma(load(r.x + at + i, left) - mean, stretch, shift);
      store(r.out + at + i, fma(load(r.upstream + at + i, left), load(r.gamma + i, left), -absorbed) * scale, left);
    }
  }
}
