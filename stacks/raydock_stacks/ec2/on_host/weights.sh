#!/bin/bash
# Links `local` to the fastest disk, and fetches the weights unless they are there already.
set -euo pipefail
cd /opt/raydock
# shellcheck source=/dev/null
source settings.sh

nvme=/opt/dlami/nvme

mount_nvme() {
  mountpoint --quiet $nvme && return
  if systemctl cat dlami-nvme &>/dev/null; then
    # AWS's GPU AMI joins and mounts the disks itself, at each boot.
    for _ in {1..60}; do
      sleep 2
      mountpoint --quiet $nvme && return
    done
    return 1
  fi
  local disks=(/dev/disk/by-id/nvme-Amazon_EC2_NVMe_Instance_Storage_*)
  # Without -f, this leaves alone a disk that holds anything, as ours does after a reboot.
  mkfs.xfs -q -L raydock "${disks[0]}" || true
  mkdir -p $nvme && mount -L raydock $nvme
}

disk=/opt/raydock/disk
if ((USE_LOCAL_DISK)) && [[ ! -e $disk/fetched ]] && mount_nvme; then disk=$nvme/raydock; fi
mkdir -p $disk/cache
ln --symbolic --force --no-dereference $disk local

# Stopping a host empties its NVMe.
[[ -e local/fetched ]] && exit
for entry in "${WEIGHTS[@]}"; do
  aws s3 sync --region "$REGION" --only-show-errors --exclude '.cache/*' \
    "${entry#*=}" "local/weights/${entry%%=*}"
  [[ $(ls -A "local/weights/${entry%%=*}") ]] || { echo "${entry#*=} is empty" >&2 && exit 1; }
done
sync --file-system local/weights
touch local/fetched
