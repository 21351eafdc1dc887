// Max and average pooling of one image, and their gradients, a pack of channels at a time.

template <class T, bool IsMax>
TENTER_KERNEL void pool_image(const Window w, const T* x, T* result) {
  const std::int64_t line = w.columns.in * w.channels;
  const std::int64_t ahead = w.rows.stride * line * sizeof(T);
  for (std::int64_t row = 0; row < w.rows.out; ++row) {
    for (std::int64_t column = 0; column < w.columns.out; ++column, result += w.channels) {
      const Cells cells = w.cells(row, column);
      for (std::int64_t c = 0; c < w.channels; c += lanes<T>) {
        const std::int64_t left = w.channels - c;
        Pack<T> pooled = IsMax ? load(x + cells.first + c, left) : Pack<T>{};
        for (std::int64_t i = 0; i < cells.height; ++i) {
          for (std::int64_t j = 0; j < cells.width; ++j) {
            prefetch_after(x + cells.first + i * line + j * w.channels + c, ahead);
            const Pack<T> value = load(x + cells.first + i * line + j * w.channels + c, left);
            pooled = IsMax ? max(value, pooled) : pooled + value;
          }
        }
        store(result + c, IsMax ? pooled : divide(pooled, splat(static_cast<T>(cells.height * cells.width))), left);
      }
    }
  }
}

/// Adds each place's gradient to the cells under it. If each cell is under the window just `once`, it stores the
/// gradient instead, and applies a relu's `mask` to it if there is one.
template <class T, bool IsMax>
TENTER_KERNEL void unpool_image(const Window w, const T* x, const T* pooled, const T* upstream, T* result, bool once,
                                const T* mask) {
  const std::int64_t line = w.columns.in * w.channels;
  const std::int64_t ahead = w.rows.stride * line * sizeof(T);
  for (std::int64_t row = 0; row < w.rows.out; ++row) {
    for (std::int64_t column = 0; column < w.columns.out; ++column, pooled += w.channels, upstream += w.channels) {
      const Cells cells = w.cells(row, column);
      for (std::int64_t c = 0; c < w.channels; c += lanes<T>) {
        const std::int64_t left = w.channels - c;
        prefetch_after(pooled + c, 2048);
        prefetch_after(upstream + c, 2048);
        const Pack<T> top = load(pooled + c, left);
        Pack<T> unspent = load(upstream + c, left);
        if constexpr (!IsMax) unspent = divide(unspent, splat(static_cast<T>(cells.height * cells.width)));
        for (std::int64_t i = 0; i < cells.height; ++i) {
          for (std::int64_t j = 0; j < cells.width; ++j) {
            const std::int64_t cell = cells.first + i * line + j * w.channels + c;
            prefetch_after(x + cell, ahead);
            prefetch_after(result + cell, ahead);
            Pack<T> share = unspent;
            if constexpr (IsMax) {
              const auto wins = load(x + cell, left) == top;
              share = TENTER_SELECT(wins, unspent, Pack<T>{});
              unspent = TENTER_SELECT(wins, Pack<T>{}, unspent);
            }
            share += once ? Pack<T>{} : load(result + cell, left);
            if (once && mask) share = relu_gradient(share, load(mask + cell, left));
            store(result + cell, share, left);
          }
        }
      }
    }
  }
}
