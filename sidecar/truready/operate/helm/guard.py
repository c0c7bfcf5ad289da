"""Runs one Helm command for `truready helm`, and sees to its end even if truready is killed.

The arguments are the lifeline, `stop` or `finish`, `relay` or `share`, a folder, and the command.

The lifeline is a pipe that truready holds open. When it closes, a Helm that is to `stop` gets
SIGTERM, on which it records its release as failed. With `relay`, Helm's output is read here: a
write to a dead truready would kill Helm before it has recorded anything. The folder, if there is
one, is removed at the end.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
from typing import IO

#: The seconds that Helm gets to record its failure.
_GRACE = 60


def _relay(source: IO[bytes], target: int) -> None:
    while chunk := os.read(source.fileno(), 2**16):
        with contextlib.suppress(OSError):
            while chunk:
                chunk = chunk[os.write(target, chunk) :]


def _stop_when_closed(lifeline: int, helm: subprocess.Popen[bytes]) -> None:
    os.read(lifeline, 1)
    helm.terminate()
    threading.Event().wait(_GRACE)
    helm.kill()


def main(lifeline: str, ending: str, output: str, folder: str, *command: str) -> int:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # Helm would inherit SIG_IGN
    os.set_inheritable(int(lifeline), False)
    pipe = subprocess.PIPE if output == "relay" else None
    helm = subprocess.Popen(command, stdout=pipe, stderr=pipe, close_fds=False)
    if ending == "stop":
        threading.Thread(target=_stop_when_closed, args=(int(lifeline), helm), daemon=True).start()
    for source, target in ((helm.stdout, 1), (helm.stderr, 2)):
        if source:
            threading.Thread(target=_relay, args=(source, target)).start()
    status = helm.wait()
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
