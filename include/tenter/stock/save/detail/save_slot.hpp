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
  explicit SaveSlot(bool background) : background_(background) {}

  bool background() const { return background_; }
  SessionFiles& session() const { return *session_; }

  void open(std::shared_ptr<SessionFiles> session);
  /// Call `join` first.
  void close();

  /// Queues `write`. If `defer`, it gets a copy of `tensors`, and what it touches is its own until the next `join`.
  /// Otherwise `tensors` must stay as they are until then.
  void start(const StateDict& tensors, bool defer, std::function<void(const StateDict&)> write);
  /// Waits for the save that was started last, and throws its error. False if that has been joined already.
  bool join();

 private:
  void copy(const StateDict& tensors);
  void fill_buffers(const StateDict& tensors);

  bool background_;
  std::shared_ptr<SessionFiles> session_;
  std::optional<SaveQueue::Ticket> ticket_;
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

TENTER_COLD_BODY void SaveSlot::open(std::shared_ptr<SessionFiles> session) {
  session_ = std::move(session);
  if (background_) session_->queue.use_thread();
}

TENTER_COLD_BODY void SaveSlot::close() {
  session_.reset();
  copy_.clear();
  buffers_.clear();
}

TENTER_COLD_BODY void SaveSlot::start(const StateDict& tensors, bool defer,
                                      std::function<void(const StateDict&)> write) {
  if (defer) copy(tensors);
  ticket_ = session_->queue.push([source = defer ? &copy_ : &tensors, write = std::move(write)] { write(*source); });
}

TENTER_COLD_BODY bool SaveSlot::join() {
  if (!ticket_) return false;
  session_->queue.wait(*std::exchange(ticket_, std::nullopt));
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
