// The graph backend with all of its ops, layers and optimizers.
#pragma once

#ifndef TENTER_LIBRARY_FILE  // Eigen is here for the program's own matrices
#include <Eigen/Core>
#endif

#include "tenter/graph/detail/loss_digest.hpp"
#include "tenter/graph/gradients.hpp"
#include "tenter/graph/graph.hpp"
#include "tenter/graph/layers/conv2d.hpp"
#include "tenter/graph/layers/dense.hpp"
#include "tenter/graph/layers/embedding.hpp"
#include "tenter/graph/layers/initializer.hpp"
#include "tenter/graph/layers/norm.hpp"
#include "tenter/graph/metrics.hpp"
#include "tenter/graph/node.hpp"
#include "tenter/graph/op.hpp"
#include "tenter/graph/ops/arithmetic.hpp"
#include "tenter/graph/ops/attention.hpp"
#include "tenter/graph/ops/convolution.hpp"
#include "tenter/graph/ops/elementwise.hpp"
#include "tenter/graph/ops/math.hpp"
#include "tenter/graph/ops/matmul.hpp"
#include "tenter/graph/ops/normalization.hpp"
#include "tenter/graph/ops/padding.hpp"
#include "tenter/graph/ops/pooling.hpp"
#include "tenter/graph/ops/random.hpp"
#include "tenter/graph/ops/reduce.hpp"
#include "tenter/graph/ops/select.hpp"
#include "tenter/graph/ops/shape.hpp"
#include "tenter/graph/ops/softmax.hpp"
#include "tenter/graph/ops/state.hpp"
#include "tenter/graph/ops/upsample.hpp"
#include "tenter/graph/optimizers/average_gradients.hpp"
#include "tenter/graph/optimizers/detail/waiting_gradients.hpp"
#include "tenter/graph/optimizers/optimizer.hpp"
#include "tenter/graph/optimizers/stock.hpp"
#include "tenter/graph/optimizers/update.hpp"
