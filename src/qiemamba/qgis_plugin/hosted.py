"""The command as the plugin runs it: `python -m qiemamba.qgis_plugin.hosted`.

The first line of its input is JSON, with the `arguments` and the plugin's `version`. The end of its
input cancels it, so it also stops if QGIS does. Until then empty lines must keep coming: on
Windows, loading a library can hang for as long as another thread waits on that input.

It prints as the command does, and among its notes are lines of progress: a record separator, and
then `[step, done, total]` as JSON.
"""

import _thread
import io
import json
import sys
import threading
import time

from qiemamba import __version__, cli
from qiemamba.progress import Watch

RECORD_SEPARATOR = "\x1e"
POLL_S = 0.25  # long enough for the next empty line to have come
PATIENCE_S = 5  # for the next step to notice the cancelling. Then it is interrupted, as by Ctrl+C.


def main() -> None:
    pipe = io.FileIO(0, closefd=False)  # a buffered one could not be left waiting at exit
    request = json.loads(pipe.readline())
    if request["version"] != __version__:
        print(
            f"This plugin was written by qiemamba {request['version']}, and runs {__version__}. "
            "For today's options, run `qiemamba qgis` and install it again.",
            file=sys.stderr,
        )
    with Watch(on_progress=_report) as watch:
        threading.Thread(target=_cancel_at_end, args=(pipe, watch), daemon=True).start()
        cli.main(request["arguments"])


def _report(step: str, done: int, total: int | None) -> None:
    sys.stderr.write(f"{RECORD_SEPARATOR}{json.dumps([step, done, total])}\n")


def _cancel_at_end(pipe: io.FileIO, watch: Watch) -> None:
    while pipe.read(io.DEFAULT_BUFFER_SIZE):
        time.sleep(POLL_S)
    watch.cancel()
    time.sleep(PATIENCE_S)
    _thread.interrupt_main()


if __name__ == "__main__":
    main()
