import asyncio
import json
import os
import socket

import pytest

from scaffolder.apps.app_processes import Place
from scaffolder.apps.messages import WorkerError
from scaffolder.apps.replies import output_from
from scaffolder.apps.service_process import Copies, ServiceProcess
from scaffolder.experiment import Service


@pytest.mark.parametrize(
    ("printed", "output"),
    [
        (b'\xef\xbb\xbf{"team": "billing"}\r\n', {"team": "billing"}),
        (b" [1, 2]\n", [1, 2]),
        (b" billing\n", "billing"),
        (b"42\n", "42"),
        (b"[urgent] refund", "[urgent] refund"),
        (b"[" * 5000, "[" * 5000),
        (b"caf\xe9", "caf\ufffd"),
    ],
)
def test_an_output_is_data_only_if_it_is_an_object_or_a_list(printed, output):
    assert json.loads(output_from(printed)) == output


def test_a_port_that_another_process_answers_is_refused(tmp_path):
    async def check():
        place = Place(arm="baseline", folder=tmp_path, environment=dict(os.environ), timeout=60)
        start = "echo {port} > part && mv part port && sleep 60"
        service = ServiceProcess(Service(start=start, post="/"), Copies(), place)
        starting = asyncio.create_task(service.start())
        try:
            while not ((tmp_path / "port").exists() or starting.done()):
                await asyncio.sleep(0.02)
            with socket.create_server(("127.0.0.1", int((tmp_path / "port").read_text()))):
                await asyncio.wait_for(starting, 30)
        finally:
            await service.end()

    with pytest.raises(WorkerError, match=r"answered by a process that .* did not start"):
        asyncio.run(check())
