echo '{ "private": true, "workspaces": ["packages/*"] }' >package.json
npm install --silent --no-audit --workspace app mocha calc@1.0.0
npm pack --silent --pack-destination "$HOME/packages" is-number@6.0.0
