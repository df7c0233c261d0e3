import pytest
from typer.testing import CliRunner

from jshort.cli import app


def jshort_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def error_of(*arguments):
    """The message of a command that must fail with one line and no output."""
    result = jshort_command(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


@pytest.fixture(autouse=True)
def as_users_run_it(float32):
    pass
