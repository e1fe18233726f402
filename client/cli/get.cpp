#include "client/cli/commands.hpp"
#include "client/cli/output_file.hpp"
#include "client/cli/terminal.hpp"
#include "client/session/transfer.hpp"

namespace gb::cli {

int get(const std::string& socket, const std::string& name, const std::string& file) {
  ClientSession session(socket, message::Role::holder);
  const message::Claim buffer = session.call(message::Open{.name = name});
  OutputFile output(file);
  ProgressBar progress(buffer.size);
  download(session, buffer, 0, buffer.size, [&](std::span<std::byte> piece) {
    output.write(piece);
    progress.advance(piece.size());
  });
  output.commit();
  return 0;
}

}  // namespace gb::cli
