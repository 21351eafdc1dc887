// The processes of one synchronous training job. tenter/mpi/ implements this on MPI.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "tenter/core/clock.hpp"

namespace tenter {

namespace detail {
class Team;
}

/// Every worker must make the same calls in the same order. Worker 0 is the chief.
class Workers {
 public:
  virtual ~Workers() = default;

  /// This worker's number, from 0.
  virtual int rank() const = 0;
  /// How many there are.
  virtual int size() const = 0;

  /// Replaces each element by its mean over the workers; all get the same bits.
  virtual void average(std::span<float> values) = 0;
  virtual void average(std::span<double> values) = 0;

  /// Gives everyone the bytes of worker `from`.
  virtual void broadcast(std::string& bytes, int from) = 0;

  /// Gives worker `to` the bytes of worker `from`. The others call it too, and need not wait or get anything.
  virtual void send(std::string& bytes, int from, int /*to*/) { broadcast(bytes, from); }

  /// Replaces each element by its maximum over the workers. It must not pair up with any of the calls above, since a
  /// worker that has failed votes without knowing where the others are. If they have not all voted within
  /// `patience`, it ends the whole job, with `exit_code()`.
  virtual void vote(std::span<std::int64_t> values, std::optional<Seconds> patience) = 0;

  /// False if the process may have no thread but the one that makes these calls.
  virtual bool allows_threads() const { return true; }

  /// For gradients, and other means over this worker's share of the batch: gives the mean over the whole batch, also
  /// where the shares differ in size.
  void weighted_average(std::span<float> values) { weigh_and_average(values); }
  void weighted_average(std::span<double> values) { weigh_and_average(values); }

  /// For a loop that accumulates gradients over several runs: multiply the loss by this in each of them.
  /// `weighted_average` then adds no weight of its own in that run. It is 1 where the shares are equal.
  double take_weight() {
    has_exchanged_ = true;
    weighing_ = Weighing::taken;
    return weight_;
  }

  /// For an average of your own that weighs the workers in some other way, such as by their tokens: that same weight,
  /// and the run counts as weighed.
  double weight_for_average() {
    has_exchanged_ = true;
    if (weighing_ == Weighing::none) weighing_ = Weighing::averaged;
    return weight_;
  }

 protected:
  /// That of the outcome for which this worker votes with a patience. Never 0.
  int exit_code() const { return exit_code_; }
  /// Call it in `average`. Workers that have never exchanged anything must end with the same weights.
  void note_exchange() { has_exchanged_ = true; }

 private:
  friend class detail::Team;
  enum class Weighing { none, averaged, taken };

  template <class T>
  void weigh_and_average(std::span<T> values) {
    weight_for_average();
    if (weighing_ != Weighing::taken && weight_ != 1) {
      for (T& value : values) value *= static_cast<T>(weight_);
    }
    average(values);
  }

  /// Of the newest run: this worker's share over the mean share, and what has been done with that.
  double weight_ = 1;
  Weighing weighing_ = Weighing::none;
  bool has_exchanged_ = false;
  int exit_code_ = 1;
};

}  // namespace tenter
