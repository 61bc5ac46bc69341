#!/usr/bin/env bash
# Installs the packages of e2e/testdata/NAME/requirements.txt unless they are cached, and prints the path of their
# interpreter. Needs Python 3.11 or later.
set -euo pipefail

name=${1:?give confluent, subscriber or lint}
requirements=$(dirname "$0")/testdata/$name/requirements.txt
checksum=$(cksum <"$requirements")
venv=${XDG_CACHE_HOME:-$HOME/.cache}/topicferry/$name-${checksum%% *}

# A virtual environment cannot be moved into place, so a file says that it is whole.
if [[ ! -f $venv/complete ]]; then
  echo "python.sh: installing $requirements into $venv" >&2
  python3 -m venv --clear "$venv" >&2
  "$venv/bin/pip" install --quiet --disable-pip-version-check --only-binary :all: --requirement "$requirements" >&2
  touch "$venv/complete"
fi
echo "$venv/bin/python"
