#!/usr/bin/env bash
# check.sh BUILD [PYTEST ARGS]: serves bundles from a real Triton server, on the mock GPU. It runs as `./dev serving`.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
venv=$here/../../.deps-triton
export SMELT_BUILD=$1

if ! cmp -s "$0" "$venv/installed-by"; then
  "$here/../../.deps/bin/python" -m venv --clear "$venv"
  install() { "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"; }
  install 'pytest==9.*' 'tritonclient[grpc,http]==2.75.*'
  install --no-deps nvidia-pytriton==0.7.0 # For the server in it alone.
  cp "$0" "$venv/installed-by"
fi
exec "$venv/bin/python" -B -m pytest --quiet -p no:cacheprovider --basetemp "$1/test/serving" "$here" "${@:2}"
