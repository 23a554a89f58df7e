#!/usr/bin/env bash
# Usage: fetch.sh FOLDER
#
# Unpacks Debian 12's h2o library and headers into FOLDER, for a later Debian that has no h2o. A
# private apt gets them from the mirrors that this system uses, and verifies them with Debian's keys.
# Nothing is installed, and the system's own apt is left as it was.
set -euo pipefail
folder=${1:?give the folder} suite=bookworm keys=/usr/share/keyrings/debian-archive-keyring.gpg
umask 022

# Usage: sources LABEL SUITE
sources() {
    # shellcheck disable=SC2016 # apt fills in $(REPO_URI)
    apt-get indextargets --format "deb [signed-by=$keys] "'$(REPO_URI)'" $2 main" \
        'Origin: Debian' "Label: $1" | sort -u
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch" "$folder.partial"' EXIT
chmod 755 "$scratch"
cd "$scratch"
mkdir -p lists/partial cache packages
sources Debian "$suite" >sources.list
if [[ ! -s sources.list || ! -f $keys ]]; then
    echo "This system has no package libh2o-dev, and no Debian mirror to take it from." \
        "Install the wheel, use the container, or install h2o 2.2 (the libuv build) yourself." >&2
    exit 1
fi
sources Debian-Security "$suite-security" >>sources.list

private_apt() {
    apt-get -qq -o Dir::Etc::SourceList="$scratch/sources.list" -o Dir::Etc::SourceParts=- \
        -o Dir::State::Lists="$scratch/lists" -o Dir::State::Status=/dev/null \
        -o Dir::Cache="$scratch/cache" -o Acquire::Languages=none "$@"
}

echo "Unpacking Debian 12's h2o into $folder"
private_apt update --error-on=any
((EUID != 0)) || chown _apt packages # root downloads as this user
(cd packages && private_apt download libh2o0.13 libh2o-dev libh2o-dev-common)
mkdir -p "$folder.partial"
for package in packages/*.deb; do
    dpkg-deb --extract "$package" "$folder.partial"
    cp "$package" "$folder.partial"
done
mv --no-target-directory "$folder.partial" "$folder"
