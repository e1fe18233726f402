# shellcheck shell=bash
# What the tests in this folder say things with. A check is a command, and the first to fail ends the test.

fail() {
  echo "$*" >&2
  exit 1
}

# is WANTED COMMAND...: the command succeeds, and prints just that.
is() {
  local got
  got=$("${@:2}") || fail "${*:2}: status $?, and '$got'"
  [[ $got == "$1" ]] || fail "${*:2}: wanted '$1', got '$got'"
}

# says TEXT COMMAND...: the command succeeds, and the text is among what it prints.
says() {
  local got
  got=$("${@:2}" 2>&1) || fail "${*:2}: status $?, and '$got'"
  [[ $got == *"$1"* ]] || fail "${*:2}: no '$1' in '$got'"
}

# fails_with TEXT COMMAND...
fails_with() {
  local got
  if got=$("${@:2}" 2>&1); then fail "${*:2}: succeeded, with '$got'"; fi
  [[ $got == *"$1"* ]] || fail "${*:2}: no '$1' in '$got'"
}

# finds_nothing COMMAND...: it says so as grep does, and does not merely fail.
finds_nothing() {
  local got status=0
  got=$("$@" 2>&1) || status=$?
  ((status == 1)) || fail "$*: status $status, and '$got'"
}

# eventually COMMAND...: the command comes to succeed.
eventually() {
  local deadline=$((SECONDS + 90))
  until ("$@") >/dev/null 2>&1; do
    if ((SECONDS > deadline)); then
      ("$@") || fail "$*: never came true"
    fi
    sleep 0.2
  done
}
