#!/bin/sh
# Installs torch into an image: BUILD REQUIREMENTS. BUILD is cpu, cuda, or the address of a package index.
set -eu

case $1 in
cpu)
    # pip's index has only the CUDA build. uv knows PyTorch's own; pip adds what torch needs in the next layer.
    trap 'pip uninstall --yes uv' EXIT
    pip install 'uv>=0.13,<0.14'
    uv pip install --python "$(command -v python)" --no-cache --no-deps --torch-backend cpu --requirement "$2" || {
        echo "PyTorch's index gave no CPU build. Set TORCH to a mirror of it, or to cuda, which also runs on a CPU." >&2
        exit 1
    }
    ;;
cuda) pip install --requirement "$2" ;;
*://*) pip install --index-url "$1" --no-deps --requirement "$2" ;;
*)
    echo "TORCH must be cpu, cuda or the address of a package index, not '$1'." >&2
    exit 1
    ;;
esac
