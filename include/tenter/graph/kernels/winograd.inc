// The transforms of Winograd's F(2x2, 3x3), between squares of an image's cells and 16 planes with a row for each
// square. See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks".

/// From `Side` packs that lie `step` apart to four, in place: B^T for inputs, G for filters, and A for results.
template <int Side, class P>
TENTER_INLINE void widen(P* v, std::int64_t step) {
  const P a = v[0];
  const P b = v[step];
  if constexpr (Side == 4) {
    const P c = v[2 * step];
    v[0] = a - c, v[step] = b + c, v[2 * step] = c - b, v[3 * step] = b - v[3 * step];
  } else if constexpr (Side == 3) {
    const P c = v[2 * step];
    v[step] = (a + c + b) / 2, v[2 * step] = (a + c - b) / 2, v[3 * step] = c;
  } else {
    v[step] = a + b, v[2 * step] = a - b, v[3 * step] = -b;
  }
}

/// The transposes of those, from four packs to `Side`: G^T for filters, and A^T for results.
template <int Side, class P>
TENTER_INLINE void narrow(P* v, std::int64_t step) {
  const P sum = v[step] + v[2 * step];
  const P difference = v[step] - v[2 * step];
  if constexpr (Side == 3) {
    v[0] += sum / 2, v[step] = difference / 2, v[2 * step] = sum / 2 + v[3 * step];
  } else {
    v[0] += sum, v[step] = difference - v[3 * step];
  }
}

/// A plain constant, since GCC 11 ignores the pragma below on a loop whose bound makes a temporary.
template <int Side>
inline constexpr int area = Side* Side;

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TENTER_EACH(i, count) TENTER_UNROLL(16) for (std::int64_t i = 0; i < (count); ++i)

template <class T, int Side>
TENTER_KERNEL void widen_squares(Squares squares, const T* images, const T* zeros, Planes<T> planes) {
  const std::int64_t ahead = 2 * squares.width * squares.channels * sizeof(T);
  for (std::int64_t row = 0; row < planes.rows; ++row, squares.advance()) {
    const T* cells[area<Side>];
    TENTER_EACH(i, area<Side>) {
      cells[i] = squares.has(i / Side, i % Side) ? images + squares.offset(i / Side, i % Side) : zeros;
    }
    for (std::int64_t c = 0; c < squares.channels; c += lanes<T>) {
      const std::int64_t left = squares.channels - c;
      Pack<T> v[16];
      TENTER_EACH(i, 4) prefetch_after(cells[(Side - 1 - i / 2) * Side + i % 2] + c, ahead);
      TENTER_EACH(i, area<Side>) v[i / Side * 4 + i % Side] = load(cells[i] + c, left);
      TENTER_EACH(i, Side) widen<Side>(v + 4 * i, 1);
      TENTER_EACH(j, 4) widen<Side>(v + j, 4);
      TENTER_EACH(i, 16) store(planes.start + i * planes.size + row * planes.pitch + c, v[i]);
    }
  }
}

template <class T, int Side>
TENTER_KERNEL void narrow_squares(Squares squares, T* images, Finish<T> finish, Planes<T> planes) {
  const std::int64_t ahead = 2 * squares.width * squares.channels * sizeof(T);
  for (std::int64_t row = 0; row < planes.rows; ++row, squares.advance()) {
    for (std::int64_t c = 0; c < squares.channels; c += lanes<T>) {
      const std::int64_t left = squares.channels - c;
      Pack<T> v[16];
      TENTER_EACH(i, 16) v[i] = load(planes.start + i * planes.size + row * planes.pitch + c);
      TENTER_EACH(j, 4) narrow<Side>(v + j, 4);
      TENTER_EACH(i, Side) narrow<Side>(v + 4 * i, 1);
      TENTER_EACH(i, area<Side>) {
        if (!squares.has(i / Side, i % Side)) continue;
        const std::int64_t at = squares.offset(i / Side, i % Side) + c;
        Pack<T> pack = v[i / Side * 4 + i % Side];
        if (finish.bias) pack += load(finish.bias + c, left);
        if (finish.relu) pack = relu(pack);
        if (finish.mask) pack = relu_gradient(pack, load(finish.mask + at, left));
        prefetch_after(images + at, ahead);
        store(images + at, pack, left);
      }
    }
  }
}

#undef TENTER_EACH
