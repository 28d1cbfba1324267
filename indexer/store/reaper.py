"""Stops the embedded server once its last user has gone. Runs as a script in the server's folder."""

import contextlib
import fcntl
import os
import socket
import time
from pathlib import Path

SOCKET = "redis.sock"
USERS_LOCK, SERVER_LOCK, REAPER_LOCK = "users.lock", "server.lock", "keeper.lock"  # as every release names them


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_free(path: Path) -> bool:
    with path.open("a") as lock:
        return try_lock(lock.fileno())


def main() -> None:
    with Path(USERS_LOCK).open("a") as users, Path(SERVER_LOCK).open("a") as server_lock:
        # Connecting early keeps a way to the server even if its folder is deleted.
        server = None
        while not try_lock(users.fileno()):
            if server := _connect():
                fcntl.flock(users, fcntl.LOCK_EX)
            else:
                time.sleep(0.01)
        # Newcomers now wait for the users' lock, and then start a server of their own.
        while not try_lock(server_lock.fileno()):
            if server := server or _connect():
                with server, contextlib.suppress(OSError):
                    server.sendall(b"SHUTDOWN NOSAVE NOW FORCE\r\n")
                    server.recv(1)
            server = None
            time.sleep(0.002)
        os.close(0)  # the reaper's own lock must go before the users' lock does


def _connect() -> socket.socket | None:
    server = socket.socket(socket.AF_UNIX)
    if server.connect_ex(SOCKET):
        server.close()
        return None
    return server


if __name__ == "__main__":
    main()
