// Reports a run to an MLflow tracking server. Optional: link `tenter::mlflow`, or libcurl, as well.
#pragma once

#include "tenter/mlflow/mlflow_sink.hpp"
