// The two models: a perceptron and a convolutional network.
#pragma once

#include <tenter/graph.hpp>

inline tenter::Node mlp(tenter::Node images) {
  tenter::Node h = flatten(images);
  h = dropout(relu(dense(h, 256, "fc1")), 0.2, "dropout1");
  h = dropout(relu(dense(h, 128, "fc2")), 0.1, "dropout2");
  return dense(relu(dense(h, 100, "fc3")), 10, "fc4");
}

inline tenter::Node cnn(tenter::Node images) {
  tenter::Node h = reshape(images, {-1, 28, 28, 1});
  h = max_pool(relu(conv2d(h, 32, "conv1")));
  h = max_pool(relu(conv2d(h, 64, "conv2")));
  h = dropout(relu(dense(flatten(h), 128, "fc1")), 0.3);
  return dense(h, 10, "fc2");
}

/// The logits of the ten classes, for uint8 images [batch, 28, 28].
inline tenter::Node classify(tenter::Node pixels, bool with_cnn) {
  const tenter::Node images = (tenter::cast<float>(pixels) - 73) * (1.0 / 90);  // the set's mean and deviation
  return named(with_cnn ? cnn(images) : mlp(images), "logits");
}
