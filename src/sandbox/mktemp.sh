#!/bin/sh
# The mktemp of macOS prefers the user's temporary directory to TMPDIR, and a job cannot write that one.
create_in_tmpdir() {
  prefix=tmp flags=
  while getopts :dqut: option; do
    case $option in
      t) prefix=$OPTARG ;;
      d | q | u) flags=${flags:--}$option ;;
      *) return ;;
    esac
  done
  [ "$OPTIND" -gt $# ] && exec /usr/bin/mktemp ${flags:+"$flags"} "${TMPDIR%/}/$prefix.XXXXXXXXXX"
}
create_in_tmpdir "$@"
exec /usr/bin/mktemp "$@"
