// Evaluates the model on other data, and publishes means and scores.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#include "tenter/core/detail/node_list.hpp"
#include "tenter/stock/evaluate/detail/chiefs_weights.hpp"
#include "tenter/stock/evaluate/detail/evaluation.hpp"
#include "tenter/stock/evaluate/inference_input.hpp"
#include "tenter/stock/evaluate/score.hpp"
#include "tenter/stock/periodic.hpp"

namespace tenter {

template <class B = Graph>
struct InferenceRunnerOptions {
  InferenceInput<B> input{};
  /// Each gives one number for a batch, or one value for each example or token. On a graph, a number that is made of
  /// means, of `sum(a) / sum(b)` or of a streaming metric is computed as if the whole set were one batch.
  /// One value for each class is a `ValueError`: make that a score with `several_values`. On a `Loop` it shows only
  /// where the number of values does not follow the size of the batch.
  std::vector<NodeName> names{};
  Every every{.epochs = 1};
  /// "accuracy" is published as "validation/accuracy".
  std::string prefix = "validation";
  /// Also evaluates when training ends, unless it has at that step.
  bool at_end = true;
  /// Of the whole set, such as `RocAuc({.scores = logits, .labels = y})`. They share each batch's run with `names`.
  std::vector<Score> scores{};
  /// Several workers take turns with the batches, which gives the same results. False leaves it all to the chief.
  bool split = true;
};

/// Batches are weighted by their size, which is the first axis of the first feed that has one.
///
/// It runs within `evaluation_scope()`, so training is as it would be without it. A preempted evaluation publishes
/// nothing, and is redone on resume.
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

  Timing timing() const override { return {.every = options_.every, .at_end = options_.at_end}; }

  void declare(Declarations& declarations) override {
    declarations.role(Role::evaluator);
    for (const NodeName& tag : mean_tags_) declarations.publishes(tag);
    bool knows_all = true;
    for (std::size_t i = 0; i < score_tags_.size(); ++i) {
      if (options_.scores[i].options().several_values) {
        knows_all = false;
      } else {
        declarations.publishes(score_tags_[i]);
        if (options_.scores[i].options().rises) declarations.rises(score_tags_[i]);
      }
    }
    if (knows_all) declarations.nothing_else(*this);
  }

  /// A subclass may count on running only on the chief. To be split, it overrides this with true.
  bool helps_chief() const override { return options_.split && typeid(*this) == typeid(InferenceRunner); }

  /// Adding a score to a run does not make this another piece.
  std::string state_key() const override {
    return detail::key_with_names("InferenceRunner", mean_tags_.empty() ? score_tags_ : mean_tags_);
  }

  void state(State& state) override {
    // By tag, since watchers would compare the scores of two sets whichever evaluator gave them.
    State run = state.of_run("evaluation");
    for (const auto* tags : {&mean_tags_, &score_tags_}) {
      for (const NodeName& tag : *tags) {
        if (digest_) run.identity(fmt::format("the data of '{}'", tag.str()), *digest_);
        if (options_.input.example_count && !options_.input.digest)
          run.identity(fmt::format("the number of examples of '{}'", tag.str()), *options_.input.example_count);
      }
    }
    state.setting("at_end", options_.at_end);
    for (const Score& score : options_.scores) {
      const ScoreOptions& own = score.options();
      if (!own.settings.empty()) state.setting(own.name + (own.several_values ? "/*" : ""), own.settings);
    }
  }

  void setup_graph() override {
    if (options_.input.digest) digest_ = options_.input.digest();
    nodes_.clear();
    const std::vector<NodeInfo> model = this->context().backend().describe();
    fresh_means_.clear();
    can_split_ = true;
    for (const auto& node : this->get_tensors_maybe_in_tower(options_.names)) {
      for (const std::string& input : fresh_means_.emplace_back(node.name(), model).inputs()) {
        nodes_.push_back(this->context().node(input));
      }
    }
    for (const Score& score : options_.scores) {
      for (const NodeName& input : score.options().inputs) nodes_.push_back(this->context().node(input));
    }
    detail::find_nodes(this->context(), options_.input.fed_names);  // so that a typo shows before step one
  }

 private:
  std::string tag_of(std::string_view name) const {
    return std::string(options_.prefix).append(options_.prefix.empty() ? "" : "/").append(name);
  }

  void tick(SessionRunContext<B>& context) override {
    detail::Evaluation tallies{fresh_means_};
    for (const Score& score : options_.scores) tallies.scores.emplace_back(score.options());
    std::vector<double> means;
    {
      const auto scope = context.evaluation_scope();
      const bool splits = helps_chief() && can_split_ && context.worker_count() > 1 && context.on_all_workers();
      if (splits) evaluate_in_turns(context, tallies);
      if (helps_chief() && context.rank() > 0) return;
      if (!splits || !can_split_) evaluate_alone(context, tallies);
      if (tallies.examples > 0) means = results_of(context, tallies.means);
    }
    if (tallies.examples == 0)
      return context.warn_once("{}: the input gave no example, so nothing is published", state_key());

    for (std::size_t i = 0; i < mean_tags_.size(); ++i) context.metrics().scalar(mean_tags_[i], means[i]);
    for (std::size_t i = 0; i < score_tags_.size(); ++i) {
      const Tensor result = tallies.scores[i].result();
      detail::publish_score(context.metrics(), score_tags_[i].str(), result);
      if (all_finite(result)) continue;
      context.warn_once("{}: '{}' is not finite: the model gave NaN, or the set lacks a class", state_key(),
                        score_tags_[i].str());
    }
  }

  /// Call it within the evaluation scope, since a result may read the weights.
  static std::vector<double> results_of(SessionRunContext<B>& context, const std::vector<detail::BatchMean>& means) {
    const auto compute = [&](const std::string& name, const StateDict& reductions) {
      Feeds<B> feeds;
      for (const auto& [fed, value] : reductions) feeds.add(context.node(fed), B::from_host(value));
      return context.session().run(context.node(name), std::move(feeds)).tensor().at(0);
    };
    std::vector<double> results(means.size());
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = means[i].result(compute);
    return results;
  }

  void evaluate_alone(SessionRunContext<B>& context, detail::Evaluation& tallies) const {
    const auto visit = [&](Feeds<B> feeds) {
      run_batch(context, std::move(feeds), tallies, [&](const detail::BatchResult& batch) { tallies.add(batch); });
    };
    try {
      options_.input.read({.visit = visit, .poll = [&] { context.check_preemption(); }});
    } catch (const OutOfRangeError&) {  // ends the evaluation, not the training
    }
  }

  /// Fills the chief's `tallies`, unless the workers' inputs turn out to differ.
  void evaluate_in_turns(SessionRunContext<B>& context, detail::Evaluation& tallies) {
    StateDict own;
    State fields = State::saving_to(own);
    std::int64_t number = context.rank();
    const auto keep = [&](detail::BatchResult batch) {
      for (std::vector<Tensor>& score : batch.scores) {
        for (Tensor& values : score) values = values.clone();
      }
      fields(fmt::format("{}", number), batch);
    };
    const auto visit = [&](Feeds<B> feeds) {
      run_batch(context, std::move(feeds), tallies, keep);
      number += context.worker_count();
    };
    detail::InputSeen seen;
    StateDict account;
    detail::with_chiefs_weights(context, [&] {
      try {
        seen = options_.input.read({.visit = visit, .rank = context.rank(), .workers = context.worker_count()});
        State::saving_to(account)("seen", seen);
      } catch (const OutOfRangeError&) {  // from a run: the model reads for itself, and so knows of no turns
      }
    });

    for (const StateDict& theirs : context.gather(account))
      can_split_ = can_split_ && !theirs.empty() && theirs == account;
    std::vector<StateDict> all = context.gather_on_chief(own);
    if (context.rank() > 0) return;
    if (can_split_) return tallies.add_all(all, seen.batches);
    context.log().info("{}: the workers do not read the same batches, so the chief evaluates alone", state_key());
  }

  template <class Take>
  void run_batch(SessionRunContext<B>& context, Feeds<B> feeds, const detail::Evaluation& tallies, Take take) const {
    const std::int64_t examples = size_of(feeds);
    if (examples == 0) return;
    const std::int64_t publications = count_publications(context);
    const auto results = context.session().run(nodes_, std::move(feeds));
    if (publications >= 0 && publications == count_publications(context)) refuse_published_values(context);
    std::vector<Tensor> values(nodes_.size());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = results.tensor(i);
    take(tallies.condense(values, examples));
  }

  /// Of its nodes so far, or -1 if none of them is published.
  std::int64_t count_publications(const SessionRunContext<B>& context) const {
    std::int64_t count = -1;
    for (const auto& node : nodes_) {
      if (const auto publication = context.publication(node))
        count = std::max<std::int64_t>(count, 0) + publication->count;
    }
    return count;
  }

  void refuse_published_values(const SessionRunContext<B>& context) const {
    for (const auto& node : nodes_) {
      if (!context.publication(node)) continue;
      throw ValueError(
          "'{0}' is what training has published, not a value of this batch; compute it with loop.output(\"{0}\", "
          "function)",
          node.name());
    }
  }

  static std::int64_t size_of(const Feeds<B>& feeds) {
    for (const auto& feed : feeds) {
      const Shape shape = B::to_host(feed.value).shape();
      if (shape.rank() > 0) return shape[0];
    }
    return 1;
  }

  Options options_;
  std::vector<NodeName> mean_tags_;
  std::vector<NodeName> score_tags_;
  /// Each mean's inputs, and then each score's.
  std::vector<detail::NodeOf<B>> nodes_;
  std::vector<detail::BatchMean> fresh_means_;
  std::optional<DataDigest> digest_;
  bool can_split_ = true;
};

}  // namespace tenter
