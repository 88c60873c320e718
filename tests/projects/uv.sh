uv init --quiet --lib --name calc --build-backend hatch --vcs none
printf 'def add(a, b):\n    return a - b\n' >src/calc/__init__.py
printf 'import calc\n\n\ndef test_add():\n    assert calc.add(1, 2) == 3\n' >test_calc.py
echo __pycache__ >.gitignore
uv add --quiet --dev pytest
pip download --quiet --dest "$HOME/packages" six
