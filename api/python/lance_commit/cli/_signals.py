"""Lets a command that runs until it is told to stop finish the work in hand."""

import signal
import threading

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def stop_event() -> threading.Event:
    """The first SIGTERM or SIGINT sets the event, and a second one ends the process at once. Call
    this on the main thread."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        # The handler may have interrupted this thread while it held the event's lock.
        threading.Thread(target=stop.set).start()

    for number in _SIGNALS:
        signal.signal(number, handle)
    return stop
