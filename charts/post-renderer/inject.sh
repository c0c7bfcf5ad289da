#!/bin/sh
# Helm throws a post-renderer's standard error away. So messages go to the pipe that Helm's own go
# to, which Linux lets a child open, or else to the terminal. A file would be overwritten by Helm.
if [ -n "${HELM_PLUGIN_DIR:-}" ] && [ -p "/proc/$PPID/fd/2" ] && [ -w "/proc/$PPID/fd/2" ]; then
  exec 2>>"/proc/$PPID/fd/2"
elif (: >/dev/tty) 2>/dev/null; then
  exec 2>/dev/tty
fi
exec truready inject "$@"
