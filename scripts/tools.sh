# shellcheck shell=bash
# Sourced by the other scripts: installs the pinned tools into .tools/ and nowhere else.

project_directory=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools_directory=$project_directory/.tools
kimi_version=2.12.0
older_kimi_version=2.1.0
node_version=26.15.1
node_major_version=${node_version%%.*}
ripgrep_version=1.18.0
gh_version=2.102.0
pre_commit_version=4.7.0

case $(uname -m) in
  x86_64) npm_arch=x64 ;;
  *) npm_arch=arm64 ;;
esac
npm_platform=$(uname -s | tr '[:upper:]' '[:lower:]')-$npm_arch

print_diagnostic() { printf '%s\n' "$*" >&2; }
has_command() { command -v "$1" >/dev/null; }

# install_once INSTALLER NAME PACKAGE...
# Runs INSTALLER on an empty .tools/NAME, unless that directory already contains these packages.
install_once() {
  local installer=$1 directory=$tools_directory/$2
  shift 2
  [ "$(cat "$directory/installed" 2>/dev/null)" = "$*" ] && return
  print_diagnostic "Installing $*"
  rm -rf "$directory"
  "$installer" "$directory" "$@" >&2 || return
  printf '%s' "$*" >"$directory/installed"
}

install_from_npm() { mkdir -p "$1" && npm install --ignore-scripts --no-audit --no-fund --loglevel=error --prefix "$@"; }
install_from_conda() { micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"; }

is_supported_node() {
  "$1" -e "process.exit(parseInt(process.versions.node) >= $node_major_version ? 0 : 1)" 2>/dev/null
}

install_node() {
  is_supported_node "$tools_directory/bin/node" && has_command npm && return
  # The `node` package only installs one of these platform packages; the one for Apple silicon is named differently.
  local package=node-${npm_platform/darwin-arm64/bin-darwin-arm64}
  if is_supported_node node && has_command npm; then
    ln -sf "$(node -p process.execPath)" "$tools_directory/bin/node"
  elif has_command npm && install_once install_from_npm node "$package@$node_version"; then
    ln -sf "../node/node_modules/$package/bin/node" "$tools_directory/bin/node"
  elif has_command micromamba && install_once install_from_conda conda-node "nodejs=$node_major_version"; then
    ln -sf ../conda-node/bin/node ../conda-node/bin/npm "$tools_directory/bin/"
  else
    print_diagnostic "Node.js $node_major_version or later is required. Install it with npm (https://nodejs.org), or install micromamba, and run this again."
    exit 3
  fi
}

install_ripgrep() {
  [ -x "$tools_directory/bin/rg" ] && return
  rm -f "$tools_directory/bin/rg"
  if has_command rg; then
    ln -s "$(command -v rg)" "$tools_directory/bin/rg"
  else
    install_once install_from_npm ripgrep "@vscode/ripgrep@$ripgrep_version"
    ln -s "../ripgrep/node_modules/@vscode/ripgrep-$npm_platform/bin/rg" "$tools_directory/bin/rg"
  fi
}

# install_program NAME VERSION
# Links the program into .tools/NAME-bin, which is not on PATH. Without micromamba, the machine's own is used.
install_program() {
  mkdir -p "$tools_directory/$1-bin"
  if has_command micromamba && install_once install_from_conda "$1" "$1=$2"; then
    ln -sf "../$1/bin/$1" "$tools_directory/$1-bin/$1"
  elif has_command "$1"; then
    ln -sf "$(command -v "$1")" "$tools_directory/$1-bin/$1"
  else
    print_diagnostic "The tests need $1. Install it, or install micromamba, and run this again."
    exit 3
  fi
}

install_test_programs() {
  install_program gh "$gh_version"
  install_program pre-commit "$pre_commit_version"
}

# install_kimi VERSION
# Installs .tools/kimi-VERSION/node_modules/.bin/kimi.
install_kimi() {
  install_once install_from_npm "kimi-$1" --omit=optional "@moonshot-ai/kimi-code@$1"
}

# Links Node.js, ripgrep and the pinned Kimi into .tools/bin, and prepends that directory to PATH.
install_base_tools() {
  mkdir -p "$tools_directory/bin"
  PATH=$tools_directory/bin:$PATH
  install_node
  hash -r
  install_ripgrep
  install_kimi "$kimi_version"
  ln -sf "../kimi-$kimi_version/node_modules/.bin/kimi" "$tools_directory/bin/kimi"
}

install_older_kimi() {
  install_kimi "$older_kimi_version"
  ln -sf "kimi-$older_kimi_version/node_modules/.bin/kimi" "$tools_directory/older-kimi"
}
