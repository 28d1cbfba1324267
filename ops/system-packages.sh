#!/bin/sh
# Install whichever of the named tools are missing: with apt where it may, otherwise by printing the line that does.
set -eu
apt="" brew=""

has() {
    case $1 in
        venv) python3 -c 'import ensurepip' ;;
        c++) command -v c++ && python3 -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' ;;
        java) java --version | grep -Eq '^[a-z]+ (1[7-9]|[2-9][0-9])' ;;
        postgresql) command -v initdb || ls /usr/lib/postgresql/*/bin/initdb ;;
        *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

for tool; do
    has "$tool" && continue
    case $tool in
        venv) apt="$apt python3-venv" brew="$brew python" ;;
        c++) apt="$apt g++ python3-dev" brew="$brew llvm" ;;
        java) apt="$apt default-jre-headless" brew="$brew openjdk" ;;
        mvn) apt="$apt maven" brew="$brew maven" ;;
        redis-server) apt="$apt redis-server" brew="$brew redis" ;;
        promtool) apt="$apt prometheus" brew="$brew prometheus" ;;
        *) apt="$apt $tool" brew="$brew $tool" ;;
    esac
done
[ -z "$apt" ] && exit 0

[ "$(id -u)" = 0 ] && sudo="" || sudo="sudo -n"
if ! command -v apt-get >/dev/null; then
    echo "Some tools are missing. Install them, for instance with: brew install$brew" >&2
    exit 1
elif ! $sudo true 2>/dev/null; then
    echo "Some tools are missing. Install them with: sudo apt-get install --no-install-recommends$apt" >&2
    exit 1
fi
echo "Installing with apt:$apt" >&2
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $apt
