# Defines tenter::mlflow where libcurl is found: tenter::tenter with what <tenter/mlflow.hpp> needs. It goes with
# tenter::compiled too.
if(NOT TARGET CURL::libcurl)
  find_package(CURL 7.68 QUIET)
endif()
if(TARGET CURL::libcurl AND NOT TARGET tenter::mlflow)
  add_library(tenter::mlflow INTERFACE IMPORTED GLOBAL)
  target_link_libraries(tenter::mlflow INTERFACE tenter::tenter CURL::libcurl)
endif()
