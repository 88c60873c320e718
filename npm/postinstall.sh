#!/bin/sh
# Replaces the command's script with the binary, so that starting it takes no shell.
set -eu
# Other package managers wrap the command in a script that passes it to `sh`.
case ${npm_config_user_agent:-} in npm/*) ;; *) exit 0 ;; esac
package_directory=$(pwd -P)
# shellcheck source=npm/find-binary.sh
. ./find-binary.sh
ln -f "$binary" bin/replacement 2>/dev/null || cp "$binary" bin/replacement
mv -f bin/replacement bin/kimi-companion
