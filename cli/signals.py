"""Makes every request to stop act as Ctrl-C does, so that partial outputs and the studio's uploads are removed."""

import ctypes
import signal
import sys
import threading
import time

_CTRL_BREAK, _CTRL_CLOSE = 1, 2  # Windows' numbers for them
_RETRY_SECONDS = 0.05
_GRACE_SECONDS = 5  # what Windows allows after its console is closed


def interrupt_on_stop() -> None:
    """Raise KeyboardInterrupt when the process is terminated, or its terminal is closed."""
    signal.signal(signal.SIGTERM, _interrupt)
    sys.unraisablehook = _interrupt_again
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetConsoleCtrlHandler(_console_handler, True)
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, _interrupt)


def _interrupt_again(ignored: "sys.UnraisableHookArgs") -> None:
    """Repeat an interruption that fell inside a finaliser or one of numba's callbacks, where Python drops it."""
    if issubclass(ignored.exc_type, KeyboardInterrupt):
        threading.Timer(_RETRY_SECONDS, signal.raise_signal, [signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(ignored)


def _interrupt(number: int, frame: object) -> None:
    if sys.platform != "win32":
        # The shell and the kernel each send a hang-up, and the second would cut the cleaning short.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    raise KeyboardInterrupt


if sys.platform == "win32":

    @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)
    def _console_handler(event: int) -> bool:
        if event not in (_CTRL_BREAK, _CTRL_CLOSE):
            return False
        signal.raise_signal(signal.SIGINT)
        time.sleep(_GRACE_SECONDS)  # this has a thread of its own, and Windows ends the process once it returns
        return True
