# shellcheck shell=bash disable=SC2154
# The units: starting, confinement, reloading, and a user's own daemon.

# Before any client, which would start it through the socket.
it_starts_at_boot() {
  is running systemctl is-system-running
  is running property SubState
  is 0 property NRestarts
}

the_devices_are_listed_first_where_there_is_an_NVIDIA_driver() {
  is active property ActiveState gpubudget-nvidia.service
  is no property NoNewPrivileges gpubudget-nvidia.service
  (($(property ExecMainExitTimestampMonotonic gpubudget-nvidia.service) < $(property ExecMainStartTimestampMonotonic)))
}

it_is_confined_but_sees_devices_and_processes() {
  local pid
  pid=$(property MainPID)
  is gpubudget ps -o user:20= -p "$pid"
  is $'CapEff:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2' grep -E '^(CapEff|NoNewPrivs|Seccomp):' "/proc/$pid/status"
  systemd-analyze security --threshold=30 gpubudgetd.service | sed -n 's/.*\(Overall exposure.*\)/note: \1/p'

  # A node with a GPU's owner and mode, opened by a command of the unit itself: so under its device policy too.
  mknod --mode=660 /dev/stand-in c 1 7
  mknod --mode=660 /dev/stand-in-disk b 254 16
  chgrp render /dev/stand-in
  chgrp video /dev/stand-in-disk
  mkdir /run/systemd/system/gpubudgetd.service.d
  cat >/run/systemd/system/gpubudgetd.service.d/probe.conf <<'UNIT'
[Service]
ExecReload=
ExecReload=head -qc 0 /dev/stand-in /dev/stand-in-disk /proc/1/status /proc/meminfo
ExecReload=test ! -e /var/tmp/first-boot-done -a ! -x /home -a -w /var/cache/gpubudget
UNIT
  trap 'rm -r /run/systemd/system/gpubudgetd.service.d; systemctl daemon-reload' EXIT
  systemctl daemon-reload
  systemctl reload gpubudgetd
}

a_reload_applies_the_file() {
  local pid
  pid=$(property MainPID)
  trap configure EXIT
  configure '[user.stranger]' 'limit = "1MiB"'
  systemctl reload gpubudgetd
  eventually has_our_budget
  eventually says stranger journalctl --priority=warning..warning "_PID=$pid"
  eventually is running property SubState
  is "$pid" property MainPID
}

a_reload_fails_on_a_bad_file_and_changes_nothing() {
  local pid
  pid=$(property MainPID)
  trap configure EXIT
  echo 'budgte = "1GiB"' >"$config"
  fails_with failed systemctl reload gpubudgetd
  eventually says "gpubudget.toml:1: unknown key" journalctl --unit=gpubudgetd
  is "$pid" property MainPID
  has_our_budget
}

it_serves_an_ordinary_user() {
  is $'granted\nrefused' ada run --limit 30M -- /mnt/job <<<$'20\n20'
  says "limit" ada refusals
  ada alloc 1M --name zeros
  # The sum is a kernel, so PoCL compiled, linked and loaded one inside the sandbox. This is gzip's CRC-32.
  says a738ea1c ada sum zeros
  says .so find /var/cache/gpubudget -name '*.so'
  fails_with "belongs to user ada" as bob gpubudget free ada/zeros
  ada free zeros
}

a_client_starts_a_stopped_service() {
  systemctl stop gpubudgetd.service
  has_our_budget
  is running property SubState
}

metrics_are_served_from_the_sandbox() {
  configure 'metrics = "localhost:9479"'
  systemctl restart gpubudgetd
  says budget_bytes curl --silent --show-error --fail http://localhost:9479/metrics
}

the_user_unit_serves_and_survives_a_restart() {
  local uid
  uid=$(id -u bob)
  loginctl enable-linger bob
  systemctl start "user@$uid.service"
  is inactive as bob systemctl --user show --value --property=ActiveState gpubudgetd.service
  as bob mkdir -p /home/bob/.config/gpubudget
  echo 'budget = "64MiB"' >/home/bob/.config/gpubudget/gpubudget.toml
  as bob systemctl --user enable --now gpubudgetd

  # With no daemon for all, a client finds the user's.
  systemctl stop gpubudgetd.socket
  trap 'systemctl start gpubudgetd' EXIT
  is $((64 * mib)) jq '.devices[0].budget_bytes' <(as bob gpubudget status --json)
  is $'granted\nrefused' as bob gpubudget run -- /mnt/job <<<$'40\n40'
  as bob gpubudget alloc 5 --name word
  printf hello | as bob gpubudget put word -
  as bob systemctl --user restart gpubudgetd
  as bob systemctl --user reload gpubudgetd
  is hello as bob gpubudget get word -
}
