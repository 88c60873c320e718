# shellcheck shell=sh
# Sets `binary`, searching upward from `package_directory` as Node.js does for a dependency. Exits if there is none.

case $(uname -sm) in
  "Linux x86_64") platforms=linux-x64 ;;
  "Linux aarch64") platforms=linux-arm64 ;;
  # Under Rosetta, Node.js and this shell can have different architectures.
  Darwin*) platforms="darwin-arm64 darwin-x64" ;;
  *) platforms=unsupported ;;
esac
find_binary() {
  # shellcheck disable=SC2154
  directory=$package_directory/node_modules/kimi-companion
  while [ -n "$directory" ]; do
    directory=${directory%/*}
    for platform in $platforms; do
      binary=$directory/kimi-companion-$platform/bin/kimi-companion
      if [ -x "$binary" ]; then return 0; fi
    done
  done
  return 1
}

if ! find_binary; then
  echo "kimi-companion: no binary package is installed for $(uname -sm)." >&2
  echo "Linux and macOS have one, on x86-64 and Arm. Install kimi-companion again, without --omit=optional." >&2
  exit 3
fi
