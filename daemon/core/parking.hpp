// Moves a job's device memory to the host, and brings it back. The daemon cannot touch another process, so it
// only gives orders, and a thread in each process's hooks carries them out.
//
//   chosen -> locking -> saving -> confirming -> parked -> restoring -> running
//                 \_________\___________\____________________/  on any failure
//
// locking     Every process finishes its GPU work, and checks that the host has room. None is saved until
//             all are locked, those of the other jobs in the plan too. So a job goes whole or not at all.
// saving      Each has the driver copy its memory out.
// confirming  The job stays charged until a reading of the driver, begun after that, no longer shows it. A
//             driver can report success and free nothing.
// parked      Its credit and reservation are refunded. When it wants the GPU again, it asks for all that in
//             one ordinary request, which queues, and may park somebody else.
// restoring   It is charged again. A restore that runs out of memory fails for good, so a process is told to
//             run only once the journal has the grant and a fresh reading shows the room.
//
// A process has one order at a time, and says where it is whenever it connects. The journal records only who
// is parked and not charged. So a new daemon need not know which step the last one was at: whoever is charged
// and not running is restored. A process that stays silent holds up only its own job, after a time-out.
#pragma once

#include "daemon/core/park_counts.hpp"
#include "daemon/core/parkability.hpp"

namespace gb {

class Parking {
 public:
  Parking(AccountTree& tree, const Policy& policy, Jobs& jobs, const Sessions& sessions, Admission& admission,
          const UnmanagedUse& unmanaged, Journal& journal, Host& host)
      : tree_(&tree),
        policy_(&policy),
        jobs_(&jobs),
        sessions_(&sessions),
        admission_(&admission),
        unmanaged_(&unmanaged),
        journal_(&journal),
        host_(&host) {}

  // These only take note, and run() acts.
  void park(Job& job, ParkMotive motive, Reclaimer::Evicted done = nullptr);
  void park_for_deadlock(const Request& waiter, const Placement& fitting);
  // Throws if it cannot be parked.
  void park_by_hand(Job& job, const std::string& user);
  // False if that is no news.
  bool wake_by_hand(Job& job);
  // A GPU call of one of its processes waits.
  void note_call(Job& job);
  void report(Session& holder, Link& link, const ParkReport& report);
  // After the journal has been replayed.
  void recover();

  // Takes every job as far as it can go. True if any has moved.
  bool run();
  // Looks for time-outs and stopped processes, and asks again for jobs whose return was refused.
  void poll();
  // For a daemon that stops.
  void clear() { episodes_.clear(); }

  [[nodiscard]] bool is_idle() const { return episodes_.empty(); }
  [[nodiscard]] bool is_involved(const Job& job) const { return episodes_.contains(job.id); }
  [[nodiscard]] JobState state_of(const Job& job) const;
  // Why it would not be parked for somebody else; empty if it could be.
  [[nodiscard]] std::string why_not(const Job& job) const;
  // For a job that is parked or waking: what it waits for, if anything.
  [[nodiscard]] std::string why_not_awake(const Job& job) const;
  [[nodiscard]] std::vector<Stall> stalls() const;
  [[nodiscard]] static Bytes parked_bytes(const Job& job, DeviceIndex device);
  [[nodiscard]] Bytes parked_bytes(DeviceIndex device) const;
  // What `park` leaves of the host's memory.
  [[nodiscard]] Bytes host_room() const;
  [[nodiscard]] const ParkCounts& counts() const { return counts_; }

  // Neither may call back into the core.
  std::function<void()> on_change = [] {};      // of some job's state
  std::function<void()> wants_reading = [] {};  // of the drivers, sooner than the next round

 private:
  enum class Phase : std::uint8_t { chosen, locking, saving, confirming, parked, restoring };
  class Return;

  // One job's time away from the device.
  struct Episode {
    Phase phase = Phase::chosen;
    ParkMotive motive = ParkMotive::by_hand;
    std::uint64_t plan = 0;  // the same for jobs that were chosen together
    std::vector<Reclaimer::Evicted> done;
    std::string parked_by;
    std::optional<std::string> failure;
    bool is_wanted = false;
    Millis deadline = forever;
    Millis moving_since = 0;
    Millis swapping = 0;
    std::map<DeviceIndex, std::uint64_t> readings;  // the first on each device that is fresh enough
    std::shared_ptr<Return> request;
    RequestId deadlocked = 0;    // the request for which it was parked
    Placement awaited;           // where that request would fit beside the job's own memory
    std::vector<Charge> growth;  // granted with its return, for that request
  };

  // parking.cpp: the way out.
  bool advance(JobId id);
  void lock(Job& job, Episode& episode);
  bool save(Job& job, Episode& episode);
  static std::vector<Charge> put_reservation_away(Job& job);
  bool confirm(Job& job, Episode& episode);
  void call_off(Job& job, Episode& episode);
  void enter(Episode& episode, Phase phase, Millis time_allowed = forever) const;
  void await_readings(const Job& job, Episode& episode) const;
  [[nodiscard]] bool has_readings(const Episode& episode) const;
  [[nodiscard]] std::string lacks_host_room(const Job& job) const;
  [[nodiscard]] Bytes host_bytes(Phase up_to = Phase::restoring, const User* only_of = nullptr) const;
  void log(bool is_warning, const char* event, const Job& job, const std::string& more) const;

  // waking.cpp: the way back.
  Episode& adopt(Job& job, Phase phase);
  bool ask_to_return(Job& job, Episode& episode);
  [[nodiscard]] Demand demand_to_return(Job& job, const Episode& episode) const;
  void take_grant(const Request& granted, Grant grant);
  void withdraw_request(Episode& episode);
  void charge_again(Job& job, Episode& episode);
  void charge_unasked(Job& job, Episode& episode);
  bool restore(Job& job, Episode& episode);
  [[nodiscard]] Bytes yet_to_take(const Job& job, DeviceIndex device) const;
  [[nodiscard]] std::optional<DeviceIndex> device_without_room(const Job& job) const;
  void finish(Job& job, Episode& episode);

  AccountTree* tree_;
  const Policy* policy_;
  Jobs* jobs_;
  const Sessions* sessions_;
  Admission* admission_;
  const UnmanagedUse* unmanaged_;
  Journal* journal_;
  Host* host_;
  std::map<JobId, Episode> episodes_;
  std::uint64_t plan_ = 1;
  ParkCounts counts_;
};

}  // namespace gb
