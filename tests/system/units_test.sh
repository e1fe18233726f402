#!/bin/bash
# systemd's own verdict on the installed units. It needs no running systemd.
# shellcheck source=tests/system/installed.sh
source "$(dirname "$0")/installed.sh"

# It ends well after a key that it ignores, so anything said about our units is a failure.
verify() {
  local said
  said=$(XDG_RUNTIME_DIR=$scratch systemd-analyze verify --man=no "$@" 2>&1) || fail "$said"
  [[ $said != *gpubudget* ]] || fail "$said"
}

odd="$scratch/a 100%n odd prefix"
cmake --install "$1" --prefix "$odd" >/dev/null
for tree in "$prefix" "$odd"; do
  verify "$tree"/lib/systemd/system/{gpubudgetd.service,gpubudgetd.socket,gpubudget-nvidia.service}
  verify --user "$tree"/lib/systemd/user/gpubudgetd.{service,socket}
done

DESTDIR=$scratch/staged cmake --install "$1" --prefix /usr >/dev/null
is 'ExecStart="/usr/bin/gpubudgetd"' grep ^ExecStart= "$scratch/staged/usr/lib/systemd/system/gpubudgetd.service"

unit=$prefix/lib/systemd/system/gpubudgetd.service
systemd-analyze security --offline=yes --threshold=30 "$unit" | tail -n 1

# Each of these would improve the score, and break the daemon on a real GPU or for other users.
if grep -E '^(PrivateDevices|Device(Allow|Policy)|ProtectClock|ProtectProc|ProcSubset|PrivateUsers|DynamicUser|MemoryDenyWriteExecute)=' "$unit"; then
  fail "that hides devices or processes, or stops a driver"
fi

mkdir -p "$scratch/root/etc"
systemd-sysusers --dry-run --root="$scratch/root" "$prefix/lib/sysusers.d/gpubudget.conf" &>"$scratch/users"
says "Creating user '$(sed -n 's/^User=//p' "$unit")'" cat "$scratch/users"
