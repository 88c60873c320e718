# Shared by npm.sh and pnpm.sh: one package of a workspace tests another, with a dependency from the registry.
mkdir -p packages/calc packages/app
echo '{ "name": "calc", "version": "1.0.0" }' >packages/calc/package.json
echo 'exports.add = (a, b) => a - b' >packages/calc/index.js
echo '{ "name": "app", "scripts": { "test": "mocha test.js" } }' >packages/app/package.json
echo 'it("adds", () => require("node:assert").equal(require("calc").add(1, 2), 3))' >packages/app/test.js
echo node_modules >.gitignore
