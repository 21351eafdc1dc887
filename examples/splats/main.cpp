// State that changes its size: libtorch fits an image with 2-D Gaussians, which split and are pruned as it goes.
//   splats [LOGDIR]    TensorBoard shows the renders
#include <torch/torch.h>

#include <array>
#include <tenter/tenter.hpp>
#include <tenter/torch.hpp>

namespace {

constexpr std::int64_t side = 24;

/// One property of every Gaussian, a row for each, with an optimizer of its own.
struct Property {
  Property(const torch::Tensor& first, double rate) : values(first.requires_grad_()), adam(std::vector{values}, rate) {}

  /// Keeps these rows, some of them twice, with their moments.
  void select(const torch::Tensor& rows) {
    auto state = std::move(adam.state().at(values.unsafeGetTensorImpl()));
    adam.state().erase(values.unsafeGetTensorImpl());
    auto& moments = static_cast<torch::optim::AdamParamState&>(*state);
    moments.exp_avg(moments.exp_avg().index_select(0, rows));
    moments.exp_avg_sq(moments.exp_avg_sq().index_select(0, rows));
    values = values.detach().index_select(0, rows).requires_grad_();
    adam.param_groups()[0].params()[0] = values;
    adam.state()[values.unsafeGetTensorImpl()] = std::move(state);
  }

  torch::Tensor values;
  torch::optim::Adam adam;
};

struct Cloud {
  /// [3, side, side]
  torch::Tensor render(const torch::Tensor& pixels) const {
    const torch::Tensor distances = (pixels.unsqueeze(0) - centres.values.unsqueeze(1)).square().sum(2);
    return colours.values.t().matmul(torch::exp(-distances * torch::exp(-2 * log_sizes.values))).view({3, side, side});
  }

  /// Drops the faint ones, and splits in two those that the loss has pulled at hardest.
  void densify() {
    const torch::Tensor kept = (colours.values.abs().amax(1) > 0.03).nonzero().flatten();
    const torch::Tensor split = kept.index_select(0, std::get<1>(pull.index_select(0, kept).topk(kept.size(0) / 2)));
    const torch::NoGradGuard no_grad;
    colours.values.index_put_({split}, colours.values.index_select(0, split) / 2);
    for (Property* property : all) property->select(torch::cat({kept, split}));
    centres.values.slice(0, kept.size(0)).add_(0.03 * torch::randn({split.size(0), 2}));
    pull = torch::Tensor();
  }

  Property centres{torch::rand({8, 2}), 0.01};
  Property log_sizes{torch::full({8, 1}, -1.5), 0.03};
  Property colours{torch::rand({8, 3}) / 4, 0.03};
  std::array<Property*, 3> all{&centres, &log_sizes, &colours};
  /// The sum of the centres' gradients since the last split; undefined until the next step.
  torch::Tensor pull;
};

}  // namespace

int main(int argc, char** argv) {
  const std::filesystem::path logdir = argc > 1 ? argv[1] : "runs/splats";
  torch::manual_seed(0);
  torch::set_num_threads(1);
  const torch::Tensor pixels = torch::cartesian_prod({torch::linspace(0, 1, side), torch::linspace(0, 1, side)});
  const torch::Tensor ring = torch::exp(-((pixels - 0.5).norm(2, 1) - 0.3).square() * 120);
  const torch::Tensor target =
      (ring * torch::stack({pixels.select(1, 0), 1 - pixels.select(1, 1), ring})).view({3, side, side});

  Cloud cloud;
  tenter::Loop<torch::Tensor> loop;
  for (const auto& [name, property] :
       {std::pair("centres", &cloud.centres), {"log_sizes", &cloud.log_sizes}, {"colours", &cloud.colours}}) {
    track(loop, name, property->values);
    track(loop, std::string(name) + "_adam", property->adam);
  }
  track(loop, "pull", cloud.pull, tenter::StateScope::all);
  tenter::Trainer trainer(loop, {.max_steps = 600});
  add_defaults(trainer, {.logdir = logdir, .checkpoint_every = {.steps = 35}});

  for (const auto step : trainer.steps()) {
    const torch::Tensor image = cloud.render(pixels);
    const torch::Tensor loss = torch::mse_loss(image, target);
    for (Property* property : cloud.all) property->adam.zero_grad();
    loss.backward();
    for (Property* property : cloud.all) property->adam.step();
    const torch::Tensor pull = cloud.centres.values.grad().norm(2, 1);
    cloud.pull = cloud.pull.defined() ? cloud.pull + pull : pull;
    trainer.publish("loss", loss);
    if (step % 100 == 0) trainer.metrics().image("render", image);
    if (step % 100 == 0 && step <= 400) cloud.densify();
  }
  if (const tenter::Outcome outcome = trainer.close(); !outcome.ok()) return outcome.exit_code();
  save_weights(loop, logdir / "final.safetensors");

  const double psnr = -10 * std::log10(torch::mse_loss(cloud.render(pixels), target).item<double>());
  fmt::print("{} Gaussians give a PSNR of {:.1f} dB\n", cloud.centres.values.size(0), psnr);
  return psnr > 27 && cloud.centres.values.size(0) > 8 ? 0 : 1;
}
