#!/bin/sh
# Give buildah a stand-in for the Dockerfile's base image, without a registry: Debian 12 with its own Python 3.11.
set -eu
name=$(sed -n 's/^FROM \(.*\) AS base$/docker.io\/library\/\1/p' "$(dirname "$0")/Dockerfile")
buildah inspect --type image "$name" >/dev/null 2>&1 && exit 0

certificates=/etc/ssl/certs/ca-certificates.crt
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
mmdebstrap --variant=apt --include=python3-pip,python3-dev,python-is-python3,passwd \
    --dpkgopt=force-unsafe-io bookworm "$root"
rm "$root"/usr/lib/python3*/EXTERNALLY-MANAGED
cp $certificates "$root$certificates" # the build trusts what this machine trusts

container=$(buildah from scratch)
buildah add --quiet "$container" "$root" /
buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin --env LANG=C.UTF-8 --env SSL_CERT_FILE=$certificates "$container"
buildah commit --quiet --rm "$container" "$name"
