// The last steps of every grant. The ledger has checked and charged; then the grant is put where it will
// live, which stages its records in the journal; then
//
//   commit()   writes them, so that no client hears of a grant that the next daemon would not know of, and
//   deliver()  tells the client.
//
// If either fails, or anything throws in between, the undo step runs and it is as if nobody had asked.
#pragma once

#include "daemon/core/request.hpp"

namespace gb {

template <class Undo>
class Transaction {
 public:
  Transaction(Journal& journal, Undo undo) : journal_(&journal), undo_(std::move(undo)) {}
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction() {  // NOLINT(bugprone-exception-escape): only for lack of memory
    if (!stands_) undo_();
  }

  void commit() const { journal_->commit(); }
  void deliver(Caller& caller, const Receipt& receipt) { stands_ = caller.accept(receipt); }

 private:
  Journal* journal_;
  Undo undo_;
  bool stands_ = false;
};

// The transaction for whatever a handle stands for. Opening a buffer that exists grants no memory, and so
// works even while the journal cannot be written.
inline void grant_claim(
    Session& session, Claim claim, Caller& caller, Receipt receipt,
    const std::function<void()>& undo_too = [] {}) {
  receipt.handle = session.add_claim(std::move(claim));
  Transaction transaction(*session.journal, [&] {
    undo_too();
    session.claims.erase(receipt.handle);
  });
  if (!receipt.existed) transaction.commit();
  transaction.deliver(caller, receipt);
}

}  // namespace gb
