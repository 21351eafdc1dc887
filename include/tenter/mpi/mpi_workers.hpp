// `Workers` on MPI: the processes that `mpirun` started.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <thread>

#include "tenter/core/errors.hpp"
#include "tenter/core/workers.hpp"

namespace tenter {

/// Give it to a session as `SessionOptions::workers`, and use it on one thread at a time. It starts MPI unless the
/// program has, and then also finalizes it. Its traffic never mixes with the program's own. MPI's errors are
/// `IoError`s.
class MpiWorkers final : public Workers {
 public:
  explicit MpiWorkers(MPI_Comm communicator = MPI_COMM_WORLD) {
    if (finalized()) throw StateError("MPI cannot start twice in one process; keep one MpiWorkers for all sessions");
    if (communicator == MPI_COMM_NULL) throw ValueError("MpiWorkers: the communicator is MPI_COMM_NULL");
    int started = 0;
    MPI_Initialized(&started);
    owns_mpi_ = started == 0;
    if (owns_mpi_) check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &thread_level_), "MPI_Init_thread");
    MPI_Query_thread(&thread_level_);
    check_thread();
    for (MPI_Comm* own : {&data_, &votes_}) {
      check(MPI_Comm_dup(communicator, own), "MPI_Comm_dup");
      MPI_Comm_set_errhandler(*own, MPI_ERRORS_RETURN);  // the program's communicators keep theirs
    }
    MPI_Comm_rank(data_, &rank_);
    MPI_Comm_size(data_, &size_);
  }
  MpiWorkers(const MpiWorkers&) = delete;
  MpiWorkers& operator=(const MpiWorkers&) = delete;

  /// Finalizing waits for the others, who may be waiting for this worker. So an exception skips it: the process can
  /// report its error and exit, and `mpirun` then ends the job.
  ~MpiWorkers() override {
    if (finalized() || std::uncaught_exceptions() > exceptions_) return;
    MPI_Comm_free(&data_);
    MPI_Comm_free(&votes_);
    if (owns_mpi_) MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  bool allows_threads() const override { return thread_level_ >= MPI_THREAD_FUNNELED; }

  /// What this worker has put into collective calls so far. MPI's own algorithms decide what goes over the wire.
  std::int64_t bytes_sent() const { return bytes_sent_; }

  void average(std::span<float> values) override { average(values, MPI_FLOAT); }
  void average(std::span<double> values) override { average(values, MPI_DOUBLE); }

  void broadcast(std::string& bytes, int from) override {
    check_thread();
    auto length = static_cast<std::int64_t>(bytes.size());
    check(MPI_Bcast(&length, 1, MPI_INT64_T, from, data_), "MPI_Bcast");
    bytes.resize(static_cast<std::size_t>(length));
    in_chunks(std::span(bytes),
              [&](char* chunk, int count) { check(MPI_Bcast(chunk, count, MPI_CHAR, from, data_), "MPI_Bcast"); });
    if (from == rank_) bytes_sent_ += length;
  }

  void send(std::string& bytes, int from, int to) override {
    if (from == to || (rank_ != from && rank_ != to)) return;
    check_thread();
    const auto pass = [&](void* data, int count, MPI_Datatype type) {
      if (rank_ == from) return check(MPI_Send(data, count, type, to, 0, data_), "MPI_Send");
      check(MPI_Recv(data, count, type, from, 0, data_, MPI_STATUS_IGNORE), "MPI_Recv");
    };
    auto length = static_cast<std::int64_t>(bytes.size());
    pass(&length, 1, MPI_INT64_T);
    bytes.resize(static_cast<std::size_t>(length));
    in_chunks(std::span(bytes), [&](char* chunk, int count) { pass(chunk, count, MPI_CHAR); });
    if (from == rank_) bytes_sent_ += length;
  }

  void vote(std::span<std::int64_t> values, std::optional<Seconds> patience) override {
    check_thread();
    bytes_sent_ += static_cast<std::int64_t>(values.size_bytes());
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT64_T, MPI_MAX, votes_,
                         &request),
          "MPI_Iallreduce");
    if (!patience) return check(MPI_Wait(&request, MPI_STATUS_IGNORE), "MPI_Wait");
    const double end = MPI_Wtime() + patience->count();
    for (int done = 0;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      check(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
      if (done != 0) return;
      if (MPI_Wtime() < end) continue;
      std::fflush(stdout);
      std::fprintf(stderr,
                   "worker %d has left its step, and the others have not heard of it in %g s (worker_patience): ending "
                   "the job\n",
                   rank_, patience->count());
      std::this_thread::sleep_for(std::chrono::milliseconds(500));  // a launcher drops what it has not passed on yet
      MPI_Abort(MPI_COMM_WORLD, exit_code());
    }
  }

 private:
  static bool finalized() {
    int finished = 0;
    MPI_Finalized(&finished);
    return finished != 0;
  }

  void check_thread() const {
    int is_main = 1;
    if (thread_level_ < MPI_THREAD_SERIALIZED) MPI_Is_thread_main(&is_main);
    if (is_main != 0) return;
    throw StateError(
        "MPI may be called only by the thread that started it; train on that one, or start MPI with "
        "MPI_THREAD_SERIALIZED");
  }

  static void check(int code, const char* call) {
    if (code == MPI_SUCCESS) return;
    char text[MPI_MAX_ERROR_STRING] = {};
    int length = 0;
    MPI_Error_string(code, text, &length);
    throw IoError("{} failed: {}", call, std::string(text, static_cast<std::size_t>(length)));
  }

  /// MPI counts in int.
  template <class T, class Call>
  static void in_chunks(std::span<T> values, Call call) {
    constexpr std::size_t most = std::size_t{1} << 28U;
    for (std::size_t first = 0; first < values.size(); first += most) {
      call(values.data() + first, static_cast<int>(std::min(most, values.size() - first)));
    }
  }

  template <class T>
  void average(std::span<T> values, MPI_Datatype type) {
    note_exchange();
    check_thread();
    bytes_sent_ += static_cast<std::int64_t>(values.size_bytes());
    in_chunks(values, [&](T* chunk, int count) {
      check(MPI_Allreduce(MPI_IN_PLACE, chunk, count, type, MPI_SUM, data_), "MPI_Allreduce");
    });
    const T share = T(1) / static_cast<T>(size_);
    for (T& value : values) value *= share;
  }

  MPI_Comm data_ = MPI_COMM_NULL;
  MPI_Comm votes_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  int thread_level_ = MPI_THREAD_SINGLE;
  bool owns_mpi_ = false;
  int exceptions_ = std::uncaught_exceptions();
  std::int64_t bytes_sent_ = 0;
};

}  // namespace tenter
