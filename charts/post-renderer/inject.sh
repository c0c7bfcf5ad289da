#!/bin/sh
# Helm throws a post-renderer's standard error away, so messages go to the terminal if there is one.
if (: >/dev/tty) 2>/dev/null; then exec 2>/dev/tty; fi
exec truready inject "$@"
