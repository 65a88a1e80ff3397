import json
import sys
from types import SimpleNamespace

import pytest

from aliaskit.cli.app import main


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(line, *more):
        monkeypatch.setattr(sys, "argv", ["aliaskit", *line.split(), *more])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert "Traceback" not in err, err
        return SimpleNamespace(
            status=stop.value.code, out=out, err=err, json=json.loads(out) if out[:1] == "{" else None
        )

    return call
