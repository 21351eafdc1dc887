// What convolution and pooling do at the edges of an image.
#pragma once

namespace tenter {

enum class Padding {
  /// The window stays inside the image.
  valid,
  /// ceil(size / stride) results; an odd cell of padding goes to the end.
  same,
};

}  // namespace tenter
