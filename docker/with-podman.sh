#!/usr/bin/env bash
# Runs a command, such as `make test-containers`, where there is neither a Docker engine nor a registry.
# Needs root, and Debian's podman, runc, netavark, aardvark-dns and debootstrap.
set -euo pipefail

scratch=$(mktemp -d)
trap 'kill "${service:-}" 2> /dev/null; rm -rf --one-file-system "$scratch"' EXIT

# podman's default limits may exceed what this machine allows.
cat > "$scratch/containers.conf" << END
[containers]
default_ulimits = ["nofile=$(ulimit -Sn):$(ulimit -Sn)", "nproc=4096:4096"]
[engine]
runtime = "runc"
END
export CONTAINERS_CONF=$scratch/containers.conf BUILDAH_ISOLATION=chroot
export ENGINE=podman BASE=localhost/fedinspect-base DOCKER_HOST=unix://$scratch/podman.sock
# Where there is no registry, pip's index is likely the only one.
export TORCH=${TORCH:-cuda}

if ! podman image exists "$BASE"; then
    debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm "$scratch/root"
    rm -f "$scratch"/root/var/cache/apt/archives/*.deb
    # The base reaches package indexes as this machine does, also through a proxy that re-signs TLS.
    cp /etc/ssl/certs/ca-certificates.crt "$scratch/root/etc/ssl/certs/"
    tar -C "$scratch/root" -c . | podman import --change ENV=PIP_CERT=/etc/ssl/certs/ca-certificates.crt \
        --change ENV=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin - "$BASE"
fi

podman system service --time 0 "$DOCKER_HOST" &
service=$!
"$@"
