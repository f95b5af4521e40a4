#!/bin/bash
# Makes stand-ins for the images' bases, for a machine that reaches package mirrors but no
# container registry. Needs root, debootstrap and micromamba.
set -euo pipefail

engine=${CDK_DOCKER:-docker}
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"

import() {
    tar --create --directory="$root" . | "$engine" import - "localhost/$1"
}

debootstrap --variant=minbase --include=ca-certificates bookworm "$root"
# Amazon Linux's image has fewer programs than Debian's, so our scripts must not use these.
rm "$root"/usr/bin/{find,xargs,tar,gzip,which,diff,cmp,hostname,perl}
rm -r "$root"/var/{cache/apt,lib/apt} "$root"/usr/share/{doc,locale,man}
import standin-base

cp "$(command -v micromamba)" "$root/bin/micromamba"
import standin-installer
