"""Starts pyxxl with the handler that task.go describes.

Arguments: admin URL, app name, port, log folder. XXL_TOKEN holds the token.
"""

import asyncio
import os
import sys
import threading
from pathlib import Path

from pyxxl import ExecutorConfig, PyxxlRunner
from pyxxl.ctx import g

admin, app, port, logs = sys.argv[1:]
runner = PyxxlRunner(
    ExecutorConfig(
        xxl_admin_baseurl=admin + "/api/",
        executor_app_name=app,
        access_token=os.environ["XXL_TOKEN"],
        executor_listen_host="127.0.0.1",
        executor_listen_port=int(port),
        executor_log_path=os.path.join(logs, "pyxxl.log"),
        log_local_dir=logs,
        dotenv_try=False,
    )
)


@runner.register(name="task")
async def task():
    run = g.xxl_run_data
    folder = Path(run.executorParams)

    def note(event):
        with open(folder / "journal", "a") as journal:
            journal.write(f"{event} {run.broadcastIndex}/{run.broadcastTotal} {port}\n")

    g.logger.info("first line, 第一行")
    note("start")
    try:
        while (folder / "hold").exists():
            await asyncio.sleep(0.1)
    except asyncio.CancelledError:
        note("stopped")
        raise
    g.logger.info("last line")
    order = folder / f"fail-{run.broadcastIndex}"
    if order.exists():
        order.unlink()
        note("fail")
        raise RuntimeError("told to fail")
    note("done")
    return "all done"


def end_with_the_test():
    """The pipe closes if the test dies, so that no executor outlives it."""
    os.read(0, 1)
    os._exit(1)


threading.Thread(target=end_with_the_test, daemon=True).start()
runner.run_executor()
