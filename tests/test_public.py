import subprocess
import sys

import holdback
import holdback.events
import holdback.outcomes
from holdback.schemas.catalog import MODELS, Tick


def test_the_public_names_stay():
    names = ["Client", "DeliveryError", "Driver", "InputError", "Outbox", "PositionLost", "StateError", "Topic"]
    assert [getattr(holdback, name).__name__ for name in holdback.__all__] == names


def test_every_message_has_a_public_model():
    public = {getattr(module, name) for module in (holdback.events, holdback.outcomes) for name in module.__all__}
    assert {model for models in MODELS.values() for model in models.values()} - public == {Tick}


def test_a_producer_loads_no_engine():
    script = "import sys; from holdback import Client, events; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "holdback.client.client" in loaded
    assert not {"faust", "rocksdict", "sqlalchemy", "fastapi"} & set(loaded)
