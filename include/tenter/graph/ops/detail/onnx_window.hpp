// The ONNX form of the ops that slide a window over images: convolution and pooling.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/kernels/window.hpp"
#include "tenter/graph/onnx_builder.hpp"

namespace tenter::detail {

/// The operator `type` on channels-first `inputs`, with its result turned to channels last.
TENTER_COLD inline OnnxValue onnx_window(OnnxBuilder& onnx, const char* type, std::initializer_list<OnnxValue> inputs,
                                         const Window& window, Padding padding) {
  const Slide slides[] = {window.rows, window.columns};
  std::array<std::int64_t, 4> pads{};
  bool pads_are_known = true;
  bool skips_cells = false;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const Slide& slide = slides[axis];
    if (slide.window < 0) throw ValueError("the filter's height and width must be known");
    if (padding == Padding::valid || slide.window == 1) continue;
    pads_are_known = pads_are_known && (slide.in >= 0 || slide.stride == 1);
    const std::int64_t total = slide.in >= 0 ? slide.padded - slide.in : slide.window - 1;
    pads[axis] = total / 2;
    pads[axis + 2] = total - total / 2;
  }
  for (const Slide& slide : slides) skips_cells = skips_cells || slide.stride > slide.window;
  // SAME_UPPER would then pad by a negative number, which shifts the window.
  if (!pads_are_known && skips_cells) {
    throw ValueError(
        "with Padding::same and a stride over the window's size, the images need a known height and width");
  }
  return onnx_channels_last(
      onnx, onnx.add(type, inputs,
                     {{"kernel_shape", {window.rows.window, window.columns.window}},
                      {"strides", {window.rows.stride, window.columns.stride}},
                      pads_are_known ? OnnxAttribute("pads", pads) : OnnxAttribute("auto_pad", "SAME_UPPER")}));
}

}  // namespace tenter::detail
