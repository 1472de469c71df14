"""Time Run All on a running JupyterHub, with all the named learners at once.

Run it on the hub's machine, with an administrator's token in JUPYTERHUB_API_TOKEN.
"""

import argparse
import json
import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import psutil
import requests
import websocket

from benchmarks.measure import PRINT_PEAK, row, table


class Learner:
    def __init__(self, hub: str, name: str) -> None:
        self.hub, self.name = hub.rstrip("/"), name
        self.headers = {"Authorization": f"token {os.environ['JUPYTERHUB_API_TOKEN']}"}

    def call(self, method: str, route: str, **body: str) -> Any:
        reply = requests.request(method, self.hub + route, headers=self.headers, json=body or None)
        reply.raise_for_status()
        return reply.json() if reply.content else None

    def log_in(self) -> None:
        user = f"/hub/api/users/{self.name}"
        if self.name not in [known["name"] for known in self.call("GET", "/hub/api/users")]:
            self.call("POST", user)
        if not self.call("GET", user)["servers"]:
            self.call("POST", f"{user}/server")
        while not self.call("GET", user)["servers"][""]["ready"]:
            time.sleep(0.5)

    def lessons(self) -> list[str]:
        files = self.call("GET", f"/user/{self.name}/api/contents/my-course")["content"]
        return sorted(file["name"] for file in files if file["type"] == "notebook")

    def run_all(self, lesson: str) -> tuple[float, float]:
        """The seconds from starting a kernel to the last cell's end, and the kernel's peak GB."""
        api, started = f"/user/{self.name}/api", time.perf_counter()
        cells = self.call("GET", f"{api}/contents/my-course/{lesson}")["content"]["cells"]
        kernel = f"{api}/kernels/{self.call('POST', f'{api}/kernels', path='my-course')['id']}"
        try:
            address = f"ws{self.hub.removeprefix('http')}{kernel}/channels"
            channel = websocket.create_connection(
                address, header=self.headers, skip_utf8_validation=True
            )
            for cell in cells:
                if cell["cell_type"] == "code":
                    execute(channel, cell["source"])
            return time.perf_counter() - started, float(execute(channel, PRINT_PEAK))
        finally:
            self.call("DELETE", kernel)


def execute(channel: websocket.WebSocket, code: str) -> str:
    """Run one cell, and return what it prints."""
    header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "version": "5.3"}
    request = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
    channel.send(json.dumps(request | {"content": {"code": code, "silent": False}}))
    printed = ""
    while True:
        message = json.loads(channel.recv())
        kind, content = message["msg_type"], message["content"]
        if kind == "error" or content.get("execution_state") in ("dead", "restarting"):
            raise RuntimeError(f"a cell failed: {content}")
        if message["parent_header"].get("msg_id") == header["msg_id"]:
            printed += content["text"] if kind == "stream" else ""
            if content.get("execution_state") == "idle":
                return printed


def gigabytes_in_use() -> float:
    memory = psutil.virtual_memory()
    return float(memory.total - memory.available) / 1e9


def run(learners: list[Learner], prefixes: tuple[str, ...]) -> None:
    before, started, n = gigabytes_in_use(), time.perf_counter(), len(learners)
    with ThreadPoolExecutor(n) as pool:
        list(pool.map(Learner.log_in, learners))
        idle = (gigabytes_in_use() - before) / n
        print(f"{n} logged in after {time.perf_counter() - started:.0f} s; {idle:.2f} GB each")
        table("lesson", "Run All for each, s", "each kernel's peak, GB", "machine, GB a learner")
        for lesson in (name for name in learners[0].lessons() if name.startswith(prefixes)):
            jobs, most = [pool.submit(learner.run_all, lesson) for learner in learners], 0.0
            while wait(jobs, timeout=0.2).not_done:
                most = max(most, gigabytes_in_use())
            times, peaks = zip(*(job.result() for job in jobs), strict=True)
            row(
                lesson.split("_")[0].removesuffix(".ipynb"),
                " ".join(f"{seconds:.0f}" for seconds in times),
                " ".join(f"{peak:.2f}" for peak in peaks),
                f"{(most - before) / n:.2f}",
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.classroom", description=__doc__)
    parser.add_argument("learners", nargs="+", help="spare accounts: their lessons are run")
    parser.add_argument("--hub", default="http://127.0.0.1:8000")
    parser.add_argument(
        "--lessons", nargs="+", default=[""], help="only names that start like this"
    )
    args = parser.parse_args()
    run([Learner(args.hub, name) for name in args.learners], tuple(args.lessons))
