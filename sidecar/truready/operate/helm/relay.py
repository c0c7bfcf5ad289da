"""The post-renderer that Helm runs. It passes the manifests to `truready helm`, and back.

Helm would take an empty output for an empty release, so only a whole answer exits 0.
"""

import socket
import sys

END = b"\0"

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as parent:
        parent.connect(sys.argv[1])
        parent.sendall(sys.stdin.buffer.read())
        parent.shutdown(socket.SHUT_WR)
        answer = parent.makefile("rb").read()
    if not answer.endswith(END):
        sys.exit("truready has stopped this release")
    sys.stdout.buffer.write(answer.removesuffix(END))
