// Evaluates the model on other data, and publishes means and scores.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/detail/node_list.hpp"
#include "tenter/stock/evaluate/detail/batch_mean.hpp"
#include "tenter/stock/evaluate/inference_input.hpp"
#include "tenter/stock/evaluate/score.hpp"
#include "tenter/stock/periodic.hpp"

namespace tenter {

template <class B = Graph>
struct InferenceRunnerOptions {
  InferenceInput<B> input{};
  /// Each gives the mean over a batch, or one value for each example.
  std::vector<NodeName> names{};
  Every every{.epochs = 1};
  /// "accuracy" is published as "validation/accuracy".
  std::string prefix = "validation";
  /// Also evaluates when training ends, unless it has at that step.
  bool at_end = false;
  /// Of the whole set, such as `RocAuc({.scores = logits, .labels = y})`. They share each batch's run with `names`.
  std::vector<Score> scores{};
};

/// Batches are weighted by their size, which is the first axis of the first feed that has one.
template <class B = Graph>
class InferenceRunner : public TriggeredCallback<B> {
 public:
  using Options = InferenceRunnerOptions<B>;
  explicit InferenceRunner(Options options)
      : TriggeredCallback<B>(options.every, "InferenceRunner"), options_(std::move(options)) {
    if (!options_.input.read) {
      throw ValueError("InferenceRunner: 'input' is empty; give it Batches, a Loader or a function");
    }
    if (options_.scores.empty()) detail::require_names("InferenceRunner", options_.names);
    for (const NodeName& name : options_.names) mean_tags_.emplace_back(tag_of(detail::bare_name(name)));
    std::vector<std::string> taken(mean_tags_.begin(), mean_tags_.end());
    for (const Score& score : options_.scores) {
      const std::string tag = tag_of(score.options().name);
      // "f1" and "f1/0" are apart.
      const std::string claim = score.options().several_values ? tag + "/" : tag;
      if (std::find(taken.begin(), taken.end(), claim) != taken.end()) {
        throw ValueError("InferenceRunner: two results would be published as '{}'; give a score another 'name'", tag);
      }
      taken.push_back(claim);
      score_tags_.emplace_back(tag);
    }
  }

  void declare(Declarations& declarations) override {
    for (const NodeName& tag : mean_tags_) declarations.publishes(tag);
    bool knows_all = true;
    for (std::size_t i = 0; i < score_tags_.size(); ++i) {
      if (options_.scores[i].options().several_values) {
        knows_all = false;
      } else {
        declarations.publishes(score_tags_[i]);
      }
    }
    if (knows_all) declarations.nothing_else(*this);
  }

  /// Adding a score to a run does not make this another piece.
  std::string state_key() const override {
    return detail::key_with_names("InferenceRunner", mean_tags_.empty() ? score_tags_ : mean_tags_);
  }

  void state(State& state) override {
    TriggeredCallback<B>::state(state);
    state.setting("examples", options_.input.example_count);
    state.setting("at_end", options_.at_end);
  }

  void setup_graph() override {
    TriggeredCallback<B>::setup_graph();
    nodes_ = this->get_tensors_maybe_in_tower(options_.names);
    const std::vector<NodeInfo> model = this->context().backend().describe();
    fresh_means_.clear();
    for (const auto& node : nodes_) fresh_means_.emplace_back(node.name(), model);
    for (const Score& score : options_.scores) {
      for (const NodeName& input : score.options().inputs) nodes_.push_back(this->context().node(input));
    }
    detail::find_nodes(this->context(), options_.input.fed_names);  // so that a typo shows before step one
  }

  void end(SessionRunContext<B>& context) override {
    if (options_.at_end && this->cadence().last_step() != context.step()) this->trigger();
  }

 private:
  struct Tallies {
    std::vector<detail::BatchMean> means;
    std::vector<detail::ScoreTally> scores{};
    std::int64_t examples = 0;
  };

  std::string tag_of(std::string_view name) const {
    return std::string(options_.prefix).append(options_.prefix.empty() ? "" : "/").append(name);
  }

  void tick(SessionRunContext<B>& context) override {
    Tallies tallies{fresh_means_};
    for (const Score& score : options_.scores) tallies.scores.emplace_back(score.options());
    try {
      const auto scope = context.evaluation_scope();
      options_.input.read({.visit = [&](Feeds<B> feeds) { add_batch(context, std::move(feeds), tallies); },
                           .poll = [&] { context.check_preemption(); }});
    } catch (const OutOfRangeError&) {  // ends the evaluation, not the training
    }
    if (tallies.examples == 0) return warn_once(context, "the input gave no example, so nothing is published");

    for (std::size_t i = 0; i < mean_tags_.size(); ++i) {
      context.metrics().scalar(mean_tags_[i], tallies.means[i].sum() / static_cast<double>(tallies.examples));
    }
    for (std::size_t i = 0; i < score_tags_.size(); ++i) {
      const Tensor result = tallies.scores[i].result();
      detail::publish_score(context.metrics(), score_tags_[i].str(), result);
      if (all_finite(result)) continue;
      warn_once(context, "'" + score_tags_[i].str() + "' is not finite: the model gave NaN, or the set lacks a class");
    }
  }

  void add_batch(SessionRunContext<B>& context, Feeds<B> feeds, Tallies& tallies) const {
    const std::int64_t examples = size_of(feeds);
    if (examples == 0) return;
    const auto results = context.session().run(nodes_, std::move(feeds));
    std::size_t next = 0;
    for (detail::BatchMean& mean : tallies.means) mean.add(results.tensor(next++), examples);
    for (std::size_t i = 0; i < tallies.scores.size(); ++i) {
      std::vector<Tensor> inputs(options_.scores[i].options().inputs.size());
      for (Tensor& input : inputs) input = results.tensor(next++);
      tallies.scores[i].add(inputs);
    }
    tallies.examples += examples;
  }

  static std::int64_t size_of(const Feeds<B>& feeds) {
    for (const auto& feed : feeds) {
      const Shape shape = B::to_host(feed.value).shape();
      if (shape.rank() > 0) return shape[0];
    }
    return 1;
  }

  void warn_once(SessionRunContext<B>& context, const std::string& warning) {
    if (std::find(warnings_.begin(), warnings_.end(), warning) != warnings_.end()) return;
    context.log().warn("{}: {}", state_key(), warnings_.emplace_back(warning));
  }

  Options options_;
  std::vector<NodeName> mean_tags_;
  std::vector<NodeName> score_tags_;
  /// Those of `names`, and then each score's inputs.
  std::vector<detail::NodeOf<B>> nodes_;
  std::vector<detail::BatchMean> fresh_means_;
  std::vector<std::string> warnings_;
};

}  // namespace tenter
