#!/usr/bin/env bash
# Tries the daemon as users get it, outside the checkout and not as root: from the Debian package,
# and built from a git URL of the last commit. It installs the package on this machine and purges
# it again, so it needs root. The package's user stays.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
state=/var/lib/lance-commitd

fail() {
    echo "$*" >&2
    exit 1
}

((EUID == 0)) || fail "Run this as root."
if [[ -e $state || -e /etc/lance-commitd ]]; then
    fail "lance-commitd is in use on this machine, and this test would remove it."
fi

umask 022
scratch=$(mktemp -d)
chmod 755 "$scratch"
daemon=
clean_up() {
    [[ -z $daemon ]] || kill "$daemon" || true
    dpkg --purge lance-commitd >/dev/null 2>&1 || true
    rm -rf "$scratch" "$state"
}
trap clean_up EXIT
cd "$scratch"

# Usage: become USER GROUP UMASK COMMAND...
become() {
    umask "$3"
    exec setpriv --reuid "$1" --regid "$2" --clear-groups env HOME=/nonexistent "${@:4}"
}

# Starts a daemon with the arguments of `become`, and sets $url.
start() {
    rm -f "$scratch/ready" && mkfifo "$scratch/ready"
    LANCE_COMMITD_LISTEN=127.0.0.1:0 become "$@" >"$scratch/ready" &
    daemon=$!
    read -r _ _ url <"$scratch/ready" || fail "The daemon did not start."
}

stop() {
    kill "$daemon"
    wait "$daemon"
    daemon=
}

# Runs the README's example in this folder, with the user, group and umask given to `become`.
run_example() {
    local example output promise
    example=$(awk '/^```/ { fence++; next } fence == 5' "$root/README.md")
    mkdir .venv && ln -s "$scratch/venv" .venv/demo
    output=$(become "$@" no_proxy=127.0.0.1 bash -ec "${example//http:\/\/127.0.0.1:2333/$url}")
    echo "$output"
    [[ $example == *"# "* ]] || fail "The README's example does not say what it prints."
    while read -r promise; do
        [[ $output == *"$promise"* ]] || fail "The README promises $promise"
    done < <(sed -n 's/.*# //p' <<<"$example")
}

"$root/deploy/install-packages.sh" "$root/deploy/packages.txt" \
    <(printf '%s\n' curl git man-db python3-venv systemd)
/usr/bin/python3 -m venv venv
venv/bin/pip install --quiet --no-compile "$(grep '^pylance==' "$root/tests/requirements.txt")"

echo "== The Debian package"
apt-get install -qq --yes -o Dpkg::Use-Pty=0 "$("$root/deploy/build-deb.sh")"
unit=/usr/lib/systemd/system/lance-commitd.service
systemd-analyze verify "$unit"
systemd-analyze security --offline=true --threshold=20 "$unit" | tail -n 1
[[ $(man --warnings lance-commitd) == *--warehouse* ]] || fail "The manual page lacks the options."

setting() {
    sed -n "s/^$1=//p" "$unit"
}
read -ra command <<<"$(setting ExecStart)"
start "$(setting User)" "$(setting Group)" "$(setting UMask)" "${command[@]}"
ln -s "$state/warehouse" warehouse
run_example nobody lance-commitd 002
stop
dpkg --purge lance-commitd
[[ -d $state/warehouse ]] || fail "Purging the package removed the warehouse."

echo "== A build from a git URL"
git clone --quiet "file://$root" clone
chown -R nobody clone
cd clone
start nobody nogroup 022 deploy/run.sh
run_example nobody nogroup 022
stop
echo "2 passed, 0 failed"
