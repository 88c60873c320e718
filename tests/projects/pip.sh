# An editable install in an environment named env/, which no ignore rule of the project matches.
mkdir -p src/calc tests
printf '[project]\nname = "calc"\nversion = "1"\n[build-system]\nrequires = ["setuptools"]\n' >pyproject.toml
printf 'def add(a, b):\n    return a - b\n' >src/calc/__init__.py
cat >tests/test_calc.py <<'END'
import socket

import calc


def test_add(tmp_path):
    (tmp_path / "sum").write_text(str(calc.add(1, 2)))
    assert (tmp_path / "sum").read_text() == "3"


def test_loopback():
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
END
printf '%s\n' __pycache__ '*.egg-info' >.gitignore
python3 -m venv env
env/bin/pip install --quiet pytest --editable .
pip download --quiet --dest "$HOME/packages" six
