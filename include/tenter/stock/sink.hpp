// `Sink`: the base of the hooks that write the run's records to a file, and keep it in step with the checkpoints.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "tenter/core/hook.hpp"
#include "tenter/io/journal.hpp"

namespace tenter {

struct SinkOptions {
  std::filesystem::path logdir{};
  /// For readers that never go back in a file, put a '*' in it. That stands for a time stamp, and a resume that drops
  /// records then goes on in a copy with a later one.
  std::string filename{};
};

namespace detail {
/// Returns the folder.
std::string checked_sink_options(const SinkOptions& options, std::string_view owner);
}  // namespace detail

/// Override `encode`. The base buffers, syncs before each checkpoint, and on a resume drops the records past it.
/// The file is first touched by a step, a record or a checkpoint, so a relaunch with nothing to do leaves it alone.
/// No override need call this class's.
///
/// A sink runs on the chief only, and locks the folder but not its file, which anything can read during the run.
/// Records reach the file once a second, at a step boundary, and whenever 64 kB wait. They are synced before each
/// checkpoint, at the end, and after every 900 kB. A write that keeps failing is an `IoError`, and leaves no half
/// record. While the disk is full, records wait in memory; docs/checkpoints.md has the bounds.
///
/// A checkpoint holds the file's length and checksum, so after a kill at any instant each record is there once.
/// - A file that has changed since then moves to `earlier-N/`. In its place, or in that of a missing one, `encode` is
///   given the scalars of the run's metrics.jsonl again. Without that, the file starts anew with a warning.
/// - A start without a checkpoint moves another run's metrics there too, but drops those of a launch that was killed
///   before its first checkpoint.
/// - A file that is removed during the run is written again. In one that is edited or replaced, records go on at the
///   end. Either gets one warning.
///
/// To send records somewhere other than a file, override `write` in any hook.
template <class B = Graph>
class Sink : public SessionRunHook<B> {
 public:
  /// `owner` is for error messages.
  explicit Sink(const SinkOptions& options, std::string_view owner = "Sink")
      : logdir_(detail::checked_sink_options(options, owner)), filename_(options.filename) {}

  bool chief_only() const override { return true; }
  void declare(Declarations& declarations) override { declarations.role(Role::sink, filename_); }
  detail::AnyHook* base_part() final {
    writer_.sink = this;
    return &writer_;
  }

 protected:
  /// Appends one record to `out`, or nothing for one that the file is not to hold.
  virtual void encode(SessionRunContext<B>& context, const MetricRecord& record, std::string& out) = 0;
  /// What a new file starts with.
  virtual std::string header(SessionRunContext<B>& /*context*/) { return {}; }

 private:
  struct Writer final : SessionRunHook<B> {
    void state(State& state) override {
      if (journal) journal->state(state);
    }

    void begin(SessionRunContext<B>& context) override {
      const auto files = context.template shared<detail::SessionFiles>("");
      journal = std::make_shared<detail::Journal>(sink->logdir_, sink->filename_,
                                                  detail::lock_directory(context, sink->logdir_), files,
                                                  context.clock(), context.log());
      files->journals.push_back(journal);
    }

    void after_create_session(SessionRunContext<B>& context) override {
      journal->note_start(context.restored() && !context.branched());
      if (journal->is_open()) open(context);
    }

    void after_step(SessionRunContext<B>& context) override { opened(context).flush_if_due(false); }

    void write(SessionRunContext<B>& context, std::span<const MetricRecord> records) override {
      std::string& out = opened(context).buffer();
      for (const MetricRecord& record : records) {
        const std::size_t whole = out.size();
        try {
          sink->encode(context, record, out);
        } catch (...) {
          out.resize(whole);
          throw;
        }
      }
      journal->flush_if_due(!records.empty());
    }

    void sync(SessionRunContext<B>& context) override { opened(context).sync(); }

    void cleanup(const Outcome&) override {
      if (const auto closing = std::move(journal)) closing->close();
    }

    void open(SessionRunContext<B>& context) {
      journal->open([&] { return sink->header(context); },
                    [&](const MetricRecord& record, std::string& out) { sink->encode(context, record, out); });
    }

    detail::Journal& opened(SessionRunContext<B>& context) {
      if (!journal->is_open()) open(context);
      return *journal;
    }

    Sink* sink = nullptr;
    /// From `begin` to `cleanup`.
    std::shared_ptr<detail::Journal> journal;
  };

  std::string logdir_;
  std::string filename_;
  Writer writer_;
};

#ifdef TENTER_CORE_BODIES

TENTER_ENTRY_BODY std::string detail::checked_sink_options(const SinkOptions& options, std::string_view owner) {
  if (options.logdir.empty()) throw ValueError("{}: give it a logdir", owner);
  const std::string& name = options.filename;
  if (name.empty() || name_of(name) != name || name.find('*') != name.rfind('*')) {
    throw ValueError("{}: '{}' is no filename; give it one with no '/', and at most one '*'", owner, name);
  }
  return path_text(options.logdir);
}

#endif

}  // namespace tenter
