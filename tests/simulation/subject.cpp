#include "tests/simulation/subject.hpp"

#include <sys/resource.h>

#include <filesystem>

#include "tests/simulation/referee.hpp"

namespace gb::sim {
namespace {

std::vector<DeviceInfo> devices_of(const Model& model) {
  std::vector<DeviceInfo> devices(model.device_count);
  for (DeviceIndex index = 0; index < model.device_count; ++index)
    devices[index] = {
        .index = index, .type = DeviceType::cpu, .max_alloc_bytes = model.hardware[index].max_alloc};
  return devices;
}

Scope scope_of(Id id) {
  if (id >= first_job) return id >= first_process ? Scope::process : Scope::job;
  return id >= first_user ? Scope::user : Scope::group;
}

// The kernel then cuts a write short, as it would on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit lowered{bytes, before_.rlim_max};
    require(setrlimit(RLIMIT_FSIZE, &lowered) == 0, "the size of files can be limited");
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &before_); }

 private:
  rlimit before_{};
};

}  // namespace

Image read_journal(const std::string& path) {
  Image image{};
  for (const auto& [key, record] : Journal::read(path))
    image.at(record.claim().handle()) += record.claim().reservation(0).bytes();
  return image;
}

Subject::Subject(const Model& model, std::string journal_path)
    : ledger(devices_of(model), [this] { must_settle = true; }),
      model_(&model),
      path_(std::move(journal_path)) {
  for (const Id id : each(model.present & ~bit(machine))) open(id);
  (void)adopt_limits();
  record_.mutable_claim()->add_reservation();
  journal_.open(path_);
}

void Subject::open(Id id) {
  parties[id] =
      ledger.books().open(scope_of(id), id, std::to_string(id), parties[model_->members[id].parent]);
  apply_limits(id);
}

void Subject::apply_limits(Id id) {
  Books& books = ledger.books();
  const Member& member = model_->members[id];
  if (scope_of(id) == Scope::process) return;
  for (const DeviceIndex device : books.devices()) {
    books.set_ceiling(*parties[id], device, member.ceiling[device], member.max_reserve[device]);
    if (scope_of(id) == Scope::user) books.set_guarantee(*parties[id], device, member.guarantee[device]);
  }
  if (!parties[id]->is_outermost_job()) return;
  std::vector<PartyRef> enrolled;
  for (const Id group : each(member.gids & model_->present)) enrolled.push_back(parties[group]);
  books.set_groups(*parties[id], std::move(enrolled));
}

std::vector<PartyRef> Subject::adopt_limits() {
  std::vector<PartyRef> gone;
  for (const DeviceIndex device : ledger.books().devices()) {
    ledger.books().set_budget(device, model_->members[machine].ceiling[device],
                              model_->hardware[device].usable);
    publish_unmanaged(device);
  }
  for (const Id group : each(groups & ~model_->present))
    gone.push_back(std::exchange(parties[group], nullptr));
  for (const Id id : each(model_->present & ~bit(machine))) parties[id] ? apply_limits(id) : open(id);
  ledger.review();
  return gone;
}

void Subject::publish_unmanaged(DeviceIndex device) {
  ledger.books().set_unmanaged(device, model_->sheet(device).unmanaged, model_->hardware[device].permanent);
}

Ask Subject::ask(const Request& request) const {
  return {parties[request.asker], request.purpose, request.options, request.on_each, request.one_buffer};
}

void Subject::write_down(Slot slot) {
  record_.mutable_claim()->set_handle(slot);
  set(*record_.mutable_claim()->mutable_reservation(0), charges[slot].device(), charges[slot].bytes());
  journal_.put(entries_[slot], record_);
}

void Subject::drop(Slot slot) {
  charges[slot] = {};
  entries_[slot] = {};
}

bool Subject::commit(std::optional<std::int64_t> room_bytes) {
  if (!room_bytes) return journal_.try_commit();
  const FileSizeLimit limit(
      std::max<std::int64_t>(0, static_cast<std::int64_t>(std::filesystem::file_size(path_)) + *room_bytes));
  return journal_.try_commit();
}

}  // namespace gb::sim
