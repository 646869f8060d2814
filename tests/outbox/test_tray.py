from types import SimpleNamespace

import pytest

from webapp.outbox.models import Priority
from webapp.outbox.sending import tray


@pytest.mark.parametrize(("size", "load"), [(4000, 500), (2**16, 48), (2**22, 16)])
def test_the_next_load_follows_what_just_left_within_a_bound_on_its_bytes(monkeypatch, size, load):
    monkeypatch.setattr(tray, "_SECONDS_AHEAD", 3600)
    waiting = tray.Tray(smallest_load=16)
    waiting.put([SimpleNamespace(data=bytes(size), mail=SimpleNamespace(priority=Priority.SCHEDULED))] * 600)
    while waiting.take():
        pass
    assert waiting.wait_for_room(0) == load
