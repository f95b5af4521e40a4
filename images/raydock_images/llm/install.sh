#!/bin/bash
# Fills one layer: Python and exactly the wheels of the lock, or a package's requirements.
set -euo pipefail

lock=$(dirname "$0")/wheels.txt
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export HOME=$scratch MAMBA_ROOT_PREFIX=$scratch/mamba UV_HTTP_TIMEOUT=300
if [[ -s /run/secrets/ca_bundle ]]; then
    export SSL_CERT_FILE=/run/secrets/ca_bundle MAMBA_SSL_VERIFY=/run/secrets/ca_bundle
fi

install_wheels() {
    local conda=(micromamba create --yes --quiet --override-channels --channel conda-forge)
    "${conda[@]}" --prefix /opt/conda python=3.13
    "${conda[@]}" --prefix "$scratch/uv" uv
    "$scratch/uv/bin/uv" pip install --python /opt/conda --compile-bytecode \
        --require-hashes --no-deps --only-binary :all: --requirements "$lock"
}

case $1 in
wheels) install_wheels ;;
requirements) python -m raydock_runtime.requirements /opt/raydock/package vllm ;;
esac
