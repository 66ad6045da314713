import asyncio
import json
import os
import socket
import sys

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


def start_beside_a_thief(folder, program, timeout):
    """Start a service whose first port is taken before `program` runs, and return its ports."""

    async def start():
        place = Place(arm="baseline", folder=folder, environment=dict(os.environ), timeout=timeout)
        line = "echo {port} >> ports; touch told; until [ -e taken ]; do sleep 0.02; done; "
        service = ServiceProcess(Service(start=line + program, post="/"), Copies(), place)
        starting = asyncio.create_task(service.start())
        try:
            while not ((folder / "told").exists() or starting.done()):
                await asyncio.sleep(0.02)
            with socket.create_server(("127.0.0.1", int((folder / "ports").read_text()))):
                (folder / "taken").touch()
                await asyncio.wait_for(starting, 60)
        finally:
            await service.end()

    asyncio.run(start())
    return (folder / "ports").read_text().split()


def test_a_port_that_another_process_goes_on_answering_is_refused(tmp_path):
    with pytest.raises(WorkerError, match=r"answered by a process that .* did not start"):
        start_beside_a_thief(tmp_path, "sleep 60", timeout=0.1)


def test_a_service_that_finds_its_port_taken_gets_another(tmp_path):
    serve = "import socket as s, time; _ = s.create_server(('127.0.0.1', {port})); time.sleep(60)"
    program = f'{sys.executable} -c "{serve}"'
    assert len(set(start_beside_a_thief(tmp_path, program, timeout=60))) == 2
