// Uses each of tenter's dependencies through it, and checks that the headers are of the version that is given.
#include <Eigen/Core>
#include <tenter/io/safetensors.hpp>
#include <tenter/version.hpp>

int main(int argc, char** argv) {
  const tenter::Tensor weights = Eigen::Vector2d(1.5, -2);
  tenter::write_safetensors("weights.safetensors", {{"weights", weights}});
  const bool same = tenter::SafetensorsReader("weights.safetensors").read_all().at("weights") == weights;

  const std::string version = fmt::format("{}.{}.{}", TENTER_VERSION_MAJOR, TENTER_VERSION_MINOR, TENTER_VERSION_PATCH);
  fmt::print("tenter {} read {} it wrote\n", version, same ? "what" : "other than");
  return same && argc == 2 && version == argv[1] ? 0 : 1;
}
