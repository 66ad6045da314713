"""Workers that answer on one inbox and end together."""

from contextlib import ExitStack
from queue import SimpleQueue

from scaffolder.process.messages import Batch, Launch
from scaffolder.process.supervisor import Worker


class WorkerGroup(ExitStack):
    """Whatever is entered before a worker, such as its snapshot, is released after it."""

    def __init__(self) -> None:
        super().__init__()
        self.inbox: SimpleQueue[Batch] = SimpleQueue()
        self.workers: dict[str, Worker] = {}

    def start(self, launch: Launch) -> None:
        """Start a worker without waiting, so that slow imports overlap."""
        self.workers[launch.name] = self.enter_context(Worker(launch, self.inbox))

    def wait_ready(self) -> None:
        for worker in self.workers.values():
            worker.wait_ready()
