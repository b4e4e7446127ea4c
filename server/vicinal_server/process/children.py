"""Child processes that cannot outlive their parent.

A child is a fresh interpreter, since a fork is unsafe under gRPC and `multiprocessing` would run the user's
script again. It takes JSON lines on standard input, and exits when that closes, however the parent ended.
"""

import json
import os
import queue
import subprocess
import sys
import threading
import weakref
from typing import IO, Any

# Work is spread over Vicinal's own threads, and BLAS threads would only contend with them.
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

_STDIN = 0
_STDOUT = 1
_STDERR = 2


class Child:
    """The parent's handle on a child that runs `module`, with further environment `variables`.

    `replies` gives the child's messages, and then None once it has exited.
    """

    def __init__(self, module: str, **variables: str) -> None:
        # Except under -P, the first entry is the folder of the user's script, whose modules could shadow real ones.
        entries = sys.path if sys.flags.safe_path else sys.path[1:]
        search_path = os.pathsep.join(entry for entry in entries if entry)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_BLAS_THREAD | variables | {"PYTHONPATH": search_path},
            start_new_session=True,
        )
        _children.add(self)
        self.replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True, name="vicinal-child").start()

    def send(self, message: Any) -> None:
        """Send the child a JSON value. If the child has died, `replies` says so."""
        assert self.process.stdin is not None
        try:
            _write(self.process.stdin, message)
        except OSError, ValueError:
            self.process.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def _listen(self) -> None:
        try:
            with self.process:
                for line in self.process.stdout or ():
                    self.replies.put(json.loads(line))
        except OSError, ValueError:
            self.kill()
        self.replies.put(None)


class Parent:
    """A child's handle on its parent. Once it is made, whatever else the child prints goes to standard error."""

    def __init__(self) -> None:
        self._out = os.fdopen(os.dup(_STDOUT), "wb")
        os.dup2(_STDERR, _STDOUT)
        self.messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: Any) -> None:
        _write(self._out, message)

    def _listen(self) -> None:
        try:
            for line in os.fdopen(os.dup(_STDIN), "rb"):
                self.messages.put(json.loads(line))
        finally:
            os._exit(0)


def _write(pipe: IO[bytes], message: Any) -> None:
    pipe.write(json.dumps(message).encode() + b"\n")
    pipe.flush()


def _close_inherited_pipes() -> None:
    """Close a fork's copies of the pipes, which would keep the children alive after their parent has gone."""
    for child in _children:
        pipe: Any = child.process.stdin
        # This bypasses the buffer, whose lock another thread may have held at the fork.
        pipe.raw.close()


_children: weakref.WeakSet[Child] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_pipes)
