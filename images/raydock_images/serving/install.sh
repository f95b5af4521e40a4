#!/bin/bash
# Fills one layer of the image: conda, wheels or requirements. What a layer drops must go in the
# step that brought it. Amazon Linux's image has no find or tar, so this uses Bash's own globs.
set -euo pipefail
shopt -s extglob globstar nullglob

locks=$(dirname "$0")
prefix=/opt/conda
site=$prefix/lib/python3.13/site-packages
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

bundle=/run/secrets/ca_bundle
if [[ -s $bundle ]]; then
    export SSL_CERT_FILE=$bundle MAMBA_SSL_VERIFY=$bundle PIP_CERT=$bundle
fi
export HOME=$scratch TMPDIR=$scratch MAMBA_ROOT_PREFIX=$scratch/mamba UV_HTTP_TIMEOUT=300

install_conda() {
    micromamba create --yes --quiet --no-deps --no-pyc --prefix "$prefix" \
        --override-channels --channel conda-forge --file "$locks/conda.txt"

    # conda-forge's torchaudio leaves its compiled operators where it never looks for them.
    if [[ -d $prefix/torchaudio ]]; then
        cp -r "$prefix/torchaudio/." "$site/torchaudio"
        rm -r "$prefix/torchaudio"
    fi

    rm -rf "$prefix"/include/!(python*) "$site"/torch/include "$prefix"/lib/{cmake,*.a,*.bak} \
        "$prefix"/{man,share/{cmake,doc,gir-1.0,info,locale,man}}
    # MKL for clusters, for 64-bit indices and for TBB, none of which torch or NumPy loads.
    rm -f "$prefix"/lib/libmkl_{blacs*,cdft*,scalapack*,*_ilp64*,tbb_thread*}
    finish
}

install_wheels() {
    local exact=(--require-hashes --no-deps --only-binary :all:)
    sed -n '/^uv==/,/[^\\]$/p' "$locks/wheels.txt" >"$scratch/uv.txt"
    pip install --quiet --disable-pip-version-check --root-user-action ignore "${exact[@]}" \
        --requirement "$scratch/uv.txt"
    uv pip install --python "$prefix" "${exact[@]}" --requirements "$locks/wheels.txt"
    uv pip check --python "$prefix"

    rm -rf "$site"/ray/jars "$site"/ray/dashboard/**/*.map "$site"/nvidia/*/lib/*.a
    finish
}

# Without bytecode, each of Ray's processes would compile its imports at every start.
finish() {
    rm -rf "$site"/{networkx,numpy,pandas,scipy,sklearn,sympy}/**/tests
    # A few libraries ship files that are not valid Python, on purpose, and never import them.
    python -m compileall -qq -j0 "$prefix/lib/python3.13" || true
}

case $1 in
conda) install_conda ;;
wheels) install_wheels ;;
requirements) python -m raydock_runtime.requirements /opt/raydock/package ;;
esac
