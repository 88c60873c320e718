echo '{ "private": true }' >package.json
echo 'packages: ["packages/*"]' >pnpm-workspace.yaml
pnpm --silent --filter app add mocha 'calc@workspace:*'
npm pack --silent --pack-destination "$HOME/packages" is-number@6.0.0
