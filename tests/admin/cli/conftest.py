import json

import pytest
from click.testing import CliRunner

from holdback.admin.cli.main import main
from tests.support.api import listening, token


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with listening(tmp_path_factory.mktemp("data")) as made:
        yield made


@pytest.fixture
def cli(api):
    def run(*arguments, code=0, caller="ana", input=None):
        env = {"HOLDBACK_URL": api.url, "HOLDBACK_TOKEN": token(caller), "HOLDBACK_CONFIG": None}
        result = CliRunner().invoke(main, list(map(str, arguments)), input, env, catch_exceptions=False, color=True)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return run
