#include "daemon/server/recovery.hpp"

#include <spdlog/spdlog.h>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/wire/encode.hpp"

namespace gb {
namespace {

constexpr Bytes max_amount = Bytes{1} << 50U;  // no sum of them wraps

constexpr Millis reading_timeout = 1000;

using Amounts = google::protobuf::RepeatedPtrField<journal::Amount>;

template <class Map>
Map::mapped_type find_in(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : nullptr;
}

// A record comes after those that it names, except that a launcher's comes before its job's.
class Recovery {
 public:
  explicit Recovery(Service& service)
      : service_(&service),
        books_(&service.ledger.books()),
        heirlooms_(service.supervisor->take_heirlooms()) {}

  Task<> run(const journal::Records& records) {
    // The first record of all says which boot this is about.
    if (records.empty() || !recall(records.begin()->second.machine())) co_return;
    for (const auto& [key, record] : records) {
      if (record.has_job()) restore(record.job());
    }
    for (const auto& [key, record] : records) {
      if (record.has_session()) restore(record.session());
      if (record.has_credit()) restore(record.credit());
    }
    for (const auto& [key, record] : records) {
      if (record.has_buffer()) buffers_[key] = co_await restore(record.buffer());
    }
    for (const auto& [key, record] : records) {
      if (record.has_claim()) restore(record.claim());
    }
    jobs_.clear();
    conclude();
  }

 private:
  bool recall(const journal::Machine& machine) {
    if (machine.boot_id() != boot_id()) return false;
    for (const pb::Device& then : machine.devices()) {
      for (const auto& [index, now] : service_->devices) {
        if (same_device(decode(then), now.info())) devices_[then.index()] = &service_->devices.at(index);
      }
      if (!devices_.contains(then.index())) {
        spdlog::warn("what was device {} ({}) is no longer managed; what was held on it is off the books",
                     then.index(), printable(then.name()));
      }
    }
    return true;
  }

  // Under today's indexes, and without the devices that have gone.
  [[nodiscard]] std::map<DeviceIndex, Bytes> by_device(const Amounts& amounts) const {
    std::map<DeviceIndex, Bytes> known;
    for (const journal::Amount& amount : amounts) {
      if (const Device* device = find_in(devices_, amount.device()))
        known[device->info().index] = std::min(amount.bytes(), max_amount);
    }
    return known;
  }

  // One context is set aside again, until the driver is seen to have it.
  [[nodiscard]] Grant reservation(const PartyRef& party, const Amounts& amounts) const {
    Grant grant;
    for (const auto& [device, bytes] : by_device(amounts)) {
      const bool is_first = party->accounts[device].floor == 0 && bytes != 0;
      grant.charges.push_back(books_->post(party, device, Purpose::reservation, bytes, 0));
      if (const Bytes context = service_->survey.context_bytes(device); context != 0 && is_first)
        grant.contexts.push_back(books_->post(party, device, Purpose::context, context, 0));
    }
    return grant;
  }

  void restore(const journal::Job& record) {
    const JobRef job = service_->jobs.restore(record, find_in(jobs_, record.parent()));
    if (!job) return;
    for (const DeviceIndex then : DeviceSet{record.devices()}) {
      if (const Device* device = find_in(devices_, then)) job->devices.insert(device->info().index);
    }
    job->reservation = reservation(job->party, record.reservation());
    for (const auto& [device, bytes] : by_device(record.peaks())) job->party->accounts[device].peak = bytes;
    service_->jobs.write_down(*job);
    jobs_[job->id] = job;
  }

  void restore(const journal::Session& record) {
    const SessionRef session = service_->holders.restore(record, find_in(jobs_, record.job()));
    if (session && session->credit) parties_[{record.pid(), record.job()}] = session->process->party;
  }

  void restore(const journal::Credit& record) {
    const SessionRef session = find_in(service_->holders.sessions(), record.session());
    // No daemon writes two for one session, and their sum would have no bound.
    if (!session || !session->credit || !session->credit->devices().empty()) return;
    for (const auto& [device, bytes] : by_device(record.granted()))
      session->credit->restore(books_->post(session->process->party, device, Purpose::use, bytes, 0));
  }

  // A creator that has ended is stood in for, under as much of its lineage as is left.
  PartyRef payer_of(const journal::Buffer& record, const User& user) {
    const std::uint64_t job_id = record.payer_jobs().empty() ? 0 : record.payer_jobs(0);
    PartyRef& payer = parties_[{record.payer_pid(), job_id}];
    if (payer) {
      if (payer->pid == 0) payer->name = "buffers of job " + std::to_string(job_id);
      return payer;
    }
    PartyRef parent;
    for (const std::uint64_t id : record.payer_jobs()) {
      if (const JobRef job = find_in(jobs_, id); job && !parent) parent = job->party;
    }
    if (!parent) {
      parent = books_->open(Scope::job, job_id, "", user.party);
      parent->gids.assign(record.payer_gids().begin(), record.payer_gids().end());
      service_->users.enrol(*parent);
      service_->jobs.retire(job_id);
    }
    return payer = books_->open(Scope::process, record.payer_pid(), "buffer " + quote(record.name()), parent);
  }

  Task<BufferRef> restore(const journal::Buffer& record) {
    const UserRef user = service_->users.get(record.uid());
    Buffer recalled = Buffer::of(record);
    if (recalled.size == 0 || recalled.size > max_amount) co_return nullptr;
    // Even a buffer whose device has gone is reported as lost, and not forgotten.
    Device* device = find_in(devices_, record.device());
    recalled.device = device != nullptr ? device : &service_->devices.begin()->second;
    recalled.payer = payer_of(record, *user);
    recalled.lease = std::make_shared<Lease>(Users::lease_regardless(user, resources_of(recalled)));
    if (auto heirloom = heirlooms_.extract(record.deposit()); heirloom && device != nullptr) {
      try {
        recalled.backing = co_await device->inherit(record.spilled() ? Medium::spilled : recalled.medium,
                                                    recalled.size, std::move(heirloom.mapped()));
      } catch (const Error& error) {
        spdlog::warn("cannot take over the buffer {}: {}", quote(record.name()), error.what());
      }
    }
    recalled.lost = !recalled.backing;
    recalled.spillable = recalled.spillable && !recalled.lost;
    // Lost or not, it takes its room as long as somebody has it attached.
    if (device != nullptr && !record.spilled()) {
      const Bytes cost = device->info().cost(Device::extent(recalled.medium, recalled.size));
      recalled.charge = books_->post(recalled.payer, device->info().index, Purpose::use, cost, 0);
    }
    BufferRef buffer = service_->store.add(std::move(recalled));
    if (record.has_kept_for() && (record.kept_for() == 0 || jobs_.contains(record.kept_for())))
      service_->store.keep(buffer, record.kept_for());
    service_->store.write_down(*buffer);
    co_return buffer;
  }

  void restore(const journal::Claim& record) {
    const SessionRef session = find_in(service_->holders.sessions(), record.session());
    if (!session || !session->credit) return;
    const BufferRef buffer = find_in(buffers_, record.buffer());
    Claim claim{.reservation = reservation(session->process->party, record.reservation()),
                .lease = Users::lease_regardless(session->process->user, {Resource::handles})};
    // One with no charge is on no device of ours, and the next daemon must not take it for attached there.
    if (buffer && record.is_attachment() && buffer->charge.bytes() != 0) {
      claim.attachment = service_->store.pin(buffer);
    } else {
      claim.buffer = buffer;
    }
    session->add_claim(record.handle(), std::move(claim));
  }

  void conclude() {
    buffers_.clear();
    std::size_t lost = 0;
    for (const auto& [serial, buffer] : service_->store.buffers()) {
      if (!buffer->lost) continue;
      ++lost;
      if (buffer->pins == 0) buffer->charge = {};
    }
    spdlog::log(lost != 0 ? spdlog::level::warn : spdlog::level::info,
                "recovered: jobs={} holders={} buffers={} lost_buffers={}", service_->jobs.all().size(),
                service_->holders.processes().size(), service_->store.buffers().size() - lost, lost);
  }

  Service* service_;
  Books* books_;
  std::map<std::string, Supervisor::Heirloom> heirlooms_;
  std::map<DeviceIndex, Device*> devices_;  // by the index that the journal has
  std::map<std::uint64_t, JobRef> jobs_;
  std::map<std::pair<std::uint32_t, std::uint64_t>, PartyRef> parties_;  // by pid and job
  std::map<journal::Key, BufferRef> buffers_;
};

}  // namespace

Task<> recover(Service& service, journal::Records records) {
  journal::Record record;
  record.mutable_machine()->set_boot_id(boot_id());
  for (const auto& [index, device] : service.devices)
    encode(device.info(), *record.mutable_machine()->add_devices());
  service.journal.put(service.machine_entry, record);

  Recovery recovery(service);
  try {
    co_await recovery.run(records);
  } catch (...) {
    service.supervisor->bequeath();  // the next daemon may do better
    throw;
  }
  // Until now, what was recovered has counted as unmanaged too.
  for (const auto& [index, device] : service.devices) {
    if (!records.empty()) co_await within(*service.io, service.survey.refresh(index), reading_timeout);
  }
  for (const UserRef& user : service.users.all()) co_await service.users.learn_name(user->uid);
}

}  // namespace gb
