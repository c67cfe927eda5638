# shellcheck shell=bash
# Sourced by the other scripts: prepares .venv and the system libraries. It speaks only on
# standard error and leaves standard input alone, so the scripts can stand in a pipeline.
# macOS has bash 3.2, so nothing newer is used.
set -euo pipefail

root=${BASH_SOURCE[0]%/scripts/*}
venv=$root/.venv
pins=$root/scripts/constraints.txt
receipts=$venv/receipts

say() {
    echo "set-up: $*" >&2
}

fail() {
    say "$@"
    exit 1
}

# need_system window|test: Debian's names for what the wheels link against but do not carry.
need_system() {
    local open3d=(libegl1 libgl1 libidn2-0 libudev1 libusb-1.0-0 libx11-6)
    local qt=(
        libdbus-1-3 libfontconfig1 libglib2.0-0 libwayland-cursor0 libwayland-egl1 libx11-xcb1
        libxcb-cursor0 libxcb-glx0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0
        libxcb-render-util0 libxcb-shape0 libxcb-sync1 libxcb-xfixes0 libxcb-xkb1 libxkbcommon-x11-0
    )
    local virtual_screen=(fonts-dejavu-core libgl1-mesa-dri xauth xvfb)
    case $1 in
        window) install_missing "${open3d[@]}" "${qt[@]}" ;;
        test) install_missing "${open3d[@]}" "${qt[@]}" "${virtual_screen[@]}" ;;
    esac
}

# need_python [EXTRA...]: the project with these extras, at the pinned versions.
need_python() {
    if ! is_installed "$@"; then
        (
            # A second script that starts meanwhile waits, and then has nothing left to do.
            if command -v flock >/dev/null; then flock 9; fi
            is_installed "$@" || install_project "$@"
        ) 9<"$root/scripts" </dev/null >&2
    fi
}

# need_kernels: the numerical code, compiled for this machine. Runs work without it, so a failure
# is not fatal.
need_kernels() {
    local receipt=$receipts/kernels
    if [[ ! -f $receipt || -n $(find "$root/workbench" -name '*.py' -newer "$receipt") ]]; then
        say "compiling the numerical code for this machine"
        "$venv/bin/workbench" prepare </dev/null >/dev/null || (($? != 130)) || exit 130
        touch "$receipt" 2>/dev/null || true
    fi
}

# Everything on which the contents of .venv depend.
inputs() {
    echo "$root"
    cat "$root/pyproject.toml" "$pins"
}

is_installed() {
    [[ -x $venv/bin/python && -f $receipts/inputs ]] || return 1
    [[ $(<"$receipts/inputs") == "$(inputs)" ]] || return 1
    local extra
    for extra; do
        [[ -f $receipts/$extra ]] || return 1
    done
}

install_project() {
    need_venv
    is_installed || rm -rf "$receipts"

    # pip adds INSTALLER once a package is whole, yet trusts one that it left half-unpacked.
    local package
    for package in "$venv"/lib/python*/site-packages/*.dist-info; do
        [[ -f $package/INSTALLER ]] || rm -rf "$package"
    done

    local wanted target
    wanted=$(inputs)
    target=.$(IFS=, && echo "${*:+[$*]}")
    say "installing the pinned Python packages into .venv${*:+ (extras: $*)}"
    (cd "$root" && "$venv/bin/python" -m pip install --disable-pip-version-check --no-compile \
        --constraint scripts/constraints.txt --editable "$target") ||
        fail "pip failed, for the reason above; run this command again to carry on"
    # pip would make the bytecode on one core, of the packages' tests too, and not of this project.
    # Open3D needs the other skipped packages only for its notebook views.
    local skipped='site-packages/(.*/tests|plotly|dash|IPython|jedi|prompt_toolkit|setuptools)/'
    "$venv/bin/python" -W ignore -m compileall -qq -j 0 -x "$skipped" \
        "$venv"/lib/python*/site-packages "$root/workbench" || true # Some files are templates.

    mkdir -p "$receipts"
    (cd "$receipts" && touch inputs "$@" && echo "$wanted" >inputs)
}

need_venv() {
    # Launchers hold the environment's full path, so one that was moved or copied is no use.
    if grep -qsF "$venv/bin/python" "$venv/bin/pip" && "$venv/bin/pip" --version &>/dev/null; then
        return
    fi
    local python version
    python=$(find_python) || fail "Python 3.11 to 3.14 is needed, and none is on the PATH"
    version=$("$python" -c 'import sys; print(*sys.version_info[:2], sep=".")')
    "$python" -c 'import ensurepip' 2>/dev/null || install_missing "python$version-venv"
    say "creating .venv with Python $version"
    rm -rf "$venv"
    "$python" -m venv "$venv" >/dev/null || fail "Python $version could not create $venv"
}

# The upper limit is the newest Python for which Open3D has a wheel. Links are resolved, so that
# .venv cannot follow python3 to another version when the system is upgraded.
find_python() {
    local name
    for name in python3 python3.{14,13,12,11} python; do
        "$name" -c 'import os, sys
if not (3, 11) <= sys.version_info[:2] <= (3, 14): sys.exit(1)
print(os.path.realpath(sys.executable))' 2>/dev/null && return
    done
    return 1
}

# On Debian and its relatives only. A failure is not fatal: the libraries may be there anyway.
install_missing() {
    [[ -f /etc/debian_version ]] || return 0
    # From Ubuntu 24.04 and Debian 13 some names end in t64; apt still accepts the plain ones.
    local states package missing=()
    states=$(dpkg-query -W -f=' ${Package}=${db:Status-Status}' "$@" "${@/%/t64}" 2>&1) || true
    for package; do
        case $states in
            *" $package=installed"* | *" ${package}t64=installed"*) ;;
            *) missing+=("$package") ;;
        esac
    done
    [[ ${#missing[@]} -gt 0 ]] || return 0

    if [[ $EUID -eq 0 ]] || command -v sudo >/dev/null; then
        say "installing system packages: ${missing[*]}"
        apt_get update || true # One unreachable source need not stop the rest.
        apt_get install --no-install-recommends "${missing[@]}" && return
    fi
    say "system packages are missing; as root, run: apt-get install ${missing[*]}"
}

apt_get() {
    local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 "$@")
    [[ $EUID -eq 0 ]] || command=(sudo "${command[@]}")
    "${command[@]}" </dev/null >/dev/null
}
