#!/bin/bash
# The man pages and the sample configuration, held against what the programs say of themselves.
# shellcheck source=tests/system/installed.sh
source "$(dirname "$0")/installed.sh"

# tags PAGE HEADING: the first word of each tagged paragraph under the heading, sorted.
tags() {
  sed 's/\\-/-/g; s/\\f.//g' "$prefix"/share/man/man?/"$1" | awk -v heading="$2" '
    /^\.S[HS] / { inside = $2 == heading }
    inside && is_tag { sub(/=$/, "", $2); print $2 }
    { is_tag = /^\.T[PQ]/ }' | sort
}

# agree WHAT FROM-THE-PROGRAM FROM-THE-PAGE
agree() {
  diff --unified=0 --label "the program" --label "the page" <(echo "$2") <(echo "$3") || fail "deploy/man differs on $1"
}

agree "gpubudgetd's options" "$(options gpubudgetd)" "$(tags gpubudgetd.8 OPTIONS)"
agree "gpubudget's options" "$(options gpubudget)" "$(tags gpubudget.1 OPTIONS)"
agree "the commands" "$(commands)" \
  "$(awk '/^\.SS / { gsub(/\\/, "", $2); print $2 }' "$prefix/share/man/man1/gpubudget.1" | sort)"
for command in $(commands); do
  agree "the options of $command" "$(options gpubudget "$command" | grep -vx -e --help)" "$(tags gpubudget.1 "$command")"
done

# The daemon answers a key that is like none of a table's with all of them.
keys() {
  printf '%s\nzzzzzzzzzzzzzzzzzzzz = 1\n' "${1-}" >"$scratch/odd.toml"
  gpubudgetd --check-config --config "$scratch/odd.toml" 2>&1 | sed -n 's/.*the keys here are //p' | tr -d , | xargs -n 1 | sort
}
agree "the keys" "$(keys | grep -vxE 'defaults|bounds|user|group')" "$(tags gpubudget.toml.5 KEYS)"
for table in '[device.SELECTOR]' '[defaults.job]' '[defaults.user]' '[user.NAME]' '[group.NAME]' '[bounds]'; do
  [[ $(keys "$table") ]] || fail "the daemon lists no keys for $table"
  agree "the keys of $table" "$(keys "$table")" "$(tags gpubudget.toml.5 "$table")"
done

# With no driver, so that the sample's sizes and devices need not be this machine's.
sample=$prefix/share/gpubudget/gpubudget.toml
mkdir "$scratch/no-drivers"
check() { OCL_ICD_VENDORS=$scratch/no-drivers gpubudgetd --check-config --config "$1"; }
says valid check "$sample"
sed -En 's/^# (\[|[a-z_]+ = )/\1/p' "$sample" | sed 's/^devices = .*/devices = ["any"]/; s/^\[device\.".*"]/[device.any]/' >"$scratch/all.toml"
says 'metrics = ' cat "$scratch/all.toml"
says valid check "$scratch/all.toml"

warnings() { groff -man -ww -z -Tutf8 "$@" 2>&1; }
is '' warnings "$prefix"/share/man/man?/*
