# shellcheck shell=bash
# Installs the build in $1 under $prefix, in a $scratch folder that goes when the test ends.
set -euo pipefail
export LC_ALL=C.UTF-8
# shellcheck source=tests/system/checks.sh
source "$(dirname "${BASH_SOURCE[0]}")/checks.sh"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
prefix=$scratch/prefix
cmake --install "$1" --prefix "$prefix" >/dev/null
export PATH=$prefix/bin:$PATH GPUBUDGET_SOCKET=$scratch/socket
unset GPUBUDGET_JOB GPUBUDGET_LIMIT

# What --help lists, sorted.
commands() { gpubudget --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z-]\+\).*/\1/p' | sort; }
options() { "$@" --help | sed -n 's/^  \(-.,\)\?\(--[a-z-]\+\).*/\2/p' | sort; }
says run commands
says --socket options gpubudgetd
