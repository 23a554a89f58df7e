# shellcheck shell=bash
# Sourced by the test scripts: installs what the tests need and puts it in the environment.
#
#   COMMITD_ENVS          where the Python, MinIO and Node environments go (default: .venv)
#   COMMITD_REQUIRE_ALL   if set, a missing MinIO, Node or promtool is an error

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
envs=$(realpath -m "${COMMITD_ENVS:-$root/.venv}")
conda=$(command -v micromamba || command -v conda || true)

# Usage: unless_current DIRECTORY RECIPE COMMAND...
# Runs the command unless it has succeeded for this directory with the same recipe text.
unless_current() {
    local directory=$1 stamp
    stamp=$1/.recipe-$(sha256sum <<<"$2" | cut -c1-16)
    shift 2
    [[ -f $stamp ]] && return
    echo "Setting up $directory"
    "$@" && rm -f "$directory"/.recipe-* && touch "$stamp"
}

install_python() {
    [[ -x $1/bin/pip ]] || python3 -m venv "$1" || return
    "$1/bin/pip" install --quiet --disable-pip-version-check --requirement "$2"
}

python_environment() {
    unless_current "$envs/$1" "$(cat "$root/tests/$2")" install_python "$envs/$1" "$root/tests/$2"
}

install_conda() {
    rm -rf "$1"
    "$conda" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "$2" >/dev/null
}

conda_environment() {
    [[ -n $conda ]] && unless_current "$envs/$1" "$2" install_conda "$envs/$1" "$2"
}

do_without() {
    echo "$1"
    if [[ -n ${COMMITD_REQUIRE_ALL:-} ]]; then
        echo "COMMITD_REQUIRE_ALL is set, so that is an error." >&2
        exit 1
    fi
}

set_up_s3() {
    command -v minio >/dev/null && return
    if conda_environment minio minio-server; then
        PATH=$PATH:$envs/minio/bin
    else
        do_without "No MinIO, and no micromamba or conda to install it: moto stands in for S3."
        install_python "$envs/python" "$root/tests/requirements-moto.txt"
    fi
}

install_node_modules() {
    mkdir -p "$1" && cp "$root/tests/node/package.json" "$1" &&
        PATH=$2:$PATH npm install --prefix "$1" --silent --ignore-scripts --no-audit --no-fund
}

set_up_node() {
    local node
    node=$(command -v node || true)
    if [[ -z $node ]] || (($("$node" -p 'parseInt(process.versions.node)') < 22)); then
        conda_environment node nodejs=22 || return
        node=$envs/node/bin/node
    fi
    unless_current "$envs/npm" "$(cat "$root/tests/node/package.json")" \
        install_node_modules "$envs/npm" "$(dirname "$node")" || return
    export COMMITD_NODE=$node NODE_PATH=$envs/npm/node_modules
}

# Installing Debian 12's prometheus would start a server, so promtool is only unpacked from it.
# Debian 13 has it in a package of its own.
unpack_promtool() {
    mkdir -p "$1" && cd "$1" || return
    apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus 2>/dev/null || return
    dpkg-deb --fsys-tarfile prom*.deb | tar -x --strip-components 3 ./usr/bin/promtool
    rm prom*.deb && [[ -x promtool ]]
}

set_up_promtool() {
    command -v promtool >/dev/null && return
    PATH=$PATH:$envs/promtool
    (unless_current "$envs/promtool" promtool unpack_promtool "$envs/promtool") && return
    "$root/deploy/install-packages.sh" --update &&
        (unless_current "$envs/promtool" promtool unpack_promtool "$envs/promtool")
}

"$root/deploy/install-packages.sh" "$root/deploy/packages.txt" "$root/tests/packages.txt"
mkdir -p "$envs"
{
    flock 9 # several checkouts may share the environments
    python_environment python requirements.txt
    python_environment old-python requirements-old.txt
    set_up_s3
    set_up_node || do_without "No Node 22 with @lancedb/lancedb: its tests are skipped."
    set_up_promtool || do_without "No promtool: the alerts are not checked."
} 9>"$envs/.lock"
export PATH=$envs/python/bin:$PATH:/usr/sbin COMMITD_OLD_PYTHON=$envs/old-python/bin/python

# Usage: configure DIRECTORY [CMAKE OPTION]...
configure() {
    cmake -S "$root" -B "$1" -G Ninja --log-level=WARNING -DCOMMITD_TESTS=ON \
        -DCMAKE_C_COMPILER_LAUNCHER=ccache -DCOMMITD_WERROR="${CI:-OFF}" "${@:2}"
}
