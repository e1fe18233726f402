#!/bin/bash
# The daemon on a socket that systemd's own tool passes to it.
# shellcheck source=tests/system/installed.sh
source "$(dirname "$0")/installed.sh"

# Only the descriptor says where the socket is. The variable points elsewhere, and must not be used.
mkdir "$scratch/run"
socket=$scratch/run/socket
passed=()
for name in $(compgen -e); do passed+=("--setenv=$name"); done
systemd-socket-activate --listen="$socket" --fdname=gpubudgetd.socket "${passed[@]}" \
  "$prefix/bin/gpubudgetd" --budget 64M &
daemon=$!
trap 'kill "$daemon" 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT
eventually test -S "$socket"
inode=$(stat --format=%i "$socket")
[[ $(cat "/proc/$daemon/comm") != gpubudgetd ]] || fail "the daemon started before any client"

# The client that starts it is served, and not only the next.
gpubudget --socket "$socket" alloc 40M --name first
is gpubudgetd cat "/proc/$daemon/comm"
fails_with "budget 64.0 MiB" gpubudget --socket "$socket" alloc 40M --name second
[[ ! -e $GPUBUDGET_SOCKET ]] || fail "the daemon made a socket of its own"
[[ -e $socket.journal ]] || fail "there is no journal beside the socket"
fails_with "already running" timeout 60 gpubudgetd --socket "$socket"

# The socket is systemd's, and outlives the daemon.
kill "$daemon"
wait "$daemon"
is "$inode" stat --format=%i "$socket"
