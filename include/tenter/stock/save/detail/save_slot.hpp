// A saver's place in the session's queue: one save at a time, from a copy if training is not to wait for it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "tenter/core/state.hpp"
#include "tenter/io/journal.hpp"

namespace tenter::detail {

class SaveSlot {
 public:
  using Write = std::function<void(const StateDict&)>;

  explicit SaveSlot(bool background) : background_(background) {}

  bool background() const { return background_; }
  SessionFiles& session() const { return *session_; }
  /// Whether `start` returns at once. A last save has no training to make way for.
  bool defers(bool is_last) const { return background_ && !is_last; }

  void open(std::shared_ptr<SessionFiles> session, Clock& clock, Log& log);
  /// Call `join` first.
  void close();

  /// Has `write` called, again and again while the disk is full. What it touches is its own until `join`, or for as
  /// long as `is_held`. If that is after this returns, it gets a copy of `tensors`. A last save takes no copy, and
  /// waits for room. A save that is still held is replaced.
  void start(const StateDict& tensors, bool is_last, Write write);
  /// Waits for the save that was started last, unless a full disk holds it up, and says whether one does.
  bool is_held();
  /// Waits for that save, and for room, and throws its error. False if it has been joined already.
  bool join(Patience patience = Patience::training);

 private:
  void copy(const StateDict& tensors);
  void fill_buffers(const StateDict& tensors);

  bool background_;
  std::shared_ptr<SessionFiles> session_;
  std::optional<SaveQueue::Ticket> ticket_;
  /// What the save under way writes: the caller's tensors, or `copy_`.
  const StateDict* source_ = nullptr;
  /// Kept between saves: fresh memory would take several times as long to fill.
  StateDict buffers_;
  /// Shares the memory of `buffers_`.
  StateDict copy_;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <cstring>
#include <system_error>
#include <thread>
#include <utility>

#include "tenter/core/detail/stored_elements.hpp"

namespace tenter::detail {

TENTER_COLD_BODY void SaveSlot::open(std::shared_ptr<SessionFiles> session, Clock& clock, Log& log) {
  session_ = std::move(session);
  session_->queue.attach(clock, log);
  if (background_) session_->queue.use_thread();
}

TENTER_COLD_BODY void SaveSlot::close() {
  session_.reset();
  copy_.clear();
  buffers_.clear();
}

TENTER_COLD_BODY void SaveSlot::start(const StateDict& tensors, bool is_last, Write write) {
  SaveQueue& queue = session_->queue;
  if (is_held()) queue.withdraw(ticket_.value_or(0));
  ticket_.reset();
  // Another thread has another stream on a GPU, and so would not wait for the kernels that write the tensors.
  bool needs_copy = defers(is_last);
  for (const auto& [name, tensor] : tensors) {
    needs_copy =
        needs_copy || (queue.uses_thread() && stored_elements(tensor) && stored_elements(tensor)->is_on_device());
  }
  if (needs_copy) copy(tensors);
  source_ = needs_copy ? &copy_ : &tensors;
  const SaveQueue::Ticket ticket = queue.push([this, write = std::move(write)] { write(*source_); });
  if (is_last) queue.wait(ticket, Patience::closing);
  if (source_ == &tensors && !queue.wait_unless_held(ticket)) {
    try {
      copy(tensors);
    } catch (...) {
      queue.withdraw(ticket);
      throw;
    }
    source_ = &copy_;
  }
  ticket_ = ticket;
}

TENTER_COLD_BODY bool SaveSlot::is_held() {
  if (!ticket_) return false;
  // A save that has failed is over, and its error is thrown once.
  const SaveQueue::Ticket ticket = *std::exchange(ticket_, std::nullopt);
  const bool is_written = session_->queue.wait_unless_held(ticket);
  ticket_ = ticket;
  return !is_written;
}

TENTER_COLD_BODY bool SaveSlot::join(Patience patience) {
  if (!ticket_) return false;
  session_->queue.wait(*std::exchange(ticket_, std::nullopt), patience);
  if (!background_) {
    copy_.clear();
    buffers_.clear();
  }
  return true;
}

TENTER_COLD_BODY void SaveSlot::copy(const StateDict& tensors) {
  copy_.clear();
  StateDict to_copy;
  for (const auto& [name, tensor] : tensors) {
    Tensor stored = stored_form(tensor);
    const bool is_a_copy = stored_elements(tensor) && !stored.borrows();  // as when it comes from a device
    (is_a_copy ? copy_ : to_copy)[name] = std::move(stored);
  }
  fill_buffers(to_copy);
  copy_.insert(buffers_.begin(), buffers_.end());
  for (const auto& [name, tensor] : tensors) {
    copy_[name] = from_stored_form(stored_type_of(tensor), tensor.shape(), copy_[name]);
  }
}

TENTER_BODY void SaveSlot::fill_buffers(const StateDict& tensors) {
  for (auto kept = buffers_.begin(); kept != buffers_.end();)
    kept = tensors.contains(kept->first) ? ++kept : buffers_.erase(kept);
  std::size_t total = 0;
  for (const auto& [name, tensor] : tensors) {
    Tensor& kept = buffers_[name];
    tensor.size() == 0 ? void(kept = tensor) : kept.reset(tensor.dtype(), tensor.shape());
    total += tensor.bytes().size();
  }
  const auto copy_half = [&](bool second) noexcept {
    auto kept = buffers_.begin();
    for (const auto& [name, tensor] : tensors) {
      const std::size_t size = tensor.bytes().size();
      const std::size_t start = second ? size / 2 : 0;
      // The copy shares its memory with nothing, so this only takes the address.
      if (size > 0)
        std::memcpy(kept->second.mutable_bytes().data() + start, tensor.bytes().data() + start,
                    (second ? size : size / 2) - start);
      ++kept;
    }
  };
  // One core cannot keep the memory busy, and the others are idle while training waits.
  std::thread helper;
  try {
    if (total > (std::size_t{32} << 20U)) helper = std::thread(copy_half, true);
  } catch (const std::system_error&) {
    // Then this thread does it all.
  }
  copy_half(false);
  helper.joinable() ? helper.join() : copy_half(true);
}

}  // namespace tenter::detail

#endif
