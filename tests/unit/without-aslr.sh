#!/bin/sh
# Older ThreadSanitizers cannot cope with newer kernels' address randomization. A container may forbid
# turning it off, and then the program is run as it is.
if setarch -R true 2>/dev/null; then
  exec setarch -R "$@"
fi
exec "$@"
