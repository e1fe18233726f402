// Grants of the daemon's own buffers: making one, and opening one that exists.
#pragma once

#include "daemon/core/admission.hpp"

namespace gb {

struct NewBuffer {
  enum class Lifetime : std::uint8_t { handles, kept, job };

  journal::Buffer facts;  // its name, its sharing, and whether it is spillable
  Lifetime lifetime = Lifetime::handles;
  bool exist_ok = false;
  bool attachable = false;
};

struct Buffers {
  Users& users;
  BufferStore& store;
  Admission& admission;
  CreditReclaimer& credit;
  const DeviceTable& devices;

  // The caller is superseded if a buffer of that name is still being made. It should ask again once it is
  // ready.
  void allocate(const SessionRef& holder, const Wanted& wanted, NewBuffer asked, CallerRef caller);
  void open(Session& holder, const Credentials& opener, const BufferRef& buffer, Caller& caller) const;

 private:
  // A buffer that has been granted, while the driver makes its storage.
  struct Creation {
    SessionRef session;
    CallerRef caller;
    Lease lease;
    BufferRef buffer;
    NewBuffer::Lifetime lifetime;

    [[nodiscard]] bool is_wanted() const { return session->process && !caller->is_gone(); }
  };

  // Null unless its name is in the way.
  [[nodiscard]] BufferRef namesake(const NewBuffer& asked) const;
  void create(Request& request, Charge charge, const NewBuffer& asked);
  void finish(Creation& creation, const BufferRef& buffer, StoragePtr storage);
};

}  // namespace gb
