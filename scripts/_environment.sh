# Sourced by scripts/demo and scripts/test. `prepare EXTRAS` makes .venv and installs the project into it.
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
bin="$root/.venv/bin"
# Compiling every installed file takes minutes, so Python compiles and keeps only those that are imported.
unset PYTHONDONTWRITEBYTECODE

prepare() {
    # The stamp is a copy of pyproject.toml, so a change there installs again.
    local stamp="$root/.venv/installed-${1:-core}"
    cmp -s "$root/pyproject.toml" "$stamp" && return
    echo "Installing into .venv. This takes a few minutes, once." >&2
    [ -x "$bin/pip" ] || "${PYTHON:-python3}" -m venv "$root/.venv"
    local install=("$bin/python" -m pip install --quiet --disable-pip-version-check --no-compile)
    # First and alone, so that the tested release of torch is the one that everything else finds.
    "${install[@]}" torch==2.13.0
    "${install[@]}" --editable "$root${1:+[$1]}"
    cp "$root/pyproject.toml" "$stamp"
}
