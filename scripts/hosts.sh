# shellcheck shell=bash
# Sourced after tools.sh: installs the pinned agent hosts and the MCP inspector into .tools/.
# shellcheck disable=SC2154

claude_version=2.1.361
codex_version=0.182.0
# 0.1.5-rc.2 does not install: its dependency @deepseek-ai/dsh-acp-app@^0.1.5-rc.2 does not resolve.
dsh_version=0.1.0-rc.8
inspector_version=2.19.0
pnpm_version=12.31.0

# The main package only copies the binary from this platform package, in an install script.
install_claude() {
  install_once install_from_npm claude "@anthropic-ai/claude-code-$npm_platform@$claude_version"
  ln -sf "../claude/node_modules/@anthropic-ai/claude-code-$npm_platform/claude" "$tools_directory/hosts/claude"
}

install_codex() {
  install_once install_from_npm codex "@openai/codex@$codex_version"
  ln -sf ../codex/node_modules/.bin/codex "$tools_directory/hosts/codex"
}

# install_from_pnpm DIRECTORY PACKAGE OVERRIDE...
# Each OVERRIDE is a YAML entry that pins a transitive dependency.
install_from_pnpm() {
  local directory=$1 package=$2
  shift 2
  mkdir -p "$directory" && echo '{}' >"$directory/package.json" &&
    printf '%s\n' 'nodeLinker: hoisted' 'updateNotifier: false' 'storeDir: store' 'cacheDir: cache' 'overrides:' \
      "${@/#/  }" >"$directory/pnpm-workspace.yaml" &&
    "$tools_directory/hosts/pnpm" add --dir "$directory" --ignore-scripts --loglevel=error "$package"
}

# npm takes many minutes to resolve this package, and it does not boot with the newest cordis.
install_dsh() {
  install_once install_from_npm pnpm "pnpm@$pnpm_version"
  ln -sf ../pnpm/node_modules/.bin/pnpm "$tools_directory/hosts/pnpm"
  ln -sf ../dsh/node_modules/.bin/dsh "$tools_directory/hosts/dsh"
  install_once install_from_pnpm dsh "@deepseek-ai/dsh@$dsh_version" \
    '"@deepseek-ai/cordis": 4.0.1' \
    '"@deepseek-ai/cordis-plugin-hmr": 1.0.16' \
    '"@deepseek-ai/cordis-plugin-include": 1.0.6' \
    '"@deepseek-ai/cordis-plugin-loader": 1.0.2' \
    '"@deepseek-ai/cordis-plugin-timer": 1.1.3'
}

install_inspector() {
  install_once install_from_npm inspector "@modelcontextprotocol/inspector@$inspector_version"
  ln -sf ../inspector/node_modules/.bin/mcp-inspector "$tools_directory/hosts/mcp-inspector"
}

# Links each host into .tools/hosts, which is not on PATH.
install_hosts() {
  mkdir -p "$tools_directory/hosts"
  install_claude
  install_codex
  install_dsh
  install_inspector
}
