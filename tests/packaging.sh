#!/usr/bin/env bash
# Tries the daemon as users get it, outside the checkout and not as root: from the Debian package,
# and built from a git URL of the last commit, each with a worker from that URL.
# It installs the package on this machine and purges
# it again, so it needs root. The package's user stays.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
state=/var/lib/lance-commitd venv=/opt/lance-commit

fail() {
    echo "$*" >&2
    exit 1
}

((EUID == 0)) || fail "Run this as root."
if [[ -e $state || -e $venv || -e /etc/lance-commitd ]]; then
    fail "lance-commitd is in use on this machine, and this test would remove it."
fi

umask 022
scratch=$(mktemp -d)
chmod 755 "$scratch"
servers=()
clean_up() {
    ((${#servers[@]} == 0)) || kill "${servers[@]}" || true
    dpkg --purge lance-commitd >/dev/null 2>&1 || true
    rm -rf "$scratch" "$state" "$venv"
}
trap clean_up EXIT
cd "$scratch"

# Usage: become USER GROUP UMASK COMMAND...
become() {
    umask "$3"
    exec setpriv --reuid "$1" --regid "$2" --clear-groups env HOME=/nonexistent "${@:4}"
}

# Starts a server with the arguments of `become`, and sets $url.
start() {
    rm -f "$scratch/ready" && mkfifo "$scratch/ready"
    LANCE_COMMITD_LISTEN=127.0.0.1:0 become "$@" >"$scratch/ready" &
    servers=($! "${servers[@]}")
    read -r _ _ url <"$scratch/ready" || fail "This did not start: ${*:4}"
}

# Usage: run_example USER GROUP UMASK, after a daemon was started. It adds the worker of the unit as
# the daemon's $account, runs the README's example as the given user, and stops both servers.
run_example() {
    local daemon_url=$url command server
    read -ra command <<<"$(setting lance-commit-worker ExecStart)"
    start "${account[@]}" "${command[@]}" --url "$daemon_url" --listen 127.0.0.1:0
    (become "$@" no_proxy=127.0.0.1 "$venv/bin/python" \
        "$scratch/clone/tests/integration/support/first_example.py" "$daemon_url" "$url")
    for server in "${servers[@]}"; do
        kill "$server"
        wait "$server"
    done
    servers=()
}

# Usage: setting UNIT NAME
setting() {
    sed -n "s/^$2=//p" "$scratch/$1.service"
}

"$root/deploy/install-packages.sh" "$root/deploy/packages.txt" \
    <(printf '%s\n' curl git man-db python3-venv systemd)
git clone --quiet "file://$root" clone
/usr/bin/python3 -m venv "$venv"
"$venv/bin/pip" install --quiet "$(grep '^lancedb==' "$root/tests/requirements.txt")" \
    "lance-commit[worker] @ git+file://localhost$root#subdirectory=api/python"

echo "== The Debian package"
apt-get install -qq --yes -o Dpkg::Use-Pty=0 "$("$root/deploy/build-deb.sh")"
for unit in /usr/lib/systemd/system/{lance-commitd,lance-commit-worker}.service; do
    systemd-analyze verify "$unit"
    systemd-analyze security --offline=true --threshold=20 "$unit" | tail -n 1
    cp "$unit" .
done
[[ $(man --warnings lance-commitd) == *--warehouse* ]] || fail "The manual page lacks the options."

account=("$(setting lance-commitd User)" "$(setting lance-commitd Group)")
account+=("$(setting lance-commitd UMask)")
read -ra command <<<"$(setting lance-commitd ExecStart)"
start "${account[@]}" "${command[@]}"
run_example nobody lance-commitd 002
dpkg --purge lance-commitd
[[ -d $state/warehouse ]] || fail "Purging the package removed the warehouse."

echo "== A build from a git URL"
chown -R nobody clone
cd clone
account=(nobody nogroup 022)
start "${account[@]}" deploy/run.sh
run_example "${account[@]}"
echo "2 passed, 0 failed"
