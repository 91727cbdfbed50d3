#!/bin/sh
# Stands in for Bun's installer, in a sandbox where the dependencies are installed already.
bun=/opt/dependencies/bin/bun
[ "${0##*/}" = bunx ] && exec "$bun" x "$@"
case "$1" in
install | i | ci)
    for word in "$@"; do
        case "$word" in "$1" | --frozen-lockfile | --silent | --no-* | --ignore-scripts) ;; *) exec "$bun" "$@" ;; esac
    done
    exec /opt/project/bin/npm install
    ;;
esac
exec "$bun" "$@"
